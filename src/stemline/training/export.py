"""Networks into model files, and back."""

import json
import logging
import warnings

import onnx
import torch
from torch import nn

from stemline.detector.layout import STRIDE_PX
from stemline.detector.model_file import DESCRIPTION_KEY, FORMAT_KEY, FORMAT_VERSION, TRAINING_KEY, Description

BARK = "bark/"  # begins the names in the species network's part of a file


def export(network: nn.Module, source: str = "image", result: str = "cells") -> onnx.ModelProto:
    """A graph that takes any number of images, of any size that is a multiple of the stride."""
    sides = {axis: STRIDE_PX * torch.export.Dim(name, min=2, max=128) for axis, name in ((1, "h"), (2, "w"))}
    batch = {0: torch.export.Dim("n")} if source == "bark" else {}
    example = torch.zeros(1 + len(batch), 192, 512, 3, dtype=torch.uint8)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # the exporter's notes on its own internals
        model = torch.onnx.export(
            network.eval(),
            (example,),
            input_names=[source],
            output_names=[result],
            dynamic_shapes=[batch | sides],
            verbose=False,
        ).model_proto
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]  # the exporter's stack traces, with the paths of the machine that trained it
    return model


def namer_of(model: bytes) -> onnx.ModelProto:
    return _part(model, "bark", "species")


def finder_of(model: bytes) -> onnx.ModelProto:
    return _part(model, "image", "cells")


def _part(model: bytes, source: str, result: str) -> onnx.ModelProto:
    return onnx.utils.Extractor(onnx.load_from_string(model)).extract_model([source], [result])


def model_file(
    finder: onnx.ModelProto,
    description: Description,
    namer: onnx.ModelProto | None = None,
    training: dict | None = None,
) -> bytes:
    """`training` records how it was made."""
    if namer:
        if not namer.graph.node[0].name.startswith(BARK):
            namer = onnx.compose.add_prefix(namer, BARK, rename_inputs=False, rename_outputs=False)
        finder.ir_version = namer.ir_version = max(finder.ir_version, namer.ir_version)
        finder = onnx.compose.merge_models(finder, namer, [])
    metadata = {FORMAT_KEY: str(FORMAT_VERSION), DESCRIPTION_KEY: description.model_dump_json()}
    onnx.helper.set_model_props(finder, metadata | ({TRAINING_KEY: json.dumps(training)} if training else {}))
    return finder.SerializeToString()


def load_weights(network: nn.Module, model: bytes) -> None:
    """Give `network` the function of a model file, whose convolutions have their batch norms folded in.

    Each filter's size goes into its norm, which is then frozen, so that one learning rate suits every filter.
    """
    graph = onnx.load_from_string(model).graph
    values = {tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor)) for tensor in graph.initializer}
    saved = {node.input[1]: [values[name] for name in node.input[1:]] for node in graph.node if node.op_type == "Conv"}
    layers = [item for item in network.named_modules() if isinstance(item[1], nn.Conv2d | nn.BatchNorm2d)]
    for (name, layer), (_, norm) in zip(layers, [*layers[1:], ("", None)], strict=True):
        if not isinstance(layer, nn.Conv2d):
            continue
        weight, bias = saved[f"{name}.weight"]
        if isinstance(norm, nn.BatchNorm2d):
            size = 10 * weight.flatten(1).square().mean(dim=1).sqrt().clamp(min=1e-4)
            layer.weight.data, norm.bias.data = weight / size[:, None, None, None], bias
            norm.running_var, norm.eps = size**-2, 1e-12
            norm.running_mean.zero_()
            nn.init.ones_(norm.weight)
            norm.frozen = True
        else:  # a file of format 1 has fewer channels
            layer.weight.data[: len(weight)], layer.bias.data[: len(bias)] = weight, bias
