"""The Triton kernels with their configurations, to compile without a GPU, to emulate, or to run on one.

Each function takes NumPy arrays, for `compile` and `emulate`, or torch tensors on a GPU, for `run`. `compile` reads no
element, so arrays from `zeros`, whose pages are never touched, serve at any size.
"""

import math

import attrs
import numpy as np
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.tools.tensor_descriptor import TensorDescriptor

from tests.triton import kernels
from tilefoundry_cuda import emulator

_TYPES = {
    "bfloat16": "bf16",
    "float16": "fp16",
    "float32": "fp32",
    "float8_e4m3fn": "fp8e4nv",
    "int8": "i8",
    "int32": "i32",
}
_SWIZZLE_BYTES = (0, 32, 64, 128)  # by the driver's enumeration
_DEVICE_ALIGNMENT = 256


def zeros(shape, dtype):
    """An array that is aligned as a device allocation is, so that sectors are counted as they would be there."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _DEVICE_ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % _DEVICE_ALIGNMENT :][:size].view(dtype).reshape(shape)


def _strides(array):
    return [stride // array.itemsize for stride in array.strides] if isinstance(array, np.ndarray) else array.stride()


@attrs.frozen(eq=False)
class Tiled:
    """An argument that the kernel takes as a tensor descriptor."""

    array: object
    block: tuple[int, ...]


@attrs.frozen(eq=False)
class Launch:
    kernel: triton.JITFunction
    capability: int
    grid: tuple[int, ...]
    args: tuple
    constants: dict
    warps: int = 4
    stages: int = 3

    @property
    def options(self):
        return {"num_warps": self.warps, "num_stages": self.stages, "enable_fp_fusion": True}

    def compile(self):
        """Triton's CompiledKernel, specialised as its launcher would: see `.asm["ptx"]` and `.asm["cubin"]`."""
        signature, constants, hints = {}, dict(self.constants), {}
        for index, (name, value) in enumerate(zip(self.kernel.arg_names, self.args, strict=False)):
            if isinstance(value, Tiled):
                signature[name] = f"tensordesc<{_TYPES[value.array.dtype.name]}{list(value.block)}>"
            elif isinstance(value, float):
                signature[name] = "fp32"
            elif isinstance(value, int) and value == 1:
                constants[name] = 1
            else:
                signature[name] = "i32" if isinstance(value, int) else f"*{_TYPES[value.dtype.name]}"
                if (value if isinstance(value, int) else value.ctypes.data) % 16 == 0:
                    hints[index,] = [["tt.divisibility", 16]]
        signature = {name: signature.get(name, "constexpr") for name in self.kernel.arg_names}
        return triton.compile(
            ASTSource(self.kernel, signature, constants, hints),
            target=GPUTarget("cuda", self.capability, 32),
            options=self.options,
        )

    def emulate(self, edit=lambda ptx: ptx):
        """Runs the PTX, after `edit`, and gives the emulator's counters."""
        compiled = self.compile()
        metadata, args = compiled.metadata, []
        layouts = iter(metadata.tensordesc_meta or ())
        for value in self.args:
            if isinstance(value, Tiled):
                layout, array = next(layouts), value.array
                args.append(emulator.TensorMap(array, layout["block_size"], _SWIZZLE_BYTES[layout["swizzle"]]))
                args += [*map(np.int32, array.shape), *map(np.int64, _strides(array))]
            elif isinstance(value, float):
                args.append(np.float32(value))
            elif not isinstance(value, int):
                args.append(value)
            elif value != 1:
                args.append(np.int32(value))
        return emulator.launch(
            edit(compiled.asm["ptx"]),
            metadata.name,
            grid=self.grid,
            block=32 * metadata.num_warps,
            args=[*args, None, None],  # Triton adds two scratch pointers, which these kernels do not use
            shared_bytes=metadata.shared,
        )

    def run(self):
        """Launches on the current GPU, through Triton's own launcher."""
        args = [
            TensorDescriptor.from_tensor(value.array, list(value.block)) if isinstance(value, Tiled) else value
            for value in self.args
        ]
        return self.kernel[self.grid](*args, **self.constants, **self.options)


def matmul(a, b, c, capability, *, tma=False, tile=(128, 256, 64), warps=8, stages=3):
    """c = a @ b. Either operand may be a transposed view."""
    (m, k), n = a.shape, b.shape[1]
    tile_m, tile_n, tile_k = tile
    grid = (triton.cdiv(m, tile_m) * triton.cdiv(n, tile_n),)
    constants = {"TILE_M": tile_m, "TILE_N": tile_n, "TILE_K": tile_k}
    if not tma:
        args = (a, b, c, m, n, k, *_strides(a), *_strides(b), _strides(c)[0])
        return Launch(kernels.matmul_pointers, capability, grid, args, constants, warps, stages)
    a_transposed, b_transposed = (_strides(operand)[1] != 1 for operand in (a, b))
    left = Tiled(a.T, (tile_k, tile_m)) if a_transposed else Tiled(a, (tile_m, tile_k))
    right = Tiled(b.T, (tile_n, tile_k)) if b_transposed else Tiled(b, (tile_k, tile_n))
    args = (left, right, Tiled(c, (tile_m, tile_n)), m, n, k)
    constants |= {"A_TRANSPOSED": a_transposed, "B_TRANSPOSED": b_transposed}
    return Launch(kernels.matmul_descriptors, capability, grid, args, constants, warps, stages)


def attention(q, k, v, o, capability, *, causal=False, tma=False, tile=None, warps=None, stages=3):
    """Self-attention over contiguous [heads, length, size] arrays; fold a batch into the heads.

    `k` and `v` may have fewer heads than `q`, each of which then serves a group.
    """
    heads, length, size = q.shape
    tile_m, tile_n = tile or (128, 128 if capability >= 90 and size > 64 else 64)
    warps = warps or (4 if capability < 90 and size <= 64 else 8)
    tensors = (q, k, v, o)
    if tma:
        tensors = tuple(
            Tiled(x, (1, rows, size)) for x, rows in zip(tensors, (tile_m, tile_n, tile_n, tile_m), strict=True)
        )
    args = (*tensors, length, heads // k.shape[0], size**-0.5)
    constants = {"CAUSAL": causal, "TMA": tma, "TILE_M": tile_m, "TILE_N": tile_n, "SIZE": size}
    return Launch(
        kernels.flash_attention, capability, (triton.cdiv(length, tile_m), heads), args, constants, warps, stages
    )


def softmax(x, y, capability):
    rows, width = x.shape
    return Launch(kernels.softmax_rows, capability, (rows,), (x, y, width), {"BLOCK": triton.next_power_of_2(width)})


def layer_norm(x, gain, bias, y, capability, epsilon=1e-5):
    rows, width = x.shape
    constants = {"BLOCK": triton.next_power_of_2(width)}
    return Launch(kernels.layer_norm_rows, capability, (rows,), (x, gain, bias, y, width, epsilon), constants)
