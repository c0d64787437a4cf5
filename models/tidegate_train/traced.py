"""Any torch module as a bundle's fp32 graph."""

import logging
from pathlib import Path

import onnxruntime
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from tidegate.errors import TidegateError
from tidegate.events import TARGETS
from tidegate.scoring.bundle import graph_file
from tidegate_train.nodes import save

_TRACED = ("A short one.", "Here is a rather longer post, so that the other is padded.")
_CHECKED = ("so", "One more, of a length that is not yet seen.", "And a third")


class Served(nn.Module):
    """Takes and gives what a bundle's graph does."""

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        return self.logits(ids.long(), torch.arange(ids.shape[1]) < lengths[:, None])

    def logits(self, ids: Tensor, mask: Tensor) -> Tensor:
        raise NotImplementedError

    @staticmethod
    def unexplained(scores: Tensor, ids: Tensor) -> Tensor:
        """The logits of a model that has only these probabilities of the classes to give."""
        return torch.cat([scores.clamp(min=1e-9).log(), torch.zeros(ids.shape[0], len(TARGETS) + ids.shape[1])], 1)


def write(module: Served, tokenizer: Tokenizer, window_tokens: int, folder: Path) -> None:
    """Fails unless the graph gives the module's scores."""

    def batch(texts: tuple[str, ...]) -> tuple[Tensor, Tensor]:
        rows = [torch.tensor(tokenizer.encode(text).ids[:window_tokens]).int() for text in texts]
        return pad_sequence(rows, batch_first=True), torch.tensor([len(row) for row in rows]).int()

    # It would warn that torchvision is missing.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    sizes = ({0: (any_size := torch.export.Dim.DYNAMIC), 1: any_size}, {0: any_size})
    names = {"input_names": ["ids", "lengths"], "output_names": ["logits"]}
    try:
        program = torch.onnx.export(module.eval(), batch(_TRACED), dynamic_shapes=sizes, verbose=False, **names)  # type: ignore[arg-type]
    except torch.onnx.OnnxExporterError as error:
        raise TidegateError(f"Torch cannot export this model: {str(error.__cause__).splitlines()[0]}") from None
    assert program
    model = program.model_proto
    for node in model.graph.node:
        # They hold stack traces, with this machine's paths.
        node.ClearField("metadata_props")
    save({"fp32": model}, folder)
    ids, lengths = batch(_CHECKED)
    session = onnxruntime.InferenceSession(folder / graph_file("fp32"), providers=["CPUExecutionProvider"])
    served = torch.from_numpy(session.run(None, {"ids": ids.numpy(), "lengths": lengths.numpy()})[0])
    with torch.no_grad():
        gap = (served.sigmoid() - module(ids, lengths).sigmoid()).abs().max()
    if not gap < 1e-3:
        raise TidegateError(f"The exported graph does not give the model's scores: they differ by {gap:.3f}.")
