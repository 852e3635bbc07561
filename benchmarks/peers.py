"""One op in ONNX Runtime, with every optimisation that it has."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx
import onnxruntime

from benchmarks.harness import THREADS


def onnx_runtime(
    op: str, feeds: Mapping[str, np.ndarray], constants: Mapping[str, np.ndarray], **attributes: Any
) -> Callable[[], Any]:
    """Its operands are `feeds`, which come at each call, and then `constants`, which it may pack."""
    describe = onnx.helper.make_tensor_value_info
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(op, [*feeds, *constants], ["result"], **attributes)],
        op,
        [describe(name, onnx.TensorProto.FLOAT, each.shape) for name, each in feeds.items()],
        [describe("result", onnx.TensorProto.FLOAT, None)],
        [onnx.numpy_helper.from_array(each, name) for name, each in constants.items()],
    )
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, dict(feeds))[0]
