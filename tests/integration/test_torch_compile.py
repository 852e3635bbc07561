"""`torch.compile(backend="tilefoundry")`, against eager."""

import copy
import gc
import subprocess
import sys
import warnings
import weakref

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch._dynamo.exc import BackendCompilerFailed
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

from tests.integration.torch_models import NAMES, small, text
from tilefoundry.frontends.torch import EagerOpWarning, running
from tilefoundry.library.reduction import SoftmaxFwdOp

CLOSE = {"rtol": 1e-4, "atol": 1e-4}


@pytest.fixture(autouse=True)
def builds(monkeypatch):
    """Each time that a part was built and its weights were packed: its lowered module."""
    torch._dynamo.reset()
    torch.manual_seed(0)
    seen, build = [], running.build_loaded
    monkeypatch.setattr(running, "build_loaded", lambda lowered, *rest: seen.append(lowered) or build(lowered, *rest))
    return seen


def strict(model, dynamic=None, **options):
    return torch.compile(
        model, backend="tilefoundry", fullgraph=True, dynamic=dynamic, options={"strict": True, **options}
    )


def tensors(result):
    return [each for each in tree_leaves(result) if isinstance(each, torch.Tensor)]


def test_the_backend_is_found_with_no_import_and_core_does_not_import_torch():
    for script in (
        "import torch; assert torch.compile(lambda x: x * 2, backend='tilefoundry')(torch.ones(2)).tolist() == [2, 2]",
        "import sys, tilefoundry.cli, tilefoundry.frontends; assert 'torch' not in sys.modules",
    ):
        subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", NAMES)
@torch.no_grad()
def test_a_model_is_one_part_and_agrees_with_eager(name, builds):
    model, inputs = small(name)
    assert_close(tensors(strict(model)(**inputs)), tensors(model(**inputs)), **CLOSE)
    (lowered,) = builds
    assert ("attention" in lowered.regions) == (name != "resnet")


@torch.no_grad()
def test_one_binary_serves_every_batch_and_length(builds):
    model, _ = small("llama", use_cache=False)
    compiled = strict(model, dynamic=True)
    for inputs in (text(2, 9), text(3, 5), text(2, 40)):
        assert_close(compiled(**inputs).logits, model(**inputs).logits, **CLOSE)
    assert len(builds) == 1


def test_sizes_and_numbers_that_change_need_no_new_build(builds):
    def function(x, shift, scale):
        return F.pad(x, (0, 1))[shift:].softmax(-1) * scale / x.shape[0] ** 0.5 + shift, x.shape[1] * 2

    compiled = strict(function, dynamic=True)
    for rows, shift, scale in ((9, 2, 0.5), (12, 3, 1.5), (7, 4, 2.5)):
        x = torch.randn(rows, rows + 2)
        assert_close(compiled(x, shift, scale), function(x, shift, scale))
    assert len(builds) == 1
    assert_close(compiled(x, -3, 1.0), function(x, -3, 1.0))


@pytest.mark.parametrize("name, settings", [("llama", {"use_cache": False}), ("gpt2", {"attn_pdrop": 0.0})])
def test_the_gradients_of_a_transformer_agree(name, settings, builds):
    """GPT-2 has dropout, which draws what eager does."""
    model, inputs = small(name, **settings)
    twin = copy.deepcopy(model.train())
    for each in (strict(model), twin):
        torch.manual_seed(1)
        F.cross_entropy(each(**inputs).logits.flatten(0, 1), inputs["input_ids"].flatten()).backward()
    assert_close([each.grad for each in model.parameters()], [each.grad for each in twin.parameters()], **CLOSE)
    assert len(builds) == 2


