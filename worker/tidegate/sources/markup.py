"""The text that a reader sees in a server's sanitised HTML."""

import html
import re
from typing import TypeVar

from tidegate.draft import Draft

_Draft = TypeVar("_Draft", bound=Draft)
_MARKUP = re.compile(r"</?([a-zA-Z][a-zA-Z0-9]*+)[^<>]*+>|&#?\w{1,32};")
_SEPARATES = {"p", "br", "div", "li", "blockquote", "pre", "td", "h1", "h2", "h3", "h4", "h5", "h6"}


def strip_html(draft: _Draft) -> _Draft:
    """One pass, so that entities are unescaped once and an escaped tag stays text."""
    draft.rewrite(
        _MARKUP,
        lambda match: "\n" * (match[1].lower() in _SEPARATES) if match[1] else html.unescape(match[0]),
    )
    draft.rewrite(re.compile(r"\A\n+|(?<!\n)\n++\Z"), lambda _: "")
    return draft
