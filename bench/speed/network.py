"""The mobile preset's network beside ONNX Runtime, and what the preset costs beyond the default.

    python -m bench.speed.network PHOTOS

Times are processor time on one thread, and rivals take turns.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from safetensors.numpy import load_file

from attnindex import Index
from attnindex.geometry.frozen.pictures import resize_picture
from attnindex.images import decode, read
from attnindex.presets.hub import download
from attnindex.presets.mobile.features import INPUT_SIDE
from attnindex.presets.mobile.weights import COMMIT, FILE, REPOSITORY
from attnindex.vision.network.imagenet import normalised
from attnindex.vision.network.mobilenet import BLOCKS, MobileNet, fold_batch_norm, quantise, tensor_names
from attnindex.vision.vectors import l2_normalise
from bench.speed.timing import race, report
from tools.datasets.labelled import photos_in, spaced

PHOTOS = 200
PEAK_MEMORY = """
import re, sys
from attnindex import Index
with Index.open(sys.argv[1]) as index:
    for file in sys.argv[2:]:
        index.add(file), index.query(file)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def checkpoint() -> dict[str, np.ndarray]:
    return load_file(download(REPOSITORY, FILE, COMMIT, "the network cannot be downloaded"))


def in_onnx_runtime(tensors: Mapping[str, np.ndarray], side: int) -> Callable[[np.ndarray], np.ndarray]:
    """Return the float32 network, with all of the runtime's optimisations, for normalised squares."""
    nodes, constants, last = [], [], "pixels"

    def append(operator: str, *inputs: str, **attributes: object) -> str:
        nodes.append(onnx.helper.make_node(operator, inputs, [name := f"map{len(nodes)}"], **attributes))
        return name

    for block in BLOCKS:
        entering = last
        for layer in block.layers:
            weights, bias = fold_batch_norm(tensors.get, layer)
            for name, values in zip(tensor_names(layer), (weights.transpose(3, 2, 0, 1), bias), strict=True):
                constants.append(onnx.numpy_helper.from_array(values.astype(np.float32), name))
            shape = {"strides": [layer.stride] * 2, "pads": [layer.size // 2] * 4}
            last = append(
                "Conv", last, *tensor_names(layer), group=layer.outputs if layer.depthwise else 1, **shape
            )
            last = append("Relu", last) if layer.relu else last
        last = append("Add", last, entering) if block.residual else last
    pixels = onnx.helper.make_tensor_value_info("pixels", onnx.TensorProto.FLOAT, [1, 3, side, side])
    features = onnx.helper.make_tensor_value_info(last, onnx.TensorProto.FLOAT, None)
    graph = onnx.helper.make_graph(nodes, "mobile", [pixels], [features], constants)
    model = onnx.helper.make_model_gen_version(graph, opset_imports=[onnx.helper.make_opsetid("", 17)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return lambda planes: session.run(None, {"pixels": planes})[0][0].transpose(1, 2, 0)


def against_onnx_runtime(files: Sequence[Path]) -> None:
    """The runtime is given its input ready, while our time includes normalising the pixels."""
    tensors = checkpoint()
    ours, theirs = MobileNet(quantise(tensors.get)), in_onnx_runtime(tensors, INPUT_SIDE)
    squares = [
        resize_picture(decode(read(file), INPUT_SIDE).pixels, (INPUT_SIDE, INPUT_SIDE)) for file in files
    ]
    pairs = [(square, normalised(square).transpose(2, 0, 1)[None].copy()) for square in squares]
    cosines = [
        l2_normalise(ours(square).ravel() / 1) @ l2_normalise(theirs(planes).ravel())
        for square, planes in pairs
    ]
    times = race(pairs, lambda pair: ours(pair[0]), lambda pair: theirs(pair[1]), clock=time.process_time)
    report(f"the network at {INPUT_SIDE} px", times[0], "ONNX Runtime", times[1])
    print(f"the least cosine between their feature maps: {min(cosines):.4f}")


def against_default(scratch: Path, files: Sequence[Path]) -> None:
    paths, keys = [scratch / "mobile.attn", scratch / "default.attn"], map(str, count())
    with Index.open(paths[0], preset="mobile") as mobile, Index.open(paths[1]) as default:
        empty = [path.stat().st_size for path in paths]
        print(f"an empty index: {empty[0] / 1e6:.2f} MB")
        for work, call in ("add", lambda index, file: index.add(file, next(keys))), ("query", Index.query):
            rivals = [lambda file, index=index, call=call: call(index, file) for index in (mobile, default)]
            ours, theirs = race(files, *rivals, clock=time.process_time)
            report(work, ours, "default", theirs)
        mobile.compact(), default.compact()
    ours, theirs = (
        (path.stat().st_size - size) / len(files) / 1e3 for path, size in zip(paths, empty, strict=True)
    )
    report("an image", ours, "default", theirs, "KB")
    commands = ([sys.executable, "-c", PEAK_MEMORY, path, *spaced(files, 10)] for path in paths)
    # The first run may have to compile a kernel.
    ours, theirs = (min(int(subprocess.check_output(c)) for _ in range(2)) * 1024 / 1e6 for c in commands)
    report("the peak memory of a process that adds and queries", ours, "default", theirs, "MB")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path, help="a folder of photos")
    files = spaced(photos_in(parser.parse_args(arguments).photos), PHOTOS)
    against_onnx_runtime(files)
    with tempfile.TemporaryDirectory() as scratch:
        against_default(Path(scratch), files)


if __name__ == "__main__":
    main()
