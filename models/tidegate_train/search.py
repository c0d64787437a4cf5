"""`--search`: Optuna's TPE over a recipe's keys, for macro-F1 on the validation posts."""

import json
import logging
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from tidegate.errors import TidegateError
from tidegate_train import trials
from tidegate_train.pipeline import Pipeline, digest
from tidegate_train.recipe import Range, Recipe

log = logging.getLogger(__name__)

_RANDOM_TRIALS = 5


def tune(pipeline: Pipeline, recipe: Recipe, count: int) -> Recipe:
    """The best of `count` trials, of which the first is the recipe as it stands. Earlier runs' trials count."""
    space = recipe.search or recipe.space()
    for key, values in space.items():
        for value in (values.low, values.high) if isinstance(values, Range) else values:
            recipe.changed({key: value})  # A fault in the space is found before anything trains.
    pipeline.make_room()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    journal = pipeline.work / f"{pipeline.key(recipe)}-{digest(repr(space))}.search"
    storage = JournalStorage(JournalFileBackend(str(journal)))
    study = optuna.create_study(storage=storage, study_name="search", direction="maximize", load_if_exists=True)
    # One that was cut short goes on from its checkpoint.
    cut_short = [optuna.Trial(study, each._trial_id) for each in study.get_trials(states=[TrialState.RUNNING])]
    for done in range(len(study.get_trials(states=[TrialState.COMPLETE])), count):
        study.sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=recipe.seed + done)
        trial = cut_short.pop() if cut_short else study.ask()
        changes = {key: _suggest(trial, key, values) for key, values in space.items() if done}
        trial.set_user_attr("changes", changes)
        try:
            score = trials.run(pipeline, recipe.changed(changes), "validation").macro_f1.value
        except TidegateError as error:
            if not done:
                raise
            log.warning("Trial %d counts as 0: %s", done + 1, error)
            score = 0
        study.tell(trial, score)
        log.info("Trial %d of %d: macro-F1 %.4f with %s", done + 1, count, score, _shown(changes))
    best = study.best_trial.user_attrs["changes"]
    log.info("The best has validation macro-F1 %.4f, with %s", study.best_value, _shown(best))
    return recipe.changed(best)


def _suggest(trial: optuna.Trial, key: str, values: Range | list[Any]) -> Any:
    if not isinstance(values, Range):
        # By place, since Optuna cannot store a choice that is a list.
        return values[trial.suggest_categorical(key, range(len(values)))]
    if isinstance(values.low, int) and isinstance(values.high, int):
        return trial.suggest_int(key, values.low, values.high, log=values.log)
    return float(f"{trial.suggest_float(key, values.low, values.high, log=values.log):.3g}")


def _shown(changes: dict[str, Any]) -> str:
    """As it would be typed after the recipe's name."""
    return (
        "".join(f"+{key}={'' if value is None else json.dumps(value)}" for key, value in changes.items()) or "no change"
    )
