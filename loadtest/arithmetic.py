"""How near the model comes to the fastest int8 product that this CPU and runtime can do."""

import time
from collections.abc import Callable, Sequence

import numpy as np
import onnx
import onnxruntime

from tidegate.scoring.batcher import Batcher
from tidegate.scoring.bundle import Bundle
from tidegate.scoring.reader import Reader
from tidegate.scoring.runtime import CPU, CUDA, Runtime, graph_of

_SIDE = 768
_PRODUCT = """<ir_version: 8, opset_import: ["" : 17]> product (uint8[n, n] a) => (int32[n, n] c) {
    c = MatMulInteger(a, b)
}"""


def run(texts: Sequence[str]) -> str:
    bundle = Bundle.open()
    windows = [window for reading in Reader(bundle).read(texts) for window in reading.windows]
    graph = onnx.load(graph_of(bundle, CUDA), load_external_data=False).graph
    weights = sum(int(np.prod(each.dims)) for each in graph.initializer if each.name.endswith(".weight"))
    batcher = Batcher(Runtime(bundle, CPU), batch_tokens=CPU.batch_tokens, pad_to=CPU.pad_to, threads=1)
    # These do not take the early exit, so all the weights are used.
    rows = batcher.submit([windows]).result()[0]
    windows = [window for window, row in zip(windows, rows, strict=True) if row is not None and row[:3].argmax()]
    model = _best(2 * weights * sum(map(len, windows)), lambda: batcher.submit([windows]).result())

    product = onnx.parser.parse_model(_PRODUCT)
    product.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((_SIDE, _SIDE), np.int8), "b"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, given = (
        onnxruntime.InferenceSession(product.SerializeToString(), options),
        np.ones((_SIDE, _SIDE), np.uint8),
    )
    limit = _best(500 * 2 * _SIDE**3, lambda: all(session.run(None, {"a": given}) for _ in range(500)))
    return (
        "| weights | model, Gop/s | one large product, Gop/s | share |\n|--:|--:|--:|--:|\n"
        f"| {weights:,} | {model:.0f} | {limit:.0f} | {model / limit:.0%} |"
    )


def _best(operations: int, work: Callable[[], object]) -> float:
    rates = []
    for _ in range(3):
        started = time.process_time()
        work()
        rates.append(operations / (time.process_time() - started) / 1e9)
    return max(rates)
