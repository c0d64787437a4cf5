"""Reddit's comments (`t1`) and submissions (`t3`)."""

from tidegate.post import Post
from tidegate.settings import SourceSettings
from tidegate.sources.record import NOT_A_POST, Json, Skip, child, deletion, identifier, post, texts

_GONE = ("[deleted]", "[removed]")
_TEXTS = ("title", "selftext", "body", "poll_data.options[].text", "gallery_data.items[].caption")


def decode(record: Json, _: SourceSettings) -> Post | Skip:
    data = child(record, "data")
    if identifier(record.get("kind"), "kind") not in ("t1", "t3"):
        return NOT_A_POST
    name = identifier(data.get("name"), "data.name")
    revision = None if isinstance(data.get("edited"), bool) else data.get("edited")
    author = None if data.get("author") in _GONE else data.get("author")
    # An author can type "[deleted]" under a title that stays up, so a submission needs a second sign.
    withdrawn = author is None or data.get("removed_by_category") or not data.get("title")
    if data.get("body") in _GONE or (data.get("selftext") in _GONE and withdrawn):
        return deletion(name, revision, author)
    thread = data.get("link_id") or data.get("parent_id")
    return post(name, texts(data, *_TEXTS), revision, author, thread, data.get("created_utc"))