def test_a_convolutional_network_trains_as_in_eager():
    layers = nn.Conv2d(3, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(2), nn.Flatten()
    model = nn.Sequential(*layers, nn.Linear(16, 3))
    twin, x, labels = copy.deepcopy(model), torch.randn(5, 3, 8, 8), torch.tensor([0, 1, 2, 0, 1])
    for each in (strict(model), twin):
        optimizer = torch.optim.SGD(each.parameters(), 0.1)
        for _ in range(3):
            optimizer.zero_grad()
            F.cross_entropy(each(x), labels).backward()
            optimizer.step()
    assert_close(model.state_dict(), twin.state_dict(), **CLOSE)


CHANGES = {
    "in place": lambda layer: layer.weight.mul_(2),
    "one element": lambda layer: layer.weight[3, 5].fill_(9),
    "through data": lambda layer: layer.weight.data.add_(0.1),
    "one small element through NumPy": lambda layer: layer.bias.detach().numpy().__setitem__(7, 9),
    "new data": lambda layer: setattr(layer.weight, "data", layer.weight * 3),
    "new parameter": lambda layer: setattr(layer, "weight", nn.Parameter(layer.weight + 1)),
    "loaded": lambda layer: layer.load_state_dict(nn.Linear(600, 600).state_dict()),
}


@torch.no_grad()
def test_weights_are_packed_once_and_again_after_each_kind_of_change(builds):
    layer, x = nn.Linear(600, 600), torch.randn(16, 600)
    compiled = strict(layer)
    compiled(x)
    assert "prepacked" in builds[0].regions
    for count, change in enumerate(CHANGES.values(), 2):
        change(layer)
        for _ in range(2):
            assert_close(compiled(x), layer(x), rtol=1e-3, atol=1e-3)
        assert len(builds) == count
    assert len(set(builds)) == 1


@torch.no_grad()
def test_without_freezing_any_write_is_seen(builds):
    layer, x = nn.Linear(600, 600), torch.randn(16, 600)
    compiled = strict(layer, freeze=False)
    compiled(x)
    layer.weight.data[3, 5] = 99
    assert_close(compiled(x), layer(x), **CLOSE)
    assert len(builds) == 1


@torch.inference_mode()
def test_modules_that_share_a_graph_keep_their_own_weights_and_release_them(builds):
    layers, x = [nn.Linear(8, 8) for _ in range(3)], torch.randn(2, 8)
    compiled = strict(lambda layer, x: layer(x))
    assert_close([compiled(each, x) for each in layers * 2], [each(x) for each in layers * 2])
    assert len(builds) == 3
    memory = weakref.ref(layers.pop().weight.untyped_storage())
    gc.collect()
    assert memory() is None


@torch.no_grad()
def test_a_buffer_that_the_model_changes_is_no_weight(builds):
    model, x = nn.BatchNorm1d(4).train(), torch.randn(6, 4)
    twin, compiled = copy.deepcopy(model), strict(model)
    assert_close([compiled(x * each) for each in (1, 2, 3)], [twin(x * each) for each in (1, 2, 3)], **CLOSE)
    assert_close(model.state_dict(), twin.state_dict())
    assert len(builds) == 1


def test_writes_and_views_behave_as_in_eager():
    def function(x, y):
        x[1:, ::2].mul_(3)
        x.diagonal().add_(y[0])
        made = (x + y).t()
        made[0] = 7
        return x[1], made, made[2:], y.clone(), y.permute(1, 0) * 2, y.expand(2, 4, 4)

    outcomes = []
    for call in (strict(function), function):
        x, y = torch.arange(16.0).view(4, 4), torch.arange(32.0).view(4, 8)[:, ::2]
        results = call(x, y)
        for each in results[:-1]:
            each += 1
        outcomes.append((x, y, *results))
    assert_close(*outcomes, check_stride=True)


@torch.no_grad()
def test_channels_last_tensors_keep_their_strides():
    model, x = nn.Conv2d(4, 6, 3).to(memory_format=torch.channels_last), torch.randn(2, 7, 9, 4).permute(0, 3, 1, 2)
    assert_close(strict(model)(x), model(x), check_stride=True, **CLOSE)


@pytest.mark.parametrize("settings", [{}, {"norm_first": True, "activation": "gelu"}])
@torch.no_grad()
def test_the_fused_layers_of_torch_nn_agree_with_eager(settings):
    layer, x = nn.TransformerEncoderLayer(16, 4, 24, batch_first=True, **settings).eval(), torch.randn(2, 5, 16)
    padding = torch.arange(5) >= torch.tensor([[5], [3]])
    operands = (x, x, x, 16, 4, *layer.self_attn.parameters(), padding, True, True, 1)

    def function():
        return layer(x), layer(x, src_key_padding_mask=padding), torch._native_multi_head_attention(*operands)

    assert_close(strict(function)(), function(), **CLOSE)


@torch.no_grad()
def test_autocast_agrees_with_eager():
    model, x = nn.Sequential(nn.Linear(32, 32), nn.GELU(), nn.LayerNorm(32)), torch.randn(5, 32)
    with torch.autocast("cpu"):
        assert_close(strict(model)(x), model(x), rtol=0.05, atol=0.05)


@torch.no_grad()
def test_strict_accepts_a_library_op():
    op, x = SoftmaxFwdOp(dim=0), torch.randn(3, 8)
    assert_close(strict(lambda x: op(x * 2) + 1)(x), (x * 2).softmax(0) + 1)


def lacking(x):
    y = torch.lgamma(x.exp() + 1)
    return torch.lgamma(y.relu() + 1) + torch.fft.rfft(y).abs().sum() + x.cos()


def test_an_op_that_we_lack_runs_in_eager_with_one_warning(builds):
    compiled, x = torch.compile(lacking, backend="tilefoundry"), torch.randn(3, 8)
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert_close([compiled(x), compiled(x + 1)], [lacking(x), lacking(x + 1)], **CLOSE)
    said = [str(each.message) for each in caught if each.category is EagerOpWarning]
    assert [sum(name in each for each in said) for name in ("aten.lgamma", "aten._fft_r2c")] == [1, 1]
    assert len(builds) == 3


def test_strict_makes_that_an_error_at_the_users_line():
    with pytest.raises(BackendCompilerFailed, match=r"cannot compile aten.lgamma.*_fft_r2c.*\n.*\n.*y = torch.lgamma"):
        strict(lacking)(torch.randn(3, 8))


@torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True, capture_scalar_outputs=True)
@pytest.mark.filterwarnings("ignore::tilefoundry.frontends.torch.EagerOpWarning")
def test_sizes_may_depend_on_data():
    def function(x):
        kept = x[x.exp() > 1]
        return kept.sin().sum() + x * (x.sum() > 0).sum().item(), kept * 2

    compiled = torch.compile(function, backend="tilefoundry", fullgraph=True)
    for x in (torch.randn(9), torch.rand(9) + 1, -torch.rand(9)):
        assert_close(compiled(x), function(x))


