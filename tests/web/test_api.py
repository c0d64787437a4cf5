import io
import json
import socket
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.helpers import FEED, HATE, KIND, json_lines, tidegate, until
from tests.stream.faulty import POISON
from tests.stream.harness import faulty
from tests.web.served import TOKEN, serving
from tidegate.scoring.bundle import Bundle
from tidegate.web.guard import MAX_BODY_BYTES


def _moderate(client, *texts, **more):
    return client.post(
        "/v1/moderate", json={"posts": [{"id": at, "text": text} for at, text in enumerate(texts)]} | more
    )


def test_results_are_the_events_that_score_gives_in_order(server):
    posts = [{"id": at, "text": text} for at, text in enumerate([*FEED, "", "cut \ud83d", f"{KIND} " * 900 + HATE])]
    posts.append({"id": "x", "deleted": True})
    results = server.post("/v1/moderate", content=json.dumps({"posts": posts})).json()["results"]
    scored = json_lines(tidegate("score", stdin=json.dumps(posts).encode()).stdout)
    assert [event | {"scored_at": 0} for event in results] == [event | {"scored_at": 0} for event in scored]
    assert _moderate(server).json() == {"results": []}


def test_concurrent_requests_each_get_their_own_answer(server, moderator):
    with ThreadPoolExecutor(32) as pool:
        replies = list(pool.map(lambda text: _moderate(server, text, KIND).json()["results"], FEED))
    assert [first["scores"] for first, _ in replies] == [verdict.scores for verdict in moderator.moderate(FEED)]
    exposed = server.get("/metrics").text
    assert 'tidegate_http_requests_total{route="/v1/moderate",status="200"}' in exposed
    assert not [text for text in FEED if len(text) > 20 and text[:20] in exposed + server.log()]


def test_models_are_listed_named_and_downloaded(server, tmp_path):
    shipped, lenient = server.get("/v1/models").json()["models"]
    assert shipped["corpora"]["hatexplain"]["licence"] == "MIT" and shipped["scores"]["sections"]["hatecheck"]
    names = (None, "lenient", shipped["id"])
    assert [_moderate(server, HATE, model=name).json()["results"][0]["alert"] for name in names] == [True, False, True]
    assert _moderate(server, HATE, model="../other").status_code == 404
    zipfile.ZipFile(io.BytesIO(server.get(lenient["download"]).content)).extractall(tmp_path)
    assert Bundle.open(tmp_path).id == lenient["id"] and not (tmp_path / "notes.txt").exists()


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ("{", 400, "not JSON"),
        ("[" * 100_000, 400, "nested too deeply"),
        ('{"text": "a"}', 400, "must be like"),
        ('{"posts": [{"id": 1, "text": "a"}, {"text": "b"}]}', 400, "posts[1]: id is missing"),
        (json.dumps({"posts": [{"id": 1, "text": "a" * 100_001}]}), 413, "100,000 characters"),
        (json.dumps({"posts": [{}] * 10_001}), 413, "10,000 posts"),
    ],
    ids=range(6),
)
def test_a_bad_request_names_its_fault(server, body, status, message):
    reply = server.post("/v1/moderate", content=body)
    assert (reply.status_code, message in reply.json()["error"]["message"]) == (status, True)


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_that_is_too_large_is_refused_before_it_ends(server, chunked):
    size = MAX_BODY_BYTES + 1
    rest = b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s" % (2 * size, b" " * size)
    with socket.create_connection((server.base_url.host, server.base_url.port), 60) as connection:
        connection.sendall(b"POST /v1/moderate HTTP/1.1\r\nHost: localhost\r\n")
        connection.sendall(rest if chunked else b"Content-Length: %d\r\n\r\n" % size)
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_full_server_says_when_to_come_back_and_a_stuck_one_is_unhealthy():
    with serving("--no-gate", command=faulty("hangs"), TIDEGATE_STALL_TIMEOUT_S="1") as server:
        body = json.dumps({"posts": [{"id": 1, "text": POISON}]}).ljust(MAX_BODY_BYTES - 8192)
        pool = ThreadPoolExecutor(2)
        for _ in range(2):
            pool.submit(server.post, "/v1/moderate", content=body)
        until(lambda: server.get("/healthz").status_code == 503, "the model is seen to hang")
        probe = '{"posts": []}'.ljust(8192)
        reply = until(lambda: (it := server.post("/v1/moderate", content=probe)).is_error and it, "it is full")
        assert (reply.status_code, reply.headers["Retry-After"]) == (429, "1")
        server.process.kill()


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "http://other.test"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}, {"Host": "other.test"}],
)
def test_another_site_can_neither_read_nor_write(server, headers):
    replies = [server.get("/v1/models", headers=headers), server.post("/v1/moderate", headers=headers, content="{}")]
    assert [(reply.status_code, "access-control-allow-origin" in reply.headers) for reply in replies] == [
        (403, False)
    ] * 2


def test_a_token_guards_all_but_the_probes_and_the_consoles_files():
    assert "Set TIDEGATE_TOKEN" in tidegate("serve", "--host", "0.0.0.0").stderr
    assert "16 ASCII characters" in tidegate("serve", "--token", "short").stderr
    with serving(TIDEGATE_TOKEN=TOKEN) as server:
        guarded = ["/v1/models", "/v1/models/default/bundle.zip", "/v1/queue", "/metrics", "/$discovery/rest"]
        assert {server.get(path, params={"key": "wröng"}).status_code for path in guarded} == {401}
        assert {server.get(path).status_code for path in ("/", "/console/main.js", "/healthz", "/readyz")} == {200}
        assert server.get("/v1/models", params={"key": TOKEN}).is_success
        assert server.get("/v1/models", headers={"Authorization": f"Bearer {TOKEN}", "Host": "api.test"}).is_success
        server.process.terminate()
        assert server.process.wait(10) == 0 and TOKEN not in server.log()


def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_schema(apache, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    with serving(*apache.flags) as server:
        until(lambda: not server.get("/v1/queue").json()["trouble"], "the queue is loaded")
        options = ["--checks", checks, "--max-examples", "40", "--seed", "1", "--phases", "coverage,fuzzing"]
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.address}/openapi.json", *options]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0 and "Tested: 11" in done.stdout, done.stdout[-5000:] + done.stderr
