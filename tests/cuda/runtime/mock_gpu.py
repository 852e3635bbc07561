"""A strict model of GPUs' memory, streams and graphs, behind the mock driver.

Work is put off until something waits for it, and device addresses are not the host's, so a missing wait gives a wrong
answer and a stray read crashes. Whatever breaks a rule raises Refused.
"""

import bisect
import itertools
import re
import struct
from collections import deque
from types import SimpleNamespace

import numpy as np

from tilefoundry_cuda import emulator

FIRST_ADDRESS = 0x6100_0000_0000_0000  # no process has memory here
TENSOR_MAP = struct.Struct("<QQ112x")  # a mark, and the number of the description
handles = itertools.count(0x1000, 0x10)


class Refused(Exception):
    def __init__(self, status, why=""):
        super().__init__(f"{status}: {why}")
        self.status = status


def require(condition, status, why=""):
    if not condition:
        raise Refused(status, why)


class Memory:
    def __init__(self):
        self.blocks = []  # in the order of their addresses
        self._next = FIRST_ADDRESS

    def reserve(self, size, ordinal, kind):
        """Addresses with nothing behind them yet. No address is given twice."""
        block = SimpleNamespace(address=self._next, size=size, ordinal=ordinal, kind=kind, data=None)
        self._next += (size // 256 + 2) * 256
        self.blocks.append(block)
        return block

    def fill(self, block):
        raw = np.full(block.size + 256, 0xFF, np.uint8)
        block.data = raw[-raw.ctypes.data % 256 :][: block.size]
        return block

    def block_at(self, address):
        index = bisect.bisect_right(self.blocks, address, key=lambda block: block.address) - 1
        require(index >= 0 and address <= self.blocks[index].address + self.blocks[index].size, "INVALID_VALUE")
        return self.blocks[index]

    def view(self, address, shape, dtype=np.uint8, strides=None, ordinal=None):
        block = self.block_at(address)
        require(block.data is not None, "ILLEGAL_ADDRESS", f"memory from {block.kind} is not allocated now")
        require(ordinal in (None, block.ordinal), "ILLEGAL_ADDRESS", "it is another GPU's memory")
        try:
            return np.ndarray(shape, dtype, block.data, address - block.address, strides)
        except (TypeError, ValueError):
            raise Refused("ILLEGAL_ADDRESS", "beyond the allocation") from None

    def pointer(self, address, ordinal):
        """An array that starts at the address, and covers the whole allocation."""
        block = self.block_at(address)
        before, after = address - block.address, block.address + block.size - address
        return self.view(address, (before + 1, after), strides=(-1, 1), ordinal=ordinal)

    def live(self, kind):
        return [block for block in self.blocks if block.kind == kind and block.data is not None]


class Stream:
    """No stream waits for another unless it is told to. `graph` has what has been captured, during a capture."""

    def __init__(self, ordinal, handle):
        self.ordinal, self.handle = ordinal, handle
        self.pending, self.queued, self.graph = deque(), 0, None

    def queue(self, work):
        if self.graph is not None:
            self.graph.append(work)
        else:
            self.pending.append(work)
            self.queued += 1

    def has_done(self, count):
        return self.queued - len(self.pending) >= count

    def finish(self, count=None):
        while not self.has_done(self.queued if count is None else count):
            self.pending.popleft()()

    def wait_for(self, other, count=None):
        count = other.queued if count is None else count
        self.queue(lambda: other.finish(count))

    def replay(self, graph):
        for work in graph:
            self.queue(work)


class Kernel:
    def __init__(self, module, name):
        found = re.search(rf"\.entry {name}\s*\(([^)]*)\)", module.ptx)
        require(found, "NOT_FOUND", name)
        self.module, self.name, self.most_shared_bytes = module, name, 48 * 1024
        self.sizes = [128 if "[128]" in each else 8 for each in found[1].split(",")]

    def run(self, memory, maps, parameters, **shape):
        require(self.module.is_loaded, "ILLEGAL_ADDRESS", "the kernel's module has been unloaded")
        args = [self._argument(memory, maps, data) for data in parameters]
        try:
            emulator.launch(self.module.ptx, self.name, args=args, count=False, **shape)
        except emulator.EmulationError as error:
            raise Refused("LAUNCH_FAILED", str(error)) from None

    def _argument(self, memory, maps, data):
        if len(data) == TENSOR_MAP.size:
            mark, number = TENSOR_MAP.unpack(data)
            require(mark == FIRST_ADDRESS, "ILLEGAL_ADDRESS", "the driver did not encode this tensor map")
            spec = maps[number]
            array = memory.view(spec.address, spec.shape, f"u{spec.itemsize}", spec.strides, self.module.ordinal)
            return emulator.TensorMap(array, spec.box, spec.swizzle)
        (value,) = struct.unpack("<q", data)
        return memory.pointer(value, self.module.ordinal) if value >= FIRST_ADDRESS else np.int64(value)


def describe_tensor_map(kind, rank, address, shape, strides, box, steps, interleave, swizzle, promotion, fill):
    """The rules of cuTensorMapEncodeTiled. The result is in NumPy's order of axes."""
    itemsize = {0: 1, 1: 2, 2: 4, 4: 8}.get(kind)
    require(itemsize and 1 <= rank <= 5 and address and address % 16 == 0, "INVALID_VALUE", "type, rank or address")
    require(shape and strides and box and steps, "INVALID_VALUE", "a null array")
    shape, strides, box, width = shape[:rank], strides[: rank - 1], box[:rank], (0, 32, 64, 128)[swizzle]
    require(all(1 <= size <= 2**32 for size in shape), "INVALID_VALUE", f"the shape {shape}")
    require(all(0 < stride < 2**40 and stride % 16 == 0 for stride in strides), "INVALID_VALUE", f"strides {strides}")
    require(all(1 <= size <= 256 for size in box) and box[0] * itemsize % 16 == 0, "INVALID_VALUE", f"the box {box}")
    require(not width or box[0] * itemsize <= width, "INVALID_VALUE", "the box is wider than the swizzle")
    require((steps[:rank], interleave, fill) == ([1] * rank, 0, 0) and promotion <= 3, "INVALID_VALUE")
    layout = {"shape": shape[::-1], "strides": [*strides[::-1], itemsize], "box": box[::-1]}
    return SimpleNamespace(address=address, itemsize=itemsize, swizzle=width, **layout)
