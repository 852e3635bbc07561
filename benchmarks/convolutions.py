"""Each distinct convolution of ResNet-50, for one f32 image, with a bias and with weights that may be packed."""

import torch
from torch.nn import functional

import tilefoundry
from benchmarks import limits
from benchmarks.harness import OURS, milliseconds, race, report, summarize
from benchmarks.peers import onnx_runtime
from tilefoundry.dsl import ConstTensor, Tensor, tf
from tilefoundry.runtime import DictResource


def layers() -> list[tuple[int, int, int, int, int]]:
    """(channels, filters, size, taps, stride)"""
    found = [(3, 64, 224, 7, 2), (64, 64, 56, 1, 1)]
    for stage, size in enumerate((56, 28, 14, 7)):
        width = 64 << stage
        if stage:
            found += [(2 * width, width, 2 * size, 1, 1), (width, width, 2 * size, 3, 2)]
            found.append((2 * width, 4 * width, 2 * size, 1, 2))
        found += [(width, width, size, 3, 1), (width, 4 * width, size, 1, 1), (4 * width, width, size, 1, 1)]
    return found


def measure(channels: int, filters: int, size: int, taps: int, stride: int) -> dict[str, float]:
    X, W, padding = (1, channels, size, size), (filters, channels, taps, taps), taps // 2
    x, w, b = torch.randn(X), torch.randn(W), torch.randn(filters)

    @tilefoundry.func
    def layer(x: Tensor[X, "f32"], w: ConstTensor[W, "f32"], b: ConstTensor[(filters,), "f32"]):
        return tf.conv2d(x, w, b, stride, padding)

    kernel, image = tilefoundry.compile(layer, target="cpu").load(DictResource({"w": w, "b": b})), x.numpy()
    expected = functional.conv2d(x, w, b, stride, padding)
    assert (kernel(x) - expected).norm() < 1e-5 * expected.norm()
    last = [each.contiguous(memory_format=torch.channels_last) for each in (x, w)]
    constants = {"w": w.numpy(), "b": b.numpy()}
    return race(
        {
            OURS: lambda: kernel(image),
            "torch": lambda: functional.conv2d(x, w, b, stride, padding),
            "torch, channels last": lambda: functional.conv2d(*last, b, stride, padding),
            "onnxruntime": onnx_runtime("Conv", {"x": image}, constants, strides=[stride] * 2, pads=[padding] * 4),
        }
    )


def run() -> None:
    print("\nConvolutions of ResNet-50, ms")
    ratios = []
    for channels, filters, size, taps, stride in layers():
        least = 2 * channels * filters * (size // stride * taps) ** 2 / limits.peak("f32")
        seconds = measure(channels, filters, size, taps, stride)
        ratios.append(
            report(f"{channels} x {size}², {taps}²/{stride}, to {filters}", seconds, None, milliseconds, least)
        )
    summarize(ratios, 1.0)
