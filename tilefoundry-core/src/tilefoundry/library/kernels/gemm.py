"""Matrix products."""

from __future__ import annotations

from tilefoundry.dsl import tf
from tilefoundry.ir.types import DType
from tilefoundry.library.interfaces import gemm as api
from tilefoundry.library.kernels import _groups
from tilefoundry.library.kernels._arithmetic import Value, affine, dot, positions, to, total, turned, wide
from tilefoundry.library.kernels._views import free_or_one, rows, stretched, vector, whole
from tilefoundry.library.kernels.launch import Free, Launch, Operand, ProgramKernel, viewed
from tilefoundry.library.shapes import multiplied, product
from tilefoundry.library.tensors import Spec
from tilefoundry.target import Target

_FEW_ROWS = 8  # with more, converting the weights once costs less than reading them for each row


def _matmul(input: Value, other: Value) -> Value:
    return input @ other


def _addmm(input: Value, mat1: Value, mat2: Value, *, beta: float, alpha: float) -> Value:
    scaled = dot(mat1, mat2) * alpha
    return to(scaled + wide(input) * beta if beta else scaled, input.dtype)


def _linear(input: Value, weight: Value, scales: Value, bias: Value) -> Value:
    return to(affine(dot(input, turned(to(weight, input.dtype))), scales, bias), input.dtype)


def _few_rows(input: Value, weight: Value, scales: Value, bias: Value) -> Value:
    # Adding zero keeps this a sum along rows. As a matrix product, it would pack the weights to use each just once.
    sums = total(wide(input)[:, None] * to(weight, input.dtype.compute) + 0.0, keepdim=False)
    return to(affine(sums, scales, bias), input.dtype)


def _scaled(input: Value, mat2: Value, scale_a: Value, scale_b: Value, bias: Value, *, dtype: DType) -> Value:
    # bf16 holds every fp8 number exactly, and every backend multiplies it.
    return to(affine(dot(tf.cast(input, DType.bf16), tf.cast(mat2, DType.bf16)) * scale_a, scale_b, bias), dtype)


def _grouped(input: Value, mat2: Value, offs: Value, *, in_tiles: bool) -> Value:
    ends, count = to(offs, DType.i32), input.shape[0]
    if in_tiles:
        tiles = _groups.tiles(ends, count)
        output = _groups.untiled(tf.gather(input, tiles.rows) @ tf.gather(mat2, tiles.groups), tiles.places)
    else:
        output = (input[:, None] @ tf.gather(mat2, _groups.group_of(positions(count), ends)))[:, 0]
    return tf.where(positions(count)[:, None] < ends[-1], output, 0)


def _beside_rows(spec: Spec) -> Operand | None:
    """An operand that broadcasts to the product."""
    count, columns = (1, 1, *spec.shape)[-2:]
    return viewed(spec, free_or_one("rows", count), columns)


class MatmulKernel(ProgramKernel, api.MatmulInterface):
    def launch(self, call: api.MatmulCall) -> Launch:
        a, b = call.input.shape, call.other.shape
        if len(b) <= 2:
            operands = [rows(call.input), viewed(call.other, b[0], product(b[1:]))]
        else:
            left, right = stretched(a[:-2], b[:-2])
            count, depth = Free("rows", product(a[-2:-1])), Free("depth", a[-1])
            operands = [
                viewed(call.input, *left, count, depth),
                viewed(call.other, *right, depth, Free("columns", b[-1])),
            ]
        return Launch(_matmul, operands, [multiplied(a, b)])


class AddmmKernel(ProgramKernel, api.AddmmInterface):
    def launch(self, call: api.AddmmCall) -> Launch:
        operands = [_beside_rows(call.input), rows(call.mat1), whole(call.mat2)]
        shape = multiplied(call.mat1.shape, call.mat2.shape)
        return Launch(_addmm, operands, [shape], beta=call.beta, alpha=call.alpha)


class LinearKernel(ProgramKernel, api.LinearInterface):
    program = staticmethod(_linear)

    def launch(self, call: api.LinearCall) -> Launch:
        operands = [rows(call.input), whole(call.weight), vector(call.scales), vector(call.bias)]
        return Launch(self.program, operands, [(*call.input.shape[:-1], call.weight.shape[0])])


class FewRowsLinearKernel(LinearKernel):
    """Converts each integer weight as it reads it."""

    program = staticmethod(_few_rows)

    @classmethod
    def refusal(cls, call: api.LinearCall, target: Target) -> str | None:
        return f"input has more than {_FEW_ROWS} rows" if product(call.input.shape[:-1]) > _FEW_ROWS else None


class ScaledGemmKernel(ProgramKernel, api.ScaledGemmInterface):
    def launch(self, call: api.ScaledGemmCall) -> Launch:
        operands = [
            rows(call.input),
            whole(call.mat2),
            *map(_beside_rows, (call.scale_a, call.scale_b)),
            whole(call.bias),
        ]
        return Launch(_scaled, operands, [multiplied(call.input.shape, call.mat2.shape)], dtype=call.out_dtype)


class RowwiseGroupedGemmKernel(ProgramKernel, api.GroupedGemmInterface):
    """Each row is multiplied alone."""

    in_tiles = False

    def launch(self, call: api.GroupedGemmCall) -> Launch:
        operands = [rows(call.input), whole(call.mat2), whole(call.offs)]
        shape = call.input.shape[0], call.mat2.shape[2]
        return Launch(_grouped, operands, [shape], in_tiles=self.in_tiles)


class TiledGroupedGemmKernel(RowwiseGroupedGemmKernel):
    """Each group is padded to whole tiles, which makes the product a batched one."""

    in_tiles = True

    @classmethod
    def refusal(cls, call: api.GroupedGemmCall, target: Target) -> str | None:
        return _groups.too_few_for_tiles(call.input.shape[0], call.mat2.shape[0])
