"""Triton kernels. Their PTX comes from another compiler than ours, and is known to be right on real chips."""

import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)
BAND = tl.constexpr(8)  # rows of tiles that neighbouring programs cover, so that they share operands in L2


@triton.jit
def _tile_corner(index, rows, columns, TILE_M: tl.constexpr, TILE_N: tl.constexpr):
    per_band = BAND * tl.cdiv(columns, TILE_N)
    top = index // per_band * BAND
    height = tl.minimum(tl.cdiv(rows, TILE_M) - top, BAND)
    return (top + index % per_band % height) * TILE_M, index % per_band // height * TILE_N


@triton.jit
def matmul_pointers(
    a, b, c, m, n, k, a_row, a_depth, b_depth, b_column, c_row,
    TILE_M: tl.constexpr, TILE_N: tl.constexpr, TILE_K: tl.constexpr,
):  # fmt: skip
    top, left = _tile_corner(tl.program_id(0), m, n, TILE_M, TILE_N)
    rows = top + tl.arange(0, TILE_M)[:, None]
    columns = left + tl.arange(0, TILE_N)[None, :]
    depths = tl.arange(0, TILE_K)
    a += rows * a_row + depths[None, :] * a_depth
    b += depths[:, None] * b_depth + columns * b_column
    total = tl.zeros((TILE_M, TILE_N), tl.int32 if c.dtype.element_ty == tl.int32 else tl.float32)
    for done in range(0, k, TILE_K):
        inside = depths < k - done
        x = tl.load(a, (rows < m) & inside[None, :], 0.0)
        y = tl.load(b, inside[:, None] & (columns < n), 0.0)
        total = tl.dot(x, y, total, out_dtype=total.dtype)
        a += TILE_K * a_depth
        b += TILE_K * b_depth
    tl.store(c + rows * c_row + columns, total.to(c.dtype.element_ty), (rows < m) & (columns < n))


@triton.jit
def matmul_descriptors(
    a, b, c, m, n, k, A_TRANSPOSED: tl.constexpr, B_TRANSPOSED: tl.constexpr,
    TILE_M: tl.constexpr, TILE_N: tl.constexpr, TILE_K: tl.constexpr,
):  # fmt: skip
    top, left = _tile_corner(tl.program_id(0), m, n, TILE_M, TILE_N)
    total = tl.zeros((TILE_M, TILE_N), tl.float32)
    for done in range(0, k, TILE_K):
        x = a.load([done, top]).T if A_TRANSPOSED else a.load([top, done])
        y = b.load([left, done]).T if B_TRANSPOSED else b.load([done, left])
        total = tl.dot(x, y, total)
    c.store([top, left], total.to(c.dtype))


@triton.jit
def softmax_rows(x, y, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places = tl.program_id(0) * width + columns
    row = tl.load(x + places, columns < width, float("-inf")).to(tl.float32)
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(y + places, (weights / tl.sum(weights, 0)).to(y.dtype.element_ty), columns < width)


@triton.jit
def layer_norm_rows(x, gain, bias, y, width, epsilon, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    places = tl.program_id(0) * width + columns
    row = tl.load(x + places, inside, 0.0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row, 0) / width, 0.0)
    normal = centred * tl.rsqrt(tl.sum(centred * centred, 0) / width + epsilon)
    result = normal * tl.load(gain + columns, inside) + tl.load(bias + columns, inside)
    tl.store(y + places, result.to(y.dtype.element_ty), inside)


@triton.jit
def _attend(
    state, queries, k, v, head, rows, start, stop, length, scale,
    EDGE: tl.constexpr, CAUSAL: tl.constexpr, TMA: tl.constexpr, TILE_N: tl.constexpr, SIZE: tl.constexpr,
):  # fmt: skip
    """Folds keys `start` to `stop` into the running softmax. Only tiles at an EDGE need a mask."""
    output, peak, mass = state
    for first in range(start, stop, TILE_N):
        positions = first + tl.arange(0, TILE_N)
        if TMA:
            keys = k.load([head, first, 0]).reshape(TILE_N, SIZE)
            values = v.load([head, first, 0]).reshape(TILE_N, SIZE)
        else:
            places = (head * length + positions[:, None]) * SIZE + tl.arange(0, SIZE)[None, :]
            keys = tl.load(k + places, positions[:, None] < length, 0.0) if EDGE else tl.load(k + places)
            values = tl.load(v + places, positions[:, None] < length, 0.0) if EDGE else tl.load(v + places)
        scores = tl.dot(queries, keys.T)
        if EDGE:
            visible = positions[None, :] <= rows[:, None] if CAUSAL else positions[None, :] < length
            scores = tl.where(visible, scores, float("-inf"))
        raised = tl.maximum(peak, tl.max(scores, 1) * scale)
        weights = tl.exp2(scores * scale - raised[:, None])
        shrink = tl.exp2(peak - raised)
        output = tl.dot(weights.to(values.dtype), values, output * shrink[:, None])
        peak, mass = raised, mass * shrink + tl.sum(weights, 1)
    return output, peak, mass


@triton.jit
def flash_attention(
    q, k, v, o, length, group, scale,
    CAUSAL: tl.constexpr, TMA: tl.constexpr, TILE_M: tl.constexpr, TILE_N: tl.constexpr, SIZE: tl.constexpr,
):  # fmt: skip
    top, head = tl.program_id(0) * TILE_M, tl.program_id(1)
    rows = top + tl.arange(0, TILE_M)
    places = (head * length + rows[:, None]) * SIZE + tl.arange(0, SIZE)[None, :]
    queries = q.load([head, top, 0]).reshape(TILE_M, SIZE) if TMA else tl.load(q + places, rows[:, None] < length, 0.0)
    nothing = tl.zeros((TILE_M,), tl.float32)
    state = tl.zeros((TILE_M, SIZE), tl.float32), nothing - float("inf"), nothing
    edge = top if CAUSAL else length // TILE_N * TILE_N
    end = tl.minimum(top + TILE_M, length) if CAUSAL else length
    scale *= LOG2_E
    state = _attend(state, queries, k, v, head // group, rows, 0, edge, length, scale, False, CAUSAL, TMA, TILE_N, SIZE)
    state = _attend(
        state, queries, k, v, head // group, rows, edge, end, length, scale, True, CAUSAL, TMA, TILE_N, SIZE
    )
    result = (state[0] / state[2][:, None]).to(queries.dtype)
    if TMA:
        o.store([head, top, 0], result.reshape(1, TILE_M, SIZE))
    else:
        tl.store(o + places, result, rows[:, None] < length)
