"""The converters, on the samples that torch tests its own ops with. `--programs N` compiles N for each op."""

import math

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from tilefoundry import CompilerOptions
from tilefoundry.evaluator import evaluate
from tilefoundry.frontends.torch.running import CompiledPart
from tilefoundry.frontends.torch.stages import Stages
from tilefoundry.frontends.torch.tidying import drop_idle_nodes
from tilefoundry.utils.arrays import as_array, to_torch

# Names in torch's `op_db`: a leading dot stands for `nn.functional.`, and what follows a later dot is a variant.
# The gradients of the SMOOTH ones are compared too.
SMOOTH = """
    abs acos acosh add addmm amax amin asin asinh atan atan2 atanh baddbmm bmm cat clamp clamp_min clone
    constant_pad_nd copysign cos cosh cumsum diagonal diagonal_scatter div.no_rounding_mode erf exp exp2 expand expm1
    flip fmax fmin gather hypot index_add index_copy index_select lerp log log10 log1p log2 log_softmax logsumexp
    masked_fill matmul max.reduction_with_dim maximum mean min.reduction_no_dim minimum mm mul native_layer_norm neg
    permute pow reciprocal repeat reshape roll rsqrt rsub scatter_add scatter_reduce.amax scatter_reduce.mean
    select select_scatter sigmoid sin sinh slice_scatter softmax sort split split_with_sizes sqrt squeeze stack std sub
    sum t tan tanh topk transpose tril triu unbind unfold unsqueeze var var_mean where
    .adaptive_avg_pool2d .adaptive_avg_pool3d .avg_pool1d .avg_pool2d .avg_pool3d .conv1d .conv2d .conv3d
    .conv_transpose1d .conv_transpose2d .cross_entropy .elu .embedding .gelu .glu .group_norm .hardshrink .hardswish
    .hardtanh .layer_norm .leaky_relu .linear .max_pool2d .max_pool3d .mish .mse_loss .pad.reflect .pixel_shuffle
    .relu .rms_norm .scaled_dot_product_attention .silu .softplus .unfold
"""
FLOATS = """
    arange argmax argmin as_strided_scatter bucketize cdist ceil eye floor full full_like isfinite isinf isnan
    masked_scatter new_ones prod round scatter signbit take trunc .embedding_bag grid_sampler_2d .interpolate.bilinear
    .interpolate.bicubic .interpolate.nearest .pad.replicate .pdist
"""
ANY = """
    all any div.floor_rounding div.trunc_rounding eq floor_divide fmod ge gt le logical_and logical_not logical_or
    logical_xor lt ne remainder scatter_reduce.prod sign
"""
INTEGERS = "add bitwise_and bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor cumsum mm mul sum"
CASES = [(name, "float32", True) for name in SMOOTH.split()]
CASES += [(name, "float32", False) for name in (FLOATS + ANY).split()]
CASES += [(name, "int32", False) for name in (ANY + INTEGERS).split()]
CASES += [(name, "bool", False) for name in ("add", "mul", "sum", "amax", "gather", "scatter", "eq")]
CASES += [(name, "bfloat16", False) for name in ("add", "addmm", "mean", "softmax", ".layer_norm", ".conv2d", "lt")]
SAMPLES = 3


class Evaluated(CompiledPart):
    """A part that the evaluator runs, which saves compiling it."""

    def _kernel(self, weights):
        return lambda *args: [to_torch(as_array(each, "a result").copy()) for each in evaluate(self._module, *args)]


@pytest.fixture(scope="module")
def infos():
    from torch.testing._internal.common_methods_invocations import op_db

    return {f"{each.name}.{each.variant_test_name}".strip(".").removeprefix("nn.functional"): each for each in op_db}


def call_of(info, sample, with_gradients):
    """A function of the sample's tensors, and those."""
    leaves, structure = tree_flatten((sample.input, sample.args, sample.kwargs))
    places = [at for at, each in enumerate(leaves) if isinstance(each, torch.Tensor)]
    class_weights = sample.kwargs.get("weight") if info.name.endswith("cross_entropy") else None  # not differentiable
    varies = [with_gradients and leaves[at].is_floating_point() and leaves[at] is not class_weights for at in places]

    def call(*tensors):
        tensors = [each.detach().requires_grad_(flag) for each, flag in zip(tensors, varies, strict=True)]
        own = dict(enumerate(leaves)) | dict(zip(places, tensors, strict=True))
        first, args, keywords = tree_unflatten(own.values(), structure)
        results = [each for each in tree_leaves(info.op(first, *args, **keywords)) if isinstance(each, torch.Tensor)]
        if smooth := [each for each in results if each.requires_grad]:
            seeds = [torch.arange(each.numel()).view(each.shape).sin() for each in smooth]
            sources = [each for each in tensors if each.requires_grad]
            results += torch.autograd.grad(smooth, sources, seeds, materialize_grads=True)
        return [each.detach() for each in results]

    return call, [leaves[at] for at in places]


def converted(call, tensors, kind):
    module = make_fx(call, tracing_mode="fake")(*tensors)
    module = make_fx(torch.func.functionalize(module), tracing_mode="fake")(*tensors)
    drop_idle_nodes(module.graph)
    stages = Stages(module, ())
    assert not stages.lacking
    return stages.runner("test", lambda program: kind(program, None, False, CompilerOptions()))


def is_beyond_tracing(sample):
    """Random, sparse, or in place."""
    return any(sample.kwargs.get(name) for name in ("dropout_p", "sparse", "max_norm"))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name, dtype, with_gradients", CASES)
def test_an_op_gives_what_eager_does(infos, request, name, dtype, with_gradients):
    torch.manual_seed(0)
    samples = [each for each in infos[name].sample_inputs("cpu", getattr(torch, dtype)) if not is_beyond_tracing(each)]
    asked, tolerance = request.config.getoption("--programs"), 5e-2 if dtype == "bfloat16" else 2e-4
    assert samples
    step = math.ceil(len(samples) / (asked or SAMPLES))
    for sample in samples[::-step]:
        call, tensors = call_of(infos[name], sample, with_gradients)
        found = converted(call, tensors, CompiledPart if asked else Evaluated)(*tensors)
        torch.testing.assert_close(list(found), call(*tensors), equal_nan=True, rtol=tolerance, atol=tolerance)
