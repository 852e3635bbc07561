"""Stand-ins for torch, CuPy and other producers of GPU tensors, over the mock driver's memory."""

import ctypes
import functools
import math
import sys
import threading
import weakref
from contextlib import contextmanager
from types import ModuleType, SimpleNamespace

import ml_dtypes
import numpy as np

TORCH_DTYPES = ("float64", "float32", "float16", "bfloat16", "int8", "uint8", "int32", "int64", "bool")


class Allocation:
    """When it goes, `release` is given its block."""

    def __init__(self, driver, size, ordinal, kind, release):
        self.block = driver.memory.fill(driver.memory.reserve(size, ordinal, kind))
        weakref.finalize(self, release, self.block).atexit = False


class Tensor:
    """What the libraries have in common. `layout` is a NumPy array over the device's memory."""

    def __init__(self, library, allocation, layout):
        self.library, self.allocation, self.layout, self.shape = library, allocation, layout, layout.shape
        self.ordinal = allocation.block.ordinal
        offset = layout.ctypes.data - allocation.block.data.ctypes.data
        self.address = allocation.block.address + offset if layout.size else 0

    def viewed(self, change):
        return type(self)(self.library, self.allocation, change(self.layout))

    def write(self, array):
        """As a kernel of the library would: on its current stream, and not yet."""
        self.library.stream(self.ordinal).queue(functools.partial(np.copyto, self.layout, np.array(array)))
        return self

    def read(self):
        """It waits for the library's current stream, and for no other."""
        self.library.stream(self.ordinal).finish()
        return self.layout.copy()


class Library:
    def __init__(self, driver, tensor_type):
        self.driver, self.tensor_type, self._thread = driver, tensor_type, threading.local()

    def stream(self, ordinal=0):
        return vars(self._thread).get(f"stream{ordinal}") or self.driver.default_streams[ordinal]

    @contextmanager
    def using(self, stream):
        before = self.stream(stream.ordinal)
        setattr(self._thread, f"stream{stream.ordinal}", stream)
        try:
            yield stream
        finally:
            setattr(self._thread, f"stream{stream.ordinal}", before)

    def empty(self, shape, dtype, ordinal=0):
        size, release = math.prod(shape) * np.dtype(dtype).itemsize, self.releaser(self.stream(ordinal))
        allocation = Allocation(self.driver, size, ordinal, type(self).__name__, release)
        return self.tensor_type(self, allocation, np.ndarray(shape, dtype, allocation.block.data))

    def tensor(self, array, ordinal=0):
        array = np.asarray(array)
        return self.empty(array.shape, array.dtype, ordinal).write(array)

    def releaser(self, stream):
        """An allocator that knows of no stream: the memory is gone at once."""
        return _unmap


def _unmap(block):
    block.data = None


