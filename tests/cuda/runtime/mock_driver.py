"""A `libcuda.so.1` for the real `cuda.bindings` to load. Its entry points, with cuda.h's types, are methods."""

import ctypes
import re
import threading
import traceback
from contextlib import contextmanager
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_ubyte, c_uint, c_uint32, c_uint64, c_ushort, c_void_p
from types import SimpleNamespace

import numpy as np
from cuda.bindings.driver import CUresult

from tests.cuda.runtime.mock_gpu import (
    FIRST_ADDRESS,
    TENSOR_MAP,
    Kernel,
    Memory,
    Refused,
    Stream,
    describe_tensor_map,
    handles,
    require,
)

SOURCE = """
void *(*mock_lookup)(const char *name, int version);
int cuGetProcAddress_v2(const char *name, void **function, int version, unsigned long long flags, int *status) {
  *function = mock_lookup(name, version);
  if (status) *status = !*function;
  return 0;
}
"""
GPUS = {80: 163, 86: 99, 90: 227, 100: 227}  # KiB of shared memory for a block, by compute capability
# The values of cuda.h's enumerations
_GLOBAL, _RELAXED = 0, 2  # capture modes
_MAJOR, _MINOR, _MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 75, 76, 97  # a device's attributes
_STREAM_NON_BLOCKING = 1
_MEMHOSTALLOC_DEVICEMAP = 2
_POOL_RELEASE_THRESHOLD = 4
_FUNC_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
_POINTER_DEVICE_ORDINAL = 9

_INT, _HANDLE, _ADDRESS = POINTER(c_int), POINTER(c_void_p), POINTER(c_uint64)


def entry(*types, context=True, unsafe=False):
    """`context`: one must be current. `unsafe`: a capture forbids it, unless the thread's mode is relaxed."""

    def mark(method):
        method.entry = SimpleNamespace(types=types, context=context, unsafe=unsafe)
        return method

    return mark


def _code(status):
    return int(getattr(CUresult, f"CUDA_ERROR_{status}"))


class _Thread(threading.local):
    def __init__(self):
        self.contexts, self.mode = [], _GLOBAL


