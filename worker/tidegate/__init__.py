"""Streaming hate-speech moderation. `Moderator.load().moderate(["some text"])` is the Python interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tidegate.scoring.moderator import Moderator

__all__ = ["Moderator"]


def __getattr__(name: str) -> Any:
    """Commands that never score should not wait for the runtime to import."""
    if name in __all__:
        return getattr(import_module("tidegate.scoring.moderator"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
