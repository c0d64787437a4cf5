import csv
import io
import json
from itertools import count, islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidegate.errors import RecordError, TidegateError
from tidegate.files import read_entries
from tidegate.settings import Settings

POSTS = [("1", "café, olé"), ("2", 'say "hi"\nagain')]
CSV = 'id,text\n1,"café, olé"\n2,"say ""hi""\nagain"\n'
OBJECTS = [{"id": post_id, "text": text} for post_id, text in POSTS]
JSONL = "".join(json.dumps(post, ensure_ascii=False) + "\n" for post in OBJECTS)


def read(name, data, **settings):
    """Posts as (id, text), and bad rows as their line numbers."""
    file = io.BufferedReader(io.BytesIO(data if isinstance(data, bytes) else data.encode()))
    entries = read_entries(file, name, Settings(**settings))
    return [line if isinstance(post, RecordError) else (post.id, post.text) for line, _, post in entries]


SAVED = {
    "clean.csv": CSV,
    "bom.csv": CSV.encode("utf-8-sig"),
    "utf16.csv": CSV.encode("utf-16"),
    "windows.CSV": CSV.replace("\n", "\r\n"),
    "semicolons.csv": 'ID;Text\n1;café, olé\n2;"say ""hi""\nagain"\n',
    "tabs.tsv": 'Post ID\tBody\n1\tcafé, olé\n2\t"say ""hi""\nagain"\n',
    "title.csv": "Posts of March,\n\n" + CSV + ",\n\n",
    "excel.csv": "sep=,\n" + CSV,
    "clean.jsonl": JSONL,
    "bom.jsonl": ("\n" + JSONL.replace("\n", "\r\n\r\n")).encode("utf-8-sig"),
    "array.json": json.dumps(OBJECTS),
    "pretty.json": json.dumps(OBJECTS, indent=2).encode("utf-16"),
    "array.jsonl": json.dumps(OBJECTS),
    "lines.json": JSONL,
    "stdin": "\n".join(json.dumps(post, indent=1) for post in OBJECTS),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(name):
    assert read(name, SAVED[name]) == POSTS


@pytest.mark.parametrize(
    ("name", "data", "expected"),
    [
        (
            "a.jsonl",
            '{"id": 1, "text": "a"}\n{oops\n\n{"id": 2}\n{"id": 3, "text": "c"}',
            [("1", "a"), 2, 4, ("3", "c")],
        ),
        ("a.jsonl", b'{"id": 1, "text": "caf\xe9"}\n{"id": 2, "text": "b"}', [1, ("2", "b")]),
        ("a.jsonl", "x" * 5_000_000 + '\n{"id": 2, "text": "b"}', [1, ("2", "b")]),
        (
            "a.json",
            '[\n{"id": 1, "text": "a"},\n7,\n{"id": 3, "text": "c"},\n{"id": 4',
            [("1", "a"), 3, ("3", "c"), 5],
        ),
        ("a.csv", 'id,text\n1,"open\n2,b\n3,c,d\n4,e\n', [2, ("2", "b"), 4, ("4", "e")]),
        ("a.csv", "id,text\n1.23457E+17,a\n", [2]),
        ("a.csv", "comment\nhello, you\n", [("2", "hello, you")]),
        ("a.txt", "one\n\ntwo, three\n", [("1", "one"), ("3", "two, three")]),
        ("a.json", '{\n{"id": 1, "text": "a"}\n{oops\n{"id": 2, "text": "b"}', [1, ("1", "a"), 3, ("2", "b")]),
        ("a.json", '[\n {\n  "id": 1 "x": [\n   {}]\n },\n {"id": 2, "text": "b"}\n]', [2, ("2", "b")]),
        ("a.json", '[{"id": 1, "text": "a"}, {oops}, {"id": 2, "text": "b"}]', [("1", "a"), 1]),
        ("a.tsv", 'id\ttext\n1\t"so\n2\tb\n3\t55"\n', [2, ("2", "b"), ("3", '55"')]),
        ("a.csv", "Exported,2027-01-02\nid,text\n1,a\n", [("1", "a")]),
        ("a.csv", "", []),
        ("a.json", "[]", []),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_row_is_named_by_its_line_and_the_rest_go_on(name, data, expected):
    assert read(name, data) == expected


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        ("a,b\n1,2\n", {}, "Set --text-column"),
        ("id,type,caption\n1,photo,a\n2,comment,b\n3,photo,c\n", {}, "Set --text-column"),
        ("kind,caption\npost,\nphoto,c\n", {}, "Set --text-column"),
        ("id,text,catégorie\n".encode("cp1252"), {}, "set --encoding"),
        ("body,comment\na,b\n", {}, "Both body and comment"),
        (CSV, {"id_column": "key"}, "No column is headed key"),
        (CSV, {"source": "reddit"}, "reads JSON"),
        (CSV, {"encoding": "klingon"}, "not known"),
        (b"PK\3\4....", {}, "workbook"),
    ],
)
def test_an_ambiguous_file_is_an_error_that_says_what_to_set(data, settings, message):
    with pytest.raises(TidegateError, match=message):
        read("a.csv", data, **settings)


def test_named_columns_and_an_encoding_are_obeyed():
    data = "n,said,text\n7,café,other\n".encode("cp1252")
    assert read("a.csv", data, id_column="N", text_column="said", encoding="cp1252") == [("7", "café")]


@given(st.lists(st.text(st.sampled_from('ab,;\t"\né😀'), min_size=1), max_size=8), st.sampled_from(",;\t"))
def test_what_a_csv_writer_wrote_is_read_back(texts, separator):
    rows = [(str(number), text.replace("\t", "a") if separator == "\t" else text) for number, text in enumerate(texts)]
    csv.writer(out := io.StringIO(), delimiter=separator).writerows([("id", "text"), *rows])
    assert read("a.csv", out.getvalue()) == rows


class Endless(io.RawIOBase):
    def __init__(self, head, row):
        self.pieces = (row.encode() if number else head.encode() for number in count())

    def readable(self):
        return True

    def readinto(self, buffer):
        piece = next(self.pieces)
        buffer[: len(piece)] = piece
        return len(piece)


@pytest.mark.parametrize(
    ("name", "head", "row"),
    [
        ("a.csv", "id,text\n", "1,a\n"),
        ("a.json", "[   ", '{"id":1,"text":"a"},'),
        ("a.jsonl", "    \n", '{"id":1,"text":"a"}\n'),
        ("a.txt", "a   \n", "a\n"),
    ],
)
def test_each_format_streams(name, head, row):
    entries = read_entries(io.BufferedReader(Endless(head, row)), name, Settings())
    assert [entry.decoded.text for entry in islice(entries, 1, 5001)] == ["a"] * 5000
