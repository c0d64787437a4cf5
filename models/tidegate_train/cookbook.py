"""Finds a recipe: a shipped one by its name, or a TOML file, with any changes after it, as in `adapt+epochs=5`."""

import re
import tomllib
from itertools import product
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from tidegate.errors import TidegateError, describe
from tidegate_train.recipe import METHODS, Classifier, Features, Recipe

SHIPPED = {path.stem: path for path in sorted((Path(__file__).parent / "recipes").glob("*.toml"))}
CLASSICAL = {
    f"{features}-{classifier}": {"features": features, "classifier": classifier}
    for features, classifier in product(get_args(Features), get_args(Classifier))
}
_CHANGE = re.compile(r"\+([\w.]+)=")


def load(given: str) -> Recipe:
    name, *changes = _CHANGE.split(given)
    fields = _fields(name)
    try:
        if not isinstance(method := fields.get("method", "transformer"), str) or method not in METHODS:
            raise TidegateError(f"{name}: method is one of {', '.join(METHODS)}.")
        recipe = METHODS[method].model_validate(fields)
    except ValidationError as error:
        raise TidegateError(f"{name}: {describe(error)}") from None
    values = dict(zip(changes[::2], map(_value, changes[1::2]), strict=True))
    exactly = {"least_steps": 0} if "epochs" in values and hasattr(recipe, "least_steps") else {}
    return recipe.changed(exactly | values)


def _fields(name: str, within: tuple[str, ...] = ()) -> dict[str, Any]:
    """A file may start from a shipped recipe, or from a file beside it, with `extends`."""
    if name in CLASSICAL:
        return {"name": name, "method": "classical", "corpora": {"measuring_hate_speech": {}}} | CLASSICAL[name]
    path = SHIPPED.get(name, Path(name))
    if not path.is_file():
        raise TidegateError(
            f"No recipe {name}. Give a TOML file, one of {', '.join(SHIPPED)}, or a pair like tfidf-logistic, from "
            f"{', '.join(get_args(Features))} and {', '.join(get_args(Classifier))}."
        )
    if name in within:
        raise TidegateError(f"The recipe {name} extends itself.")
    try:
        fields = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise TidegateError(f"{path}: {error}") from None
    parent = {}
    if other := str(fields.pop("extends", "")):
        parent = _fields(other if other in SHIPPED or other in CLASSICAL else str(path.parent / other), (*within, name))
    return parent | {"name": re.sub(r"[^\w.-]", "-", path.stem)[:64]} | fields


def _value(text: str) -> Any:
    """TOML, where text needs no quotes, and nothing at all unsets a key."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return [item.strip() for item in text[1:-1].split(",")] if text[:1] + text[-1:] == "[]" else text or None
