"""A warp's two products in attention: on mma.sync, or for f32 by plain multiply-adds into the same fragments."""

from __future__ import annotations

from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.tile_stmts import Mma
from tilefoundry.ir.types import DType
from tilefoundry_cuda.facts import WARP
from tilefoundry_cuda.kernels.attention.softmax import QUAD, OnlineSoftmax
from tilefoundry_cuda.kernels.cta import Cta, run_of
from tilefoundry_cuda.kernels.gemm.mma import WarpProduct
from tilefoundry_cuda.kernels.staging import Staged
from tilefoundry_cuda.tile import LOAD, PACK, SHUFFLE
from tilefoundry_cuda.tile.mma import MMA_M, MMA_N

_FRAGMENT = 8  # 16-bit elements, in four registers
_RUN = 4  # f32 elements of one read


def score_on_tensor_cores(cta: Cta, softmax: OnlineSoftmax, query: Staged, key: Staged, depth: int) -> None:
    builder, height = cta.builder, softmax.height
    product = WarpProduct(cta, softmax.scores, height, softmax.keys)
    with builder.loop("step", depth // MMA_M) as step:
        lhs, rhs = (cta.registers("fragment", query.dtype, count * _FRAGMENT) for count in (height // MMA_M, 1))
        with builder.loop("down", height // MMA_M) as down:
            query.load_fragment(lhs, down * _FRAGMENT, 0, cta.warp * height + down * MMA_M, step * MMA_M, is_lhs=True)
        with builder.loop("across", softmax.keys // (2 * MMA_N)) as pair:
            key.load_fragment(rhs, 0, 0, pair * 2 * MMA_N, step * MMA_M, is_lhs=False)
            product.multiply(lhs, 0, _FRAGMENT, rhs, 0, pair)


def gather_on_tensor_cores(cta: Cta, softmax: OnlineSoftmax, value: Staged) -> None:
    """Two tiles of scores side by side are, once rounded, the left fragment of the second product."""
    builder, count = cta.builder, softmax.height * softmax.keys // WARP
    product = WarpProduct(cta, softmax.sums, softmax.height, softmax.width)
    weights, rhs = cta.registers("weights", value.dtype, count), cta.registers("fragment", value.dtype, _FRAGMENT)
    builder.emit(PACK(run_of(weights, 0, count), run_of(softmax.scores, 0, count)))
    with (
        builder.loop("step", softmax.keys // MMA_M) as step,
        builder.loop("across", softmax.width // (2 * MMA_N)) as pair,
    ):
        value.load_fragment(rhs, 0, 0, pair * 2 * MMA_N, step * MMA_M, is_lhs=False)
        product.multiply(weights, step * _FRAGMENT, softmax.keys // 2, rhs, 0, pair)


def score_in_f32(cta: Cta, softmax: OnlineSoftmax, query: Staged, key: Staged, depth: int) -> None:
    """For 16 rows. Both operands run along the depth."""
    builder = cta.builder
    with builder.loop("step", depth // _RUN) as step:
        lhs, rhs = (cta.registers("operand", DType.f32, 2 * _RUN) for _ in range(2))
        with builder.loop("half", 2) as half:
            place = query.offset(0, cta.warp * MMA_M + half * 8 + cta.lane // QUAD, step * _RUN)
            builder.emit(LOAD(run_of(lhs, half * _RUN, _RUN), run_of(query.memory, place, _RUN), swizzle=query.swizzle))
        with builder.loop("across", softmax.keys // MMA_N) as across:
            with builder.loop("element", 2) as which:
                place = key.offset(0, across * MMA_N + cta.lane % QUAD * 2 + which, step * _RUN)
                builder.emit(
                    LOAD(run_of(rhs, which * _RUN, _RUN), run_of(key.memory, place, _RUN), swizzle=key.swizzle)
                )
            sums = Tile(softmax.scores, across * 4, (2, 2), (2, 1))
            builder.emit(Mma(sums, Tile(lhs, 0, (2, _RUN), (_RUN, 1)), Tile(rhs, 0, (_RUN, 2), (1, _RUN)), 0))


def gather_in_f32(cta: Cta, softmax: OnlineSoftmax, value: Staged) -> None:
    """The lanes of a quad take turns to show the others their weights. The values run along the width."""
    builder = cta.builder
    with builder.loop("owner", QUAD) as owner, builder.loop("step", softmax.keys // MMA_N) as step:
        lhs, rhs = (cta.registers("operand", DType.f32, 4) for _ in range(2))
        source = cta.lane // QUAD * QUAD + owner
        builder.emit(SHUFFLE(run_of(lhs, 0, 4), run_of(softmax.scores, step * 4, 4), source, mode="index"))
        with builder.loop("across", softmax.width // MMA_N) as across:
            with builder.loop("element", 2) as which:
                place = value.offset(0, across * MMA_N + cta.lane % QUAD * 2, step * MMA_N + owner * 2 + which)
                builder.emit(LOAD(run_of(rhs, which * 2, 2), run_of(value.memory, place, 2), swizzle=value.swizzle))
            sums, left, right = (
                Tile(*each, (2, 2), (2, 1)) for each in ((softmax.sums, across * 4), (lhs, 0), (rhs, 0))
            )
            builder.emit(Mma(sums, left, right, 0))