class TorchTensor(Tensor):
    is_cuda, is_cpu, is_meta = True, False, False

    def cpu(self):
        return self.read()

    def new_empty(self, size, *, device):
        assert device == "cpu"
        return np.empty(size, self.layout.dtype)

    @property
    def dtype(self):
        return f"torch.{self.layout.dtype.name}"

    def get_device(self):
        return self.ordinal

    def data_ptr(self):
        return self.address

    def stride(self):
        return tuple(stride // self.layout.itemsize for stride in self.layout.strides)

    def is_contiguous(self):
        return self.layout.flags.c_contiguous

    def is_neg(self):
        return False


class Torch(Library):
    def __init__(self, driver):
        super().__init__(driver, TorchTensor)
        torch = sys.modules["torch"] = ModuleType("torch")
        vars(torch).update({name: f"torch.{name}" for name in TORCH_DTYPES}, Tensor=TorchTensor)
        torch.device = lambda kind, index: SimpleNamespace(type=kind, index=index)
        torch.cuda = SimpleNamespace(
            current_stream=lambda index: SimpleNamespace(cuda_stream=self.stream(index).handle),
            is_initialized=lambda: True,
            is_current_stream_capturing=lambda: self.stream().graph is not None,
        )
        torch.empty = lambda size, *, dtype, device: self.empty(size, _dtype(dtype[6:]), device.index)

    def releaser(self, stream):
        """The memory is free for the stream's later work. What a capture allocates stays the graph's."""
        if stream.graph is not None:
            return lambda block: stream.graph is None or stream.queue(lambda: block.data.fill(0xFF))
        return lambda block: stream.queue(lambda: _unmap(block))


def _dtype(name):
    return ml_dtypes.bfloat16 if name == "bfloat16" else name


class CuPyArray(Tensor):
    def __init__(self, library, allocation, layout):
        super().__init__(library, allocation, layout)
        self.dtype, self.strides, self.flags = layout.dtype, layout.strides, layout.flags
        self.data, self.device = SimpleNamespace(ptr=self.address), CuPyDevice(self.ordinal)


class CuPyDevice:
    current = threading.local()

    def __init__(self, ordinal):
        self.id = ordinal

    def __enter__(self):
        vars(self.current).setdefault("stack", []).append(self.id)

    def __exit__(self, *error):
        self.current.stack.pop()

    @classmethod
    def ordinal(cls):
        return (getattr(cls.current, "stack", None) or [0])[-1]


class CuPy(Library):
    def __init__(self, driver):
        super().__init__(driver, CuPyArray)
        cupy = sys.modules["cupy"] = ModuleType("cupy")
        cupy.ndarray, cupy.empty = CuPyArray, lambda shape, dtype: self.empty(shape, dtype, CuPyDevice.ordinal())
        cupy.cuda = SimpleNamespace(Device=CuPyDevice, get_current_stream=self._current_stream)

    def _current_stream(self):
        stream = self.stream(CuPyDevice.ordinal())
        return SimpleNamespace(ptr=stream.handle, is_capturing=lambda: stream.graph is not None)

    def releaser(self, stream):
        """The memory is free for the stream's later work, and the pool knows nothing of graphs."""
        return lambda block: stream.queue(lambda: _unmap(block)) if stream.graph is None else _unmap(block)


class InterfaceTensor(Tensor):
    """Version 3 of the CUDA Array Interface."""

    @property
    def __cuda_array_interface__(self):
        layout, stream = self.layout, self.library.stream(self.ordinal).handle or 1
        strides = None if layout.flags.c_contiguous else layout.strides
        data = {"data": (self.address, not layout.flags.writeable), "stream": stream, "version": 3}
        return {"shape": layout.shape, "typestr": layout.dtype.str, "strides": strides, **data}


def capsule_words(capsule):
    """A capsule's DLTensor as 32-bit words. By dlpack.h, it follows 32 bytes of header in a versioned one."""
    get_name, get_pointer = (
        ctypes.PYFUNCTYPE(*types)((name, ctypes.pythonapi))
        for name, *types in (
            ("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object),
            ("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p),
        )
    )
    start = get_pointer(capsule, get_name(capsule)) + 32 * get_name(capsule).endswith(b"versioned")
    return np.asarray((ctypes.c_uint32 * 12).from_address(start))


class DLPackTensor(Tensor):
    def __dlpack_device__(self):
        return 2, self.ordinal

    def __dlpack__(self, *, stream=None, **options):
        self.library.driver.stream_of(stream, self.ordinal).wait_for(self.library.stream(self.ordinal))
        interface = self.layout.__array_interface__ | {"data": (self.address, not self.layout.flags.writeable)}
        capsule = np.asarray(SimpleNamespace(owner=self, __array_interface__=interface)).__dlpack__(**options)
        capsule_words(capsule)[2:4] = self.__dlpack_device__()
        return capsule


class OldDLPackTensor(DLPackTensor):
    """It knows of no versions, and its library follows the array API."""

    def __dlpack__(self, *, stream=None):
        return super().__dlpack__(stream=stream)

    def __array_namespace__(self):
        return SimpleNamespace(from_dlpack=self._from_dlpack)

    def _from_dlpack(self, other):
        _, ordinal = other.__dlpack_device__()
        capsule = other.__dlpack__(stream=self.library.stream(ordinal).handle or 1)
        words, memory = capsule_words(capsule), self.library.driver.memory
        assert (words[2], words[3], words[5]) == (2, ordinal, 2 | 32 << 8 | 1 << 16)  # CUDA's; float, 32 bits, 1 lane
        address, shape = (int(each) for each in words.view(np.uint64)[[0, 3]])
        layout = memory.view(address, tuple((ctypes.c_int64 * int(words[4])).from_address(shape)), np.float32)
        return type(self)(self.library, SimpleNamespace(block=memory.block_at(address), capsule=capsule), layout)
