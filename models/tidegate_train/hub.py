"""Any Hugging Face sequence classifier as a bundle, in fp32, with its own tokenizer and no normaliser."""

import logging
import re
import shutil
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from tidegate.errors import TidegateError
from tidegate.events import LABELS
from tidegate.files import labelled
from tidegate.scoring.bundle import DEFAULT, LEXICON, TOKENIZER, Bundle, Manifest, Thresholds
from tidegate_train import traced
from tidegate_train.output import checksums
from tidegate_train.vocabulary import pretrained_tokenizer

log = logging.getLogger(__name__)

_MAX_TOKENS = 512


class _Classifier(traced.Served):
    def __init__(self, model: Any, mapping: str) -> None:
        super().__init__()
        self.model = model
        names = [model.config.id2label[at] for at in range(model.config.num_labels)]
        self._independent = model.config.problem_type == "multi_label_classification" or len(names) == 1
        meanings = _meanings(names, mapping, self._independent)
        self.member = nn.Buffer(torch.tensor([[meaning == label for label in LABELS] for meaning in meanings]).float())

    def logits(self, ids: Tensor, mask: Tensor) -> Tensor:
        logits = self.model(input_ids=ids, attention_mask=mask.long()).logits
        if self._independent:
            _, rude, hate = (logits.sigmoid()[..., None] * self.member).amax(1).unbind(-1)
            harm = rude.maximum(hate)
            scores = torch.stack([1 - harm, harm - hate, hate], -1)
        else:
            scores = logits.softmax(-1) @ self.member
        return self.unexplained(scores, ids)


def export(source: str, mapping: str, folder: Path) -> None:
    """`folder` must be empty."""
    try:
        model, loading = AutoModelForSequenceClassification.from_pretrained(
            source, dtype=torch.float32, attn_implementation="eager", output_loading_info=True, trust_remote_code=False
        )
        tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise TidegateError(f"{source} cannot be loaded: {str(error).splitlines()[0]}") from None
    if loading["missing_keys"]:
        raise TidegateError(f"{source} is not a trained sequence classifier: it lacks {min(loading['missing_keys'])}.")
    own_tokenizer = pretrained_tokenizer(source)
    window = min(_MAX_TOKENS, tokenizer.model_max_length, getattr(model.config, "max_position_embeddings", _MAX_TOKENS))
    traced.write(_Classifier(model, mapping), own_tokenizer, window, folder)
    own_tokenizer.save(str(folder / TOKENIZER))
    shutil.copyfile(DEFAULT / LEXICON, folder / LEXICON)
    manifest = Manifest(
        name=re.sub(r"[^\w.-]", "-", Path(source).name),
        normaliser_version=0,
        explains=False,
        window_tokens=window,
        thresholds=Thresholds(alert=0.5),
        checksums=checksums(folder),
        recipe={"encoder": Path(source).name if Path(source).exists() else source, "labels": mapping},
    )
    Bundle.write(folder, manifest)
    log.info("Its alert threshold is 0.5. Choose your own with `tidegate calibrate`.")


def _meanings(names: list[str], mapping: str, independent: bool) -> list[str | None]:
    """Of each of the model's labels."""
    given, keys = labelled.parse(mapping), list(map(labelled.name_key, names))
    if strays := given.keys() - set(keys):
        raise TidegateError(f"The model has no label {min(strays)}. Its labels are {', '.join(names)}.")
    known = {label: label for label in LABELS} | given
    meanings = ["normal" if known.get(key) == "not_hate" else known.get(key) for key in keys]
    if not ((independent or all(meanings)) and {"offensive", "hate"} & set(meanings)):
        raise TidegateError(
            f"Say with --labels what {'some' if independent else 'each'} of the model's labels ({', '.join(names)}) "
            f"means, as in {names[-1]}=hate. The meanings are {', '.join(LABELS)}, and not all may be normal."
        )
    return meanings
