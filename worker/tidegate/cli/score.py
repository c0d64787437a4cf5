"""`tidegate score`."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from tidegate import emit, flow
from tidegate.cli.inputs import Input, InputFile
from tidegate.cli.options import command
from tidegate.files import Entry
from tidegate.files.writers import WRITERS, OutputFormat
from tidegate.post import Post, Verdict
from tidegate.settings import FileSettings, ModelSettings, Settings, SourceSettings
from tidegate.sources import Decoded, conclude, texts_of

# A row counts for this many characters more than it has, so that a group is about 512 short posts.
_ROW_CHARS = 160


@command(ModelSettings, FileSettings, SourceSettings)
def score(
    settings: Settings,
    file: InputFile = None,
    output_format: Annotated[
        OutputFormat | None,
        typer.Option(help="Default: a table on a terminal, or else JSON Lines.", show_default=False),
    ] = None,
) -> None:
    """Label the posts of a file or of stdin, in order."""
    from tidegate.scoring.moderator import GROUP_CHARS, Moderator

    source = Input(file, settings)
    moderator = Moderator.from_settings(settings)
    writer = WRITERS[output_format or ("table" if sys.stdout.isatty() else "jsonl")]
    header, model, policy = writer.header, moderator.model, moderator.policy
    with source.entries(progress=not sys.stdout.isatty()) as entries:
        groups = flow.take_what_waits(entries, _weight, GROUP_CHARS)
        for group, outcomes in flow.overlapped(groups, lambda group: moderator.submit(texts_of(_decoded(group)))):
            results, at = [], emit.now()
            for entry, ending in zip(group, conclude(_decoded(group), outcomes), strict=True):
                if source.note(entry, ending):
                    assert isinstance(entry.decoded, Post) and isinstance(ending, Verdict)
                    results.append((emit.label(entry.decoded, ending, model, policy, None, at), entry.decoded))
            _write(header + writer.rows(results))
            header = b""
    _write(header)
    source.finish("labelled")


def _decoded(group: Sequence[Entry]) -> list[Decoded]:
    return [entry.decoded for entry in group]


def _weight(entry: Entry) -> int:
    return _ROW_CHARS + (sum(map(len, entry.decoded.fields.values())) if isinstance(entry.decoded, Post) else 0)


def _write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