def test_a_pooling_window_may_be_far_larger_than_its_image():
    def pooled(x):
        return F.avg_pool2d(x, 100_000, ceil_mode=True), *F.max_pool2d(x, 50_000, 200_000, 2, 2, True, True)

    x = torch.randn(1, 3, 7, 6)
    assert_close(strict(pooled)(x), pooled(x))


def test_an_index_out_of_range_raises_as_in_eager():
    compiled, table = strict(F.embedding), torch.randn(4, 3)
    for index in (4, -1):
        with pytest.raises(IndexError, match="out of range"):
            compiled(torch.tensor([0, index]), table)
    assert_close(compiled(torch.tensor([0, 3]), table), table[::3])


def test_integers_wrap_and_the_last_write_wins():
    def function(x, at):
        return x.to(torch.uint8), x.to(torch.int8) + 100, torch.zeros(3, dtype=x.dtype).index_put((at,), x)

    given = torch.tensor([300, -1, 127, 2**40 + 5]), torch.tensor([1, 1, -1, 1])
    assert_close(strict(function)(*given), function(*given))


@pytest.mark.parametrize("dtype", [torch.int8, torch.int64])
def test_the_lowest_integer_divides_as_in_eager(dtype):
    def function(x, y):
        return x.fmod(y), x.div(y, rounding_mode="trunc")

    edges = torch.tensor([torch.iinfo(dtype).min, -7, -2, 3, 7, torch.iinfo(dtype).max], dtype=dtype)
    assert_close(strict(function)(edges[:, None], edges), function(edges[:, None], edges))


def test_a_compared_number_wraps_and_a_nan_has_no_hamming_distance():
    def function(x, rows):
        return x == -1, x < 300, torch.cdist(rows, rows, p=0)

    given = torch.tensor([0, 44, 255], dtype=torch.uint8), torch.tensor([[0.5, 1], [0, 1], [torch.nan, 1]])
    assert_close(strict(function)(*given), function(*given), equal_nan=True)


def test_the_inverse_functions_hold_at_the_edges():
    def function(y, x):
        return torch.atan2(y, x), y.atan(), y.asin(), y.acos(), y.sinh(), y.cosh(), y.asinh(), y.acosh(), y.hypot(x)

    edges = torch.tensor([0, 1e-30, 1e-4, 0.5, 0.99999, 1, 3, 89, 1e30, torch.inf, torch.nan])
    y, x = torch.meshgrid(*[torch.cat((edges, -edges))] * 2, indexing="ij")
    expected = [each.float() for each in function(y.double(), x.double())]
    assert_close(list(strict(function)(y, x)), expected, equal_nan=True, rtol=2e-6, atol=1e-37)


@pytest.mark.parametrize("target", ["cuda", "trn"])
@torch.no_grad()
def test_another_backend_can_be_emulated(target):
    model, x = nn.Sequential(nn.Linear(16, 24), nn.SiLU(), nn.LayerNorm(24)), torch.randn(5, 16)
    assert_close(strict(model, target=target, emulate=True)(x), model(x), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"options": {"strct": True}}, "no option 'strct'.*\n.*'strict'"),
        ({"options": {"strict": "no"}}, "strict is 'no'"),
        ({"options": {"target": "cpuu"}}, "no backend named 'cpuu'"),
        ({"mode": "fast"}, "no mode 'fast'"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(BackendCompilerFailed, match=message):
        torch.compile(torch.sin, backend="tilefoundry", **settings)(torch.ones(2))