class MockDriver:
    """`calls` has the name of each call, and `refusals` each broken rule. `fail` fails a name's next call."""

    def __init__(self, library, gpus=(90,), version=13000):
        self.gpus, self.version, self.thread = gpus, version, _Thread()
        self.memory, self.calls, self.refusals, self.launches = Memory(), [], [], []
        self.cubins, self.modules, self.maps, self.objects = {}, [], [], {}
        self.contexts = {next(handles): ordinal for ordinal in range(len(gpus))}
        self.default_streams = [Stream(ordinal, 0) for ordinal in range(len(gpus))]
        self.is_started, self._failures, self._lock = False, {}, threading.RLock()
        self._callbacks = {name: self._callback(name) for name in dir(self) if re.match("cu[A-Z]", name)}
        self._lookup = ctypes.CFUNCTYPE(c_void_p, c_char_p, c_int)(self._find)
        c_void_p.in_dll(ctypes.CDLL(library), "mock_lookup").value = ctypes.cast(self._lookup, c_void_p).value

    def _find(self, name, version):
        callback = self._callbacks.get(name.decode()) if version < 13000 else None  # later forms take other arguments
        return callback and ctypes.cast(callback, c_void_p).value

    def _callback(self, name):
        method = getattr(self, name)

        def serve(*args):
            with self._lock:
                self.calls.append(name)
                if status := self._failures.pop(name, None):
                    return _code(status)
                try:
                    require(self.is_started or name == "cuInit", "NOT_INITIALIZED")
                    require(self.thread.contexts or not method.entry.context, "INVALID_CONTEXT")
                    is_forbidden = method.entry.unsafe and self._captures() and self.thread.mode != _RELAXED
                    require(not is_forbidden, "STREAM_CAPTURE_UNSUPPORTED")
                    status = method(*args)
                    return _code(status) if status else 0
                except Exception as error:
                    self.refusals.append(f"{name}: {error if isinstance(error, Refused) else traceback.format_exc()}")
                    return _code(getattr(error, "status", "UNKNOWN"))

        return ctypes.CFUNCTYPE(c_int, *method.entry.types)(serve)

    def fail(self, name, status):
        self._failures[name] = status

    def new_stream(self, ordinal=0):
        stream = Stream(ordinal, next(handles))
        self.objects[stream.handle] = stream
        return stream

    @contextmanager
    def capture(self, stream):
        """In the global mode, as torch's is."""
        stream.graph = []
        try:
            yield stream.graph
        finally:
            stream.graph = None

    @contextmanager
    def no_waiting(self):
        before = len(self.calls)
        yield
        waits = {"cuStreamSynchronize", "cuCtxSynchronize", "cuMemFree", "cuMemFreeHost", "cuModuleUnload"}
        assert not waits.intersection(self.calls[before:]), self.calls[before:]

    def _streams(self):
        return [*(each for each in self.objects.values() if isinstance(each, Stream)), *self.default_streams]

    def _captures(self):
        return [stream for stream in self._streams() if stream.graph is not None]

    def _ordinal(self):
        return self.contexts[self.thread.contexts[-1]]

    def _new(self, out, thing):
        out[0] = handle = next(handles)
        self.objects[handle] = thing

    def _object(self, handle):
        require(handle in self.objects, "INVALID_HANDLE")
        return self.objects[handle]

    def stream_of(self, handle, ordinal):
        stream = self.default_streams[ordinal] if handle in (None, 0, 1) else self._object(handle)
        require(stream.ordinal == ordinal, "INVALID_HANDLE", "the stream is another context's")
        return stream

    def _stream(self, handle):
        return self.stream_of(handle, self._ordinal())

    def _drain(self):
        for stream in self._streams()[::-1]:
            if stream.ordinal == self._ordinal():
                stream.finish()

    @entry(c_uint, context=False)
    def cuInit(self, flags):
        self.is_started = bool(self.gpus)
        return None if self.gpus else "NO_DEVICE"

    @entry(c_char_p, _HANDLE, c_int, c_uint64, _INT, context=False)
    def cuGetProcAddress(self, name, out, version, flags, status):
        out[0], status[0] = self._find(name, version), 0

    @entry(_INT, context=False)
    def cuDriverGetVersion(self, out):
        out[0] = self.version

    @entry(_INT, context=False)
    def cuDeviceGetCount(self, out):
        out[0] = len(self.gpus)

    @entry(_INT, c_int, context=False)
    def cuDeviceGet(self, out, ordinal):
        out[0] = range(len(self.gpus))[ordinal]

    @entry(c_void_p, c_int, c_int, context=False)
    def cuDeviceGetName(self, out, size, device):
        ctypes.memmove(out, b"Mock GPU\0", 9)

    @entry(_INT, c_int, c_int, context=False)
    def cuDeviceGetAttribute(self, out, attribute, device):
        major, minor = divmod(self.gpus[device], 10)
        shared_bytes = GPUS[self.gpus[device]] << 10
        out[0] = {_MAJOR: major, _MINOR: minor, _MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: shared_bytes}[attribute]

    @entry(_HANDLE, c_int, context=False)
    def cuDevicePrimaryCtxRetain(self, out, device):
        out[0] = list(self.contexts)[device]

    @entry(c_void_p, context=False)
    def cuCtxPushCurrent(self, context):
        require(context in self.contexts, "INVALID_CONTEXT")
        self.thread.contexts.append(context)

    @entry(_HANDLE)
    def cuCtxPopCurrent(self, out):
        out[0] = self.thread.contexts.pop()

    @entry(_HANDLE, context=False)
    def cuCtxGetCurrent(self, out):
        out[0] = self.thread.contexts[-1] if self.thread.contexts else None

    @entry(_INT)
    def cuCtxGetDevice(self, out):
        out[0] = self._ordinal()

    @entry()
    def cuCtxSynchronize(self):
        require(not self._captures(), "STREAM_CAPTURE_UNSUPPORTED")
        self._drain()

    @entry(_INT, context=False)
    def cuThreadExchangeStreamCaptureMode(self, mode):
        mode[0], self.thread.mode = self.thread.mode, mode[0]

    @entry(_HANDLE, c_uint)
    def cuStreamCreate(self, out, flags):
        require(flags == _STREAM_NON_BLOCKING, "NOT_SUPPORTED", "waiting for the default stream is not modelled")
        out[0] = self.new_stream(self._ordinal()).handle

    @entry(c_void_p, _INT)
    def cuStreamIsCapturing(self, stream, out):
        out[0] = self._stream(stream).graph is not None

    @entry(c_void_p, unsafe=True)
    def cuStreamSynchronize(self, stream):
        require(self._stream(stream).graph is None, "STREAM_CAPTURE_UNSUPPORTED")
        self._stream(stream).finish()

    @entry(_HANDLE, c_uint)
    def cuEventCreate(self, out, flags):
        self._new(out, SimpleNamespace(stream=self._stream(0), count=0))

    @entry(c_void_p, c_void_p)
    def cuEventRecord(self, event, stream):
        require(self._stream(stream).graph is None, "STREAM_CAPTURE_UNJOINED")
        vars(self._object(event)).update(stream=self._stream(stream), count=self._stream(stream).queued)

    @entry(c_void_p, c_void_p, c_uint)
    def cuStreamWaitEvent(self, stream, event, flags):
        require(self._stream(stream).graph is None, "STREAM_CAPTURE_ISOLATION")
        self._stream(stream).wait_for(self._object(event).stream, self._object(event).count)

    @entry(c_void_p, unsafe=True)
    def cuEventQuery(self, event):
        return None if self._object(event).stream.has_done(self._object(event).count) else "NOT_READY"

    @entry(c_void_p)
    def cuEventDestroy(self, event):
        del self.objects[event]

    @entry(_ADDRESS, c_size_t, unsafe=True)
    def cuMemAlloc(self, out, size):
        require(size, "INVALID_VALUE")
        out[0] = self.memory.fill(self.memory.reserve(size, self._ordinal(), "cuMemAlloc")).address

    @entry(c_uint64, unsafe=True)
    def cuMemFree(self, address):
        self._drain()
        self._free(address, "cuMemAlloc")

    def _free(self, address, kind):
        block = self.memory.block_at(address)
        require((block.address, block.kind) == (address, kind) and block.data is not None, "INVALID_VALUE")
        block.data = None

    @entry(_HANDLE, c_size_t, c_uint, unsafe=True)
    def cuMemHostAlloc(self, out, size, flags):
        require(size and flags & _MEMHOSTALLOC_DEVICEMAP, "INVALID_VALUE")
        block = self.memory.fill(self.memory.reserve(size, self._ordinal(), "cuMemHostAlloc"))
        out[0] = block.data.ctypes.data
        self.objects[out[0]] = block

    @entry(_ADDRESS, c_void_p, c_uint)
    def cuMemHostGetDevicePointer(self, out, pointer, flags):
        out[0] = self._object(pointer).address

    @entry(c_void_p, unsafe=True)
    def cuMemFreeHost(self, pointer):
        self._free(self.objects.pop(pointer).address, "cuMemHostAlloc")

    @entry(_HANDLE, _INT, unsafe=True)
    def cuMemPoolCreate(self, out, properties):
        require(properties[:3] == [1, 0, 1], "INVALID_VALUE", "it is pinned, shared with no process, and on a device")
        self._new(out, SimpleNamespace(ordinal=properties[3], threshold=0))

    @entry(c_void_p, c_int, _ADDRESS)
    def cuMemPoolSetAttribute(self, pool, attribute, value):
        require(attribute == _POOL_RELEASE_THRESHOLD, "INVALID_VALUE")
        self._object(pool).threshold = value[0]

    @entry(c_void_p, c_size_t, unsafe=True)
    def cuMemPoolTrimTo(self, pool, size):
        self._object(pool)

    @entry(_ADDRESS, c_size_t, c_void_p, c_void_p)
    def cuMemAllocFromPoolAsync(self, out, size, pool, stream):
        block = self.memory.reserve(size, self._object(pool).ordinal, "pool")
        self._stream(stream).queue(lambda: self.memory.fill(block))
        out[0] = block.address

    @entry(c_uint64, c_void_p)
    def cuMemFreeAsync(self, address, stream):
        self._stream(stream).queue(lambda: self._free(address, "pool"))

    @entry(_INT, c_int, c_uint64, context=False)
    def cuPointerGetAttribute(self, out, attribute, address):
        if attribute != _POINTER_DEVICE_ORDINAL or address < FIRST_ADDRESS:
            return "INVALID_VALUE"
        out[0] = self.memory.block_at(address).ordinal
        return None

    @entry(c_uint64, c_uint64, c_size_t, c_void_p)
    def cuMemcpyAsync(self, target, source, size, stream):
        self._stream(stream).queue(lambda: np.copyto(self.memory.view(target, size), self.memory.view(source, size)))

    @entry(c_uint64, c_void_p, c_size_t, c_void_p)
    def cuMemcpyHtoDAsync(self, target, source, size, stream):
        require(self._stream(stream).graph is None, "STREAM_CAPTURE_UNSUPPORTED", "pageable memory")
        self._stream(stream).queue(lambda: ctypes.memmove(self.memory.view(target, size).ctypes.data, source, size))

    @entry(c_void_p, c_uint64, c_size_t, c_void_p)
    def cuMemcpyDtoHAsync(self, target, source, size, stream):
        require(self._stream(stream).graph is None, "STREAM_CAPTURE_UNSUPPORTED", "pageable memory")
        self._stream(stream).queue(lambda: ctypes.memmove(target, self.memory.view(source, size).ctypes.data, size))

    def _memset(self, width, address, value, count, stream):
        require(address % width == 0, "INVALID_VALUE")
        self._stream(stream).queue(lambda: self.memory.view(address, count, f"u{width}").fill(value))

    @entry(c_uint64, c_ubyte, c_size_t, c_void_p)
    def cuMemsetD8Async(self, *args):
        self._memset(1, *args)

    @entry(c_uint64, c_ushort, c_size_t, c_void_p)
    def cuMemsetD16Async(self, *args):
        self._memset(2, *args)

    @entry(c_uint64, c_uint, c_size_t, c_void_p)
    def cuMemsetD32Async(self, *args):
        self._memset(4, *args)

    @entry(_HANDLE, c_void_p, unsafe=True)
    def cuModuleLoadData(self, out, image):
        is_cubin, own = ctypes.string_at(image, 4) == b"\x7fELF", self.gpus[self._ordinal()]
        known = (ptx for cubin, ptx in self.cubins.items() if _starts_with(image, cubin))
        ptx = next(known) if is_cubin else ctypes.string_at(image).decode()
        number, suffix = re.search(r"\.target sm_(\d+)(a?)", ptx).groups()
        built_for = int(number)
        require(own == built_for if suffix else own >= built_for, "NO_BINARY_FOR_GPU")
        require(not is_cubin or own // 10 == built_for // 10, "NO_BINARY_FOR_GPU", "a cubin is for one major version")
        self.modules.append(SimpleNamespace(ptx=ptx, is_cubin=is_cubin, ordinal=self._ordinal(), is_loaded=True))
        self._new(out, self.modules[-1])

    @entry(c_void_p, unsafe=True)
    def cuModuleUnload(self, module):
        require(not self._captures(), "STREAM_CAPTURE_UNSUPPORTED", "no mode is documented to allow this")
        self.objects.pop(module).is_loaded = False

    @entry(_HANDLE, c_void_p, c_char_p, unsafe=True)
    def cuModuleGetFunction(self, out, module, name):
        self._new(out, Kernel(self._object(module), name.decode()))

    @entry(c_void_p, c_int, c_int)
    def cuFuncSetAttribute(self, function, attribute, value):
        require(attribute == _FUNC_MAX_DYNAMIC_SHARED_SIZE_BYTES, "INVALID_VALUE")
        require(value <= GPUS[self.gpus[self._ordinal()]] << 10, "INVALID_VALUE")
        self._object(function).most_shared_bytes = value

    @entry(c_void_p, c_int, c_uint32, c_void_p, _ADDRESS, _ADDRESS, *[POINTER(c_uint32)] * 2, *[c_int] * 4)
    def cuTensorMapEncodeTiled(self, out, *args):
        require(self.gpus[self._ordinal()] >= 90, "NOT_SUPPORTED")
        require(out % 64 == 0, "INVALID_VALUE", "the map is misaligned")
        self.maps.append(describe_tensor_map(*args))
        ctypes.memmove(out, TENSOR_MAP.pack(FIRST_ADDRESS, len(self.maps) - 1), TENSOR_MAP.size)

    @entry(c_void_p, *[c_uint] * 7, c_void_p, _HANDLE, c_void_p)
    def cuLaunchKernel(self, function, *args):
        kernel, grid, block = self._object(function), args[:3], args[3:6]
        shared_bytes, stream, table, extra = args[6:]
        require(kernel.module.ordinal == self._ordinal(), "INVALID_HANDLE", "the kernel is another context's")
        require(min(grid + block) > 0 and grid[0] < 2**31 and not extra, "INVALID_VALUE", "the grid or the block")
        require(shared_bytes <= kernel.most_shared_bytes, "INVALID_VALUE", "too much shared memory")
        parameters = [ctypes.string_at(table[number], size) for number, size in enumerate(kernel.sizes)]
        shape = {"grid": grid, "block": block, "shared_bytes": shared_bytes}
        words = {int.from_bytes(each, "little") for each in parameters}
        self.launches.append(SimpleNamespace(name=kernel.name, stream=self._stream(stream), words=words))
        self._stream(stream).queue(lambda: kernel.run(self.memory, self.maps, parameters, **shape))


def _starts_with(address, data):
    """It compares a little at a time, so that it reads hardly beyond a shorter image."""
    parts = range(0, len(data), 16)
    return all(ctypes.string_at(address + at, len(data[at : at + 16])) == data[at : at + 16] for at in parts)
