"""Computes terms into tiles, each once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence

from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis
from tilefoundry.utils.graph import postorder
from tilefoundry_trn import tile as instructions
from tilefoundry_trn.engines.core import Space
from tilefoundry_trn.engines.forms import Column, Form, Matcher
from tilefoundry_trn.engines.terms import Constant, Op, Source, Term, cast
from tilefoundry_trn.tile.memories import PSUM


def _can_sum(form: Form, dst: Tile) -> bool:
    """An activation adds up its results before it rounds them, so that sum would miss a cast to a narrower `dst`."""
    return form.instruction is instructions.ACTIVATION and dst.dtype is DType.f32


class Evaluation:
    def __init__(self, space: Space) -> None:
        self.space, self.core = space, space.core
        self._tiles: dict[Term, Tile] = {}

    def tile(self, term: Term) -> Tile:
        self._run(term, None, None)
        return self._tiles[term]

    def in_sbuf(self, term: Term) -> Tile:
        found = self.tile(term)
        if found.buffer.storage == PSUM:
            self._tiles[term] = self.space.temporary(term.dtype, term.axes)
            self.copy(self._tiles[term], found)
        return self._tiles[term]

    def put(self, term: Term, dst: Tile, total: Tile | None = None) -> None:
        """Write a term to a tile, which may be one that it reads. The column `total` gets the sum of the tile."""
        term = term if isinstance(term, Constant) else cast(term, dst.dtype)
        if isinstance(term, Constant):
            self.core.emit(instructions.MEMSET, self._own(dst), term.value if dst.dtype.is_float else int(term.value))
        elif term in self._tiles or term.axes != self.space.varying(dst):
            self.copy(dst, self.tile(term))
        elif self._run(term, dst, total):
            return
        if total is not None:
            self.core.emit(instructions.TENSOR_REDUCE, self._own(total), self._own(dst), op="add")

    def copy(self, dst: Tile, src: Tile) -> None:
        if dst != src:
            self.core.emit(instructions.TENSOR_COPY, self._own(dst), self.space.along(src, self.space.varying(dst)))

    def _own(self, tile: Tile) -> Tile:
        return self.space.along(tile, self.space.varying(tile))

    def _run(self, root: Term, dst: Tile | None, total: Tile | None) -> bool:
        """Compute `root`: into `dst` if there is one. The result is whether `total` was written along the way."""
        pending = postorder([root], lambda term: () if term in self._tiles else term.args)
        readers = Counter(arg for term in pending if term not in self._tiles for arg in term.args)
        matcher = Matcher(
            lambda term: readers[term] <= 1 and term not in self._tiles, self.core.facts.has_constant_bias
        )
        forms: dict[Term, Form] = {}

        def inputs(term: Term) -> Sequence[Term]:
            if term in self._tiles or isinstance(term, Source):
                return ()
            form = forms[term] = matcher.form(term)
            others = term.args[2:] if form.instruction is instructions.COPY_PREDICATED else ()
            return [*form.inputs, *(each for each in others if not isinstance(each, Constant))]

        for term in postorder([root], inputs):
            offered = dst if term is root else None
            if term in self._tiles:
                continue
            if isinstance(term, Source):
                found = term.produce(offered if offered and offered.buffer.storage != PSUM else None)
            elif (form := forms[term]).instruction is instructions.COPY_PREDICATED:
                is_spent = readers[term.args[2]] == 1 and term.args[2] in forms
                found = self._emit(form, self._to_overwrite(term, is_spent), term.axes)
            elif offered and total and _can_sum(form, offered):
                summing = Form(instructions.ACTIVATION_REDUCE, (self._own(total), *form.operands), form.attributes)
                self._emit(summing, offered, term.axes)
                return True
            elif offered and not (form.in_sbuf and offered.buffer.storage == PSUM):
                found = self._emit(form, offered, term.axes)
            else:
                found = self._emit(form, self._room(term, form), term.axes)
            if offered is None:
                self._tiles[term] = found
            else:
                self.copy(offered, found)
        return False

    def _room(self, term: Term, form: Form) -> Tile:
        """The scalar engine can start on an input while the vector engine still reads what it made in the last trip."""
        runs_ahead = form.instruction is instructions.ACTIVATION and isinstance(form.operands[0], Source)
        return (self.space.alternating if runs_ahead else self.space.temporary)(term.dtype, term.axes)

    def _to_overwrite(self, selection: Term, is_spent: bool) -> Tile:
        """A tile that holds the second side of a select. That side's own will do, if nothing else needs it."""
        other = selection.args[2]
        if is_spent and isinstance(other, Op) and other.axes == selection.axes:
            return self._tiles.pop(other)
        room = self.space.temporary(selection.dtype, selection.axes)
        self.put(other, room)
        return room

    def _emit(self, form: Form, dst: Tile, axes: Collection[Axis]) -> Tile:
        if dst.dtype.is_float and self.core.scalar_engine_has_room(self.space.columns(axes)):
            form = form.on_scalar_engine(self.core.facts.has_constant_bias) or form
        operands = []
        may_read_psum = not form.in_sbuf
        for each in form.operands:
            if isinstance(each, Column):
                each = each.term.value if isinstance(each.term, Constant) else self._own(self.in_sbuf(each.term))
            elif isinstance(each, Term):
                found = self.tile(each) if may_read_psum else self.in_sbuf(each)
                may_read_psum &= found.buffer.storage != PSUM  # an instruction has one port on it
                each = self.space.along(found, axes)
            operands.append(each)
        self.core.emit(form.instruction, self.space.along(dst, axes), *operands, **form.attributes)
        return dst
