"""Tensors. Each is a view of a storage, and making one never moves data."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, NoReturn

from tilefoundry.utils.errors import suggest
from tilefoundry_trn.simulator import indexing
from tilefoundry_trn.simulator.dtypes import DType, as_dtype
from tilefoundry_trn.simulator.enums import MemoryRegion
from tilefoundry_trn.simulator.errors import MissingName, SimulatorError
from tilefoundry_trn.simulator.layout import Layout, Shape, are_contiguous, layout_of, merged, restrided
from tilefoundry_trn.simulator.memory import Region, Storage
from tilefoundry_trn.simulator.values import VirtualRegister, integer, integers, is_integer, pattern_of

MAX_VIEW_RANK = 5


class Indirection(NamedTuple):
    """An offset of `index * stride` elements, which an instruction works out when it runs.

    A vector has an index for each position on axis 0, in place of that axis's own stride.
    """

    source: NkiTensor | VirtualRegister
    stride: int
    limit: int | None
    is_vector: bool


class NkiTensor:
    __slots__ = ("dtype", "indirection", "layout", "offset", "on_chip", "shape", "storage")

    def __init__(
        self, storage: Storage, dtype: DType, layout: Layout, offset: int = 0, indirection: Indirection | None = None
    ) -> None:
        self.storage = storage
        self.dtype = dtype
        self.layout = layout
        self.shape = layout.shape
        self.offset = offset
        self.indirection = indirection
        self.on_chip = storage.allocation.on_chip

    def __repr__(self) -> str:
        return f"a {self.dtype} tensor of shape {self.shape} in {self.buffer.name}"

    @property
    def buffer(self) -> MemoryRegion:
        return self.storage.allocation.buffer

    @property
    def name(self) -> str:
        return self.storage.allocation.name

    @property
    def strides(self) -> Shape:
        return self.layout.strides

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self.layout.size

    @property
    def region(self) -> Region:
        return Region(self.storage.allocation, self.dtype, self.layout, self.offset)

    def is_contiguous(self) -> bool:
        if self.on_chip:
            return self.layout.free_contiguous
        return are_contiguous(merged(zip(self.strides, self.shape, strict=True)))

    def is_indirect(self) -> bool:
        return self.indirection is not None

    def get_pattern(self) -> list[list[int]]:
        return [[stride, count] for stride, count in zip(self.strides, self.shape, strict=True)]

    def __getitem__(self, key: Any) -> NkiTensor:
        shape, strides, offset = indexing.indexed(self.layout, key, self.on_chip)
        if self._is_gathered and (len(shape) != self.ndim or shape[0] != self.shape[0]):
            raise SimulatorError("the axis that has a vector_offset cannot be indexed", fix="slice the indices")
        return self._with(shape, strides, self.offset + offset)

    def __setitem__(self, key: Any, value: Any) -> None:
        from tilefoundry_trn.simulator.language.creation import assign

        assign(self[key], value)

    def slice(self, dim: int, start: int, end: int, step: int = 1) -> NkiTensor:
        dim = self._axis(dim)
        if not 0 <= integer(start, "start") < integer(end, "end") <= self.shape[dim]:
            raise SimulatorError(
                f"the slice {start}:{end} does not fit axis {dim} of {self!r}", fix="keep 0 <= start < end <= size"
            )
        return self[(*[slice(None)] * dim, slice(start, end, step))]

    def select(self, dim: int, index: Any) -> NkiTensor:
        dim = self._axis(dim)
        if is_integer(index):
            return self[(*[slice(None)] * dim, index)]
        self._keep_first_axis(dim != 0, "select at run time on")
        indirection = self._indirection(index, self.strides[dim], self.shape[dim], is_vector=False)
        first = self.select(dim, 0)
        return NkiTensor(self.storage, self.dtype, first.layout, first.offset, indirection)

    def vector_select(self, dim: int, vector_offset: NkiTensor) -> NkiTensor:
        rows = vector_offset.shape[0] if isinstance(vector_offset, NkiTensor) else 1
        pattern = [[self.strides[0], rows], *self.get_pattern()[1:]]
        return self.ap(pattern, vector_offset=vector_offset, indirect_dim=dim)

    def permute(self, dims: Shape) -> NkiTensor:
        dims = integers(dims, "dims")
        if sorted(dims) != list(range(self.ndim)):
            raise SimulatorError(f"{dims} is not a permutation of the axes of {self!r}", fix="name each axis once")
        self._keep_first_axis(dims[0] == 0, "move")
        return self._with(tuple(self.shape[dim] for dim in dims), tuple(self.strides[dim] for dim in dims))

    def broadcast(self, dim: int, size: int) -> NkiTensor:
        dim = self._axis(dim)
        self._keep_first_axis(dim != 0, "broadcast")
        if self.shape[dim] != 1 or integer(size, "size") < 1:
            raise SimulatorError(
                f"axis {dim} of {self!r} cannot be broadcast to {size}", fix="broadcast an axis of size 1"
            )
        return self._replace(dim, dim + 1, (int(size),), (0,))

    def expand_dim(self, dim: int) -> NkiTensor:
        dim = self._axis(dim, self.ndim + 1)
        self._keep_first_axis(dim != 0, "insert an axis before")
        return self._replace(dim, dim, (1,), (self.strides[dim] * self.shape[dim] if dim < self.ndim else 1,))

    def squeeze_dim(self, dim: int) -> NkiTensor:
        dim = self._axis(dim)
        self._keep_first_axis(dim != 0, "remove")
        if self.shape[dim] != 1:
            raise SimulatorError(f"axis {dim} of {self!r} cannot be removed", fix="squeeze an axis of size 1")
        return self._replace(dim, dim + 1, (), ())

    def reshape(self, shape: Shape) -> NkiTensor:
        shape = indexing.filled_in(integers(shape, "shape"), self.size)
        if not self.on_chip and not self._is_gathered:
            return self._reshape_axes(0, self.ndim, shape)
        self._keep_first_axis(shape[:1] == self.shape[:1], "reshape")
        return self._reshape_axes(1, self.ndim, shape[1:])

    def reshape_dim(self, dim: int, shape: Shape) -> NkiTensor:
        dim = self._axis(dim)
        shape = indexing.filled_in(integers(shape, "shape"), self.shape[dim])
        if len(shape) == 1:
            return self
        self._keep_first_axis(dim != 0, "split")
        return self._reshape_axes(dim, dim + 1, shape)

    def flatten_dims(self, start_dim: int, end_dim: int) -> NkiTensor:
        start, stop = self._axis(start_dim), self._axis(end_dim) + 1
        if start >= stop:
            raise SimulatorError(f"start_dim {start_dim} is after end_dim {end_dim}", fix="swap them")
        self._keep_first_axis(start != 0, "flatten")
        return self._reshape_axes(start, stop, (math.prod(self.shape[start:stop]),))

    def rearrange(self, src_pattern: Any, dst_pattern: Any, fixed_sizes: dict[str, int] | None = None) -> NkiTensor:
        split, order, joined = indexing.rearrangement(self.shape, src_pattern, dst_pattern, fixed_sizes or {})
        # What lies between may have more axes than a view can.
        strides = restrided(self.shape, self.strides, split)
        assert strides is not None
        self._keep_first_axis(order[0] == 0 and split[0] == self.shape[0], "rearrange")
        layout = layout_of(tuple(split[axis] for axis in order), tuple(strides[axis] for axis in order))
        if self.on_chip:
            layout = layout_of(layout.shape, (self.strides[0], *layout.strides[1:]))
        return NkiTensor(self.storage, self.dtype, layout, self.offset, self.indirection).reshape(joined)

    def view(self, dtype: Any) -> NkiTensor:
        new = as_dtype(dtype)
        if self.indirection:
            raise SimulatorError("an indirect view cannot change its dtype", fix="call view before indexing")
        if new.itemsize == self.dtype.itemsize:
            return NkiTensor(self.storage, new, self.layout, self.offset)
        if not self.shape or (self.strides[-1] != 1 and self.shape[-1] > 1):
            raise SimulatorError(f"the last axis of {self!r} is not contiguous", fix="copy it before taking the view")
        *strides, last, offset = (self._rescaled(n, new) for n in (*self.strides[:-1], self.shape[-1], self.offset))
        return NkiTensor(self.storage, new, layout_of((*self.shape[:-1], last), (*strides, 1)), offset)

    reinterpret_cast = view

    def ap(
        self,
        pattern: Any,
        offset: int | None = None,
        scalar_offset: Any = None,
        vector_offset: Any = None,
        indirect_dim: int = 0,
        dtype: Any = None,
    ) -> NkiTensor:
        """`pattern` walks the storage, not the view. `offset` is added to the view's own."""
        new = self.dtype if dtype is None else as_dtype(dtype)
        strides, shape = pattern_of(pattern)
        start = self._rescaled(self.offset, new) + (0 if offset is None else integer(offset, "offset"))
        indirection = self.indirection
        if scalar_offset is not None or vector_offset is not None:
            is_vector, dim = vector_offset is not None, self._axis(indirect_dim)
            if is_vector and (scalar_offset is not None or self.on_chip or dim != 0):
                raise SimulatorError(
                    "a vector_offset needs a tensor in HBM, indirect_dim=0 and no scalar_offset",
                    fix="gather or scatter whole rows of an HBM tensor",
                )
            self._keep_first_axis(dim != 0, "offset at run time")
            # On an inner axis, kernels step past the axis's end to reach any element, so only the storage bounds it.
            limit = self.shape[0] if dim == 0 else None
            source = vector_offset if is_vector else scalar_offset
            indirection = self._indirection(source, self._rescaled(self.strides[dim], new), limit, is_vector)
        self._check_rank(shape)
        view = NkiTensor(self.storage, new, layout_of(shape, strides), start, indirection)
        if self.on_chip and strides[0] != (row := self._rescaled(self.storage.allocation.row_bytes, new, 1)):
            raise SimulatorError(
                f"on chip, a pattern's first stride must be the {row} elements of a partition, not {strides[0]}",
                fix=f"start the pattern with [{row}, partitions]",
            )
        if indirection is None and not view.fits(start):
            raise SimulatorError(
                f"the pattern {pattern} at offset {start} reaches outside {self.storage.allocation}",
                fix="on chip, stay inside each partition; in HBM, inside the tensor",
            )
        return view

    def fits(self, offset: int) -> bool:
        """Whether the view would be inside its storage if it started at `offset`."""
        layout, allocation, size = self.layout, self.storage.allocation, self.dtype.itemsize
        if offset + layout.low < 0 or (offset + layout.high) * size > allocation.nbytes:
            return False
        row = allocation.row_bytes // size
        return not self.on_chip or -layout.free_low <= offset % row <= row - layout.free_high

    def _no_operators(self, *_: object) -> NoReturn:
        raise SimulatorError("tensors have no Python operators", fix="use nisa.tensor_tensor or nisa.tensor_scalar")

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _no_operators
    __neg__ = __matmul__ = __pow__ = __lt__ = __le__ = __gt__ = __ge__ = __iter__ = _no_operators
    __floordiv__ = __mod__ = __and__ = __or__ = __xor__ = __invert__ = __lshift__ = __rshift__ = _no_operators

    def __getattr__(self, name: str) -> NoReturn:
        if name == "indirect":
            raise MissingName("a tensor's indirect() needs NeuronCore v4", fix="gather with dma_copy or nc_n_gather")
        public = [each for each in dir(NkiTensor) if not each.startswith("_")]
        raise MissingName(f"the simulator's tensors have no {name!r}", fix=suggest(name, public))

    @property
    def _is_gathered(self) -> bool:
        return self.indirection is not None and self.indirection.is_vector

    def _with(self, shape: Shape, strides: Shape, offset: int | None = None) -> NkiTensor:
        self._check_rank(shape)
        start = self.offset if offset is None else offset
        return NkiTensor(self.storage, self.dtype, layout_of(shape, strides), start, self.indirection)

    def _replace(self, start: int, stop: int, shape: Shape, strides: Shape) -> NkiTensor:
        return self._with(
            self.shape[:start] + shape + self.shape[stop:], self.strides[:start] + strides + self.strides[stop:]
        )

    def _reshape_axes(self, start: int, stop: int, shape: Shape) -> NkiTensor:
        strides = restrided(self.shape[start:stop], self.strides[start:stop], shape)
        if strides is None:
            raise SimulatorError(
                f"{self!r}, with strides {self.strides}, cannot be reshaped without a copy", fix="copy it first"
            )
        return self._replace(start, stop, shape, strides)

    def _check_rank(self, shape: Shape) -> None:
        if self.on_chip and len(shape) < 2:
            raise SimulatorError(f"a tile has at least 2 axes, and this view has {shape}", fix="keep an axis of size 1")
        # An argument may have more, and indexing it must be able to get there.
        if len(shape) > MAX_VIEW_RANK and len(shape) > self.ndim:
            raise SimulatorError(f"a view has at most {MAX_VIEW_RANK} axes, not {len(shape)}", fix="loop over one")

    def _axis(self, dim: int, rank: int | None = None) -> int:
        rank = self.ndim if rank is None else rank
        if not -rank <= integer(dim, "an axis") < rank:
            raise SimulatorError(f"{self!r} has no axis {dim}", fix="count axes from 0")
        return int(dim) % rank

    def _keep_first_axis(self, is_kept: bool, verb: str) -> None:
        if not is_kept and (self.on_chip or self._is_gathered):
            raise SimulatorError(
                f"a view cannot {verb} the partition axis of {self!r}",
                fix="move data between partitions with a DMA, a transpose or a matmul",
            )

    def _rescaled(self, count: int, dtype: DType, itemsize: int | None = None) -> int:
        """A number of this view's elements, in those of `dtype`."""
        nbytes = count * (itemsize or self.dtype.itemsize)
        if nbytes % dtype.itemsize:
            raise SimulatorError(
                f"{self!r} does not divide into elements of {dtype}", fix=f"use multiples of {dtype.itemsize} bytes"
            )
        return nbytes // dtype.itemsize

    def _indirection(self, source: Any, stride: int, limit: int | None, is_vector: bool) -> Indirection:
        if self.indirection:
            raise SimulatorError("this view is indirect already", fix="combine the indices in a tile first")
        if isinstance(source, VirtualRegister) and not is_vector:
            return Indirection(source, stride, limit, is_vector)
        if (
            not isinstance(source, NkiTensor)
            or source.buffer is not MemoryRegion.sbuf
            or source.dtype not in ("int32", "uint32")
            or (not is_vector and source.size != 1)
        ):
            wanted = "a vector_offset is a" if is_vector else "a scalar_offset is a register, or a (1, 1)"
            raise SimulatorError(
                f"{wanted} tile of int32 or uint32 in SBUF, not {source!r}", fix="copy the indices into such a tile"
            )
        return Indirection(source, stride, limit, is_vector)
