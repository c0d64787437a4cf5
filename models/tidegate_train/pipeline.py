"""A recipe from start to finish. Each long step is kept in a work folder, so a killed run resumes."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path

from tidegate.errors import TidegateError, needs_extra
from tidegate.scoring.bundle import Bundle, checksum
from tidegate_train import cookbook, corpora
from tidegate_train.corpora import OWN
from tidegate_train.corpora.example import Example, Split
from tidegate_train.dataset import Dataset, prepare
from tidegate_train.output import replacing
from tidegate_train.recipe import Classical, Recipe, Sentence, Transformer

# Each method's module, which has a `build`, and the extra that it needs.
_BUILDERS = {Transformer: ("stages", "train"), Classical: ("classical", "classical"), Sentence: ("sentence", "train")}
# A change in these keeps the checkpoint.
_NOT_TRAINED_ON = {"exit_after", "gate_pass_rate", "false_alarm_rate", "length_discount", "search"}


@dataclass(frozen=True)
class Pipeline:
    """With `own` posts or `public` corpora, every stage learns from those in place of its own."""

    data: Path
    work: Path
    own: Sequence[Example] = ()
    public: Sequence[str] = ()

    def load(self, given: str) -> Recipe:
        recipe = cookbook.load(given)
        if self.own:
            if not (recipe.base() or {"normal", "not_hate"} & {example.gold for example in self.own}):
                raise TidegateError(
                    f"No post is normal, so {recipe.name} would flag everything. Add some, or use the recipe adapt."
                )
            return recipe.on_own(sum(example.split == "train" for example in self.own))
        if recipe.base() or OWN in recipe.corpora or not (recipe.corpora or self.public):
            raise TidegateError(f"The recipe {recipe.name} learns from your own posts. Give --corpus FILE.")
        return (
            recipe.changed({"corpora": {name: recipe.corpora.get(name, {}) for name in self.public}})
            if self.public
            else recipe
        )

    def build(self, recipe: Recipe, output: Path) -> Bundle:
        """A bundle that is already at `output` is replaced."""
        module, extra = _BUILDERS[type(recipe)]
        with replacing(output) as draft, needs_extra(extra):
            self.key(recipe)  # Finds a missing corpus or recipe of any stage before the first one trains.
            self.make_room()
            import_module(f"tidegate_train.{module}").build(self, recipe, draft)
        return Bundle.open(output)

    def make_room(self) -> None:
        self.work.mkdir(mode=0o700, parents=True, exist_ok=True)

    def dataset(self, recipe: Recipe) -> Dataset:
        return prepare(recipe, self.data, self.own)

    def held_out(self, recipe: Recipe, split: Split) -> list[Example]:
        """The labelled posts of that split."""
        examples = self.own or [example for name in recipe.corpora for example in corpora.load(name, self.data)]
        return [example for example in examples if example.split == split and example.gold]

    def checkpoint(self, recipe: Recipe) -> Path:
        return self.work / f"{self.key(recipe)}.pt"

    def key(self, recipe: Recipe, within: tuple[str, ...] = ()) -> str:
        """Changes with the recipe, its corpora and the stages that it builds on."""
        parts = [recipe.model_dump_json(exclude=_NOT_TRAINED_ON)]
        parts += [checksum(path) for name in recipe.corpora if name != OWN for path in corpora.paths(name, self.data)]
        parts += [self._own_digest, base.id if (base := recipe.base()) else ""]
        if (encoder := getattr(recipe, "encoder", "")) and Path(encoder).is_dir():
            parts += [f"{file.name} {file.stat().st_mtime_ns}" for file in sorted(Path(encoder).iterdir())]
        for name in recipe.stages():
            if name in within:
                raise TidegateError(f"The recipe {name} builds on itself.")
            parts.append(self.key(self.load(name), (*within, name)))
        return f"{recipe.name}-{digest(' '.join(parts))}"

    @cached_property
    def _own_digest(self) -> str:
        return digest(repr(self.own))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
