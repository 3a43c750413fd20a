"""The paper's Darknet-19 as an ONNX file, without PyTorch. Its weights are random, so it serves only to be timed."""

import numpy as np
import onnx
from inputs import SEED, cached
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info

from stemline.detector.darknet import INPUT_SIZE, STAGES


def darknet_file():
    return darknet() / "darknet.onnx"


@cached
def darknet(folder):
    """Batch normalisation is folded into the convolutions, as an export leaves it."""
    rng, nodes, weights = np.random.default_rng(SEED), [], []

    def add(kind, *constants, **attributes):
        names = [f"weights{len(weights) + number}" for number in range(len(constants))]
        weights.extend(map(onnx.numpy_helper.from_array, map(np.float32, constants), names))
        source = nodes[-1].output[0] if nodes else "image"
        nodes.append(make_node(kind, [source, *names], [f"layer{len(nodes)}"], **attributes))

    def convolve(channels, filters, size):
        kernels = rng.normal(0, (2 / channels) ** 0.5 / size, (filters, channels, size, size))
        add("Conv", kernels, np.zeros(filters), pads=[size // 2] * 4)

    add("Transpose", perm=[0, 3, 1, 2])
    add("Cast", to=onnx.TensorProto.FLOAT)
    add("Mul", [1 / 255])
    channels = 3
    for number, stage in enumerate(STAGES):
        if number:
            add("MaxPool", kernel_shape=[2, 2], strides=[2, 2])
        for turn, filters in enumerate(stage):
            convolve(channels, filters, 1 if turn % 2 else 3)
            add("LeakyRelu", alpha=0.1)
            channels = filters
    convolve(channels, 5, 1)
    image = make_tensor_value_info("image", onnx.TensorProto.UINT8, [1, *INPUT_SIZE[::-1], 3])
    cells = make_tensor_value_info(nodes[-1].output[0], onnx.TensorProto.FLOAT, None)
    graph = make_graph(nodes, "darknet19", [image], [cells], weights)
    onnx.save(make_model(graph, opset_imports=[make_opsetid("", 17)], ir_version=8), folder / "darknet.onnx")
