"""The shipped detector beside the paper's network, and beside itself in INT8. Needs PyTorch."""

import logging

import onnx
import onnxruntime
from common import DATA, WORK, race, table
from detector import photo_at, precisions
from onnxruntime import quantization

import stemline as sl
from stemline.detector import layout
from stemline.detector.darknet import INPUT_SIZE
from stemline.detector.model_file import read_model
from stemline.io.images import list_images, read_image
from stemline.training.darknet import Darknet19
from stemline.training.export import export


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.paths = iter(list_images(DATA / "stems/forest-photos/images")[::4])

    def get_next(self):
        path = next(self.paths, None)
        return path and {"image": layout.scaled(read_image(path), (512, 192))[None]}


def quantised():
    """Static, by channel, with the last convolution left in floats."""
    logging.disable(logging.WARNING)
    model, path = onnx.load_from_string(read_model(None)[0]), WORK / "int8.onnx"
    WORK.mkdir(parents=True, exist_ok=True)
    quantization.quantize_static(
        model,
        path,
        Calibration(),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        op_types_to_quantize=["Conv", "Add", "Relu", "Resize"],
        nodes_to_exclude=[[node.name for node in model.graph.node if node.op_type == "Conv"][-1]],
    )
    return path


def main():
    darknet, int8, rows = export(Darknet19()).SerializeToString(), quantised(), []
    pixels = photo_at(INPUT_SIZE)[None]
    for threads in (2, 1):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.force_spinning_stop", "1")  # or it would slow whoever runs next
        peer = onnxruntime.InferenceSession(darknet, options)
        for size in ((640, 480), (1920, 1080)):
            image = photo_at(size)
            ours = [sl.StemDetector(threads=threads, model=model) for model in (None, int8)]
            runs = [lambda peer=peer: peer.run(None, {"image": pixels})]
            runs += [lambda one=one, image=image: one.detect(image) for one in ours]
            for calls in (10, 1):
                turns = [lambda run=run, calls=calls: [run() for _ in range(calls)] for run in runs]
                theirs, floats, integers = 1e3 * race(turns, rounds=50 // calls) / calls
                times = (f"{value:.1f}" for value in (theirs, floats, theirs / floats, integers))
                rows.append([f"{size[0]}x{size[1]}", threads, calls, *times])
    header = ["image", "threads", "calls a turn", "Darknet-19 ms", "ours ms", "speed-up", "INT8 ms"]
    table("Detector speed", header, rows)
    scores = precisions(sl.StemDetector(0.05, model=int8))
    print(f"\nINT8 has AP50 {scores[0]:.3f} and AP50-75 {scores.mean():.3f}.")


if __name__ == "__main__":
    main()
