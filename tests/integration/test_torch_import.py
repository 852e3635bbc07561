"""`import_module`: a PyTorch model as a Module that every verb takes."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

import tilefoundry
from tests.integration.torch_models import small
from tests.support.programs import blocks, imported, run_script
from tilefoundry import TileFoundryError, Topology
from tilefoundry.analysis import analyze
from tilefoundry.frontends.torch import UnsupportedOpError, import_module
from tilefoundry.inspection import as_script, structural_equal
from tilefoundry.schedule import schedule

CLOSE = {"rtol": 1e-3, "atol": 1e-3}


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down, self.norm = nn.Linear(16, 48), nn.Linear(16, 16), nn.LayerNorm(16)

    def forward(self, x):
        q, k, v = self.up(self.norm(x)).unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return x + self.down(attended.transpose(1, 2).flatten(2))


@pytest.fixture(scope="module")
def block():
    torch.manual_seed(0)
    model, x = Block().requires_grad_(False), torch.randn(2, 6, 16)
    return model, x, *import_module(model, (x,))


@pytest.mark.parametrize("target", ["cpu", "cuda", "trn"])
def test_it_runs_on_every_backend(block, target):
    model, x, module, resource = block
    kernel = tilefoundry.compile(module.load(resource), target=target, emulate=True)
    assert_close(kernel(x), model(x), **CLOSE)
    assert "attention" in [each.kind for each in kernel.kernels]


def test_it_is_evaluated_printed_scheduled_and_viewed(block):
    model, x, module, resource = block
    assert_close(torch.as_tensor(module.load(resource)(x)), model(x), **CLOSE)
    assert {each.name for each in module.entry_function().params} == {"x", *model.state_dict()}
    assert structural_equal(imported(as_script(module))["Block"], module)
    plan = schedule(module, topology=Topology("gpu", 2), target="cuda").plan
    assert_close(tilefoundry.compile(module.load(resource), plan=plan, emulate=True)(x), model(x), **CLOSE)
    assert "attended.transpose(1, 2)" in tilefoundry.view(module, target="cuda").html


def test_its_products_are_counted_as_torch_counts_them():
    model, x = nn.Sequential(nn.Conv2d(3, 8, 3, bias=False), nn.Linear(8, 64, bias=False)), torch.randn(2, 3, 10, 10)
    with FlopCounterMode(display=False) as counter:
        model(x)
    report = analyze(import_module(model, x)[0], analysis="compute-cost").report()
    assert report["totals"]["flops"] == {"f32": counter.get_total_flops()}


@pytest.mark.parametrize("name, settings", [("bert", {}), ("gpt2", {"use_cache": False}), ("resnet", {})])
@torch.no_grad()
def test_a_public_architecture_agrees_with_eager_and_has_a_tied_weight_once(name, settings):
    model, inputs = small(name, **settings)
    module, resource = import_module(model, inputs)
    found, expected = module.load(resource)(*inputs.values()), model(**inputs).to_tuple()
    assert_close([torch.as_tensor(each) for each in (found if name == "bert" else [found])], list(expected), **CLOSE)
    names = [each.name for each in module.entry_function().params]
    assert not {"lm_head.weight", "transformer.wte.weight"} <= set(names)


@torch.no_grad()
def test_a_recurrent_layer_is_unrolled():
    model, x = nn.LSTM(4, 6), torch.randn(3, 2, 4)
    module, resource = import_module(model, x)
    output, state = model(x)
    assert_close([torch.as_tensor(each) for each in module.load(resource)(x)], [output, *state], **CLOSE)


def test_dynamic_sizes_become_dim_vars_of_the_same_names(block):
    model, x, *_ = block
    module, resource = import_module(model, x, dynamic_shapes=({1: torch.export.Dim("tokens", max=99)},))
    (tokens,) = module.entry_function().dim_vars
    assert (tokens.name, tokens.hi) == ("tokens", 100)
    kernel = tilefoundry.compile(module.load(resource))
    for x in (torch.randn(2, 1, 16), torch.randn(2, 99, 16)):
        assert_close(kernel(x), model(x), **CLOSE)


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize(
    "model, error, message",
    [
        (Calling(lambda x: x.lgamma().cummax(0)[0]), UnsupportedOpError, "aten.lgamma.*aten.cummax"),
        (nn.Dropout(), UnsupportedOpError, "dropout"),
        (Calling(lambda x: x * x.sum().item()), UnsupportedOpError, "item|scalar"),
        (nn.BatchNorm1d(4), TileFoundryError, r"changes running_mean in place.*\n.*eval"),
        (Calling(lambda x: x if x.sum() > 0 else -x), TileFoundryError, "torch.export cannot trace Calling"),
        (torch.sin, TileFoundryError, "takes a torch.nn.Module"),
    ],
)
def test_what_cannot_be_imported_is_named(model, error, message):
    with pytest.raises(error, match=message):
        import_module(model, torch.ones(3, 4))


def test_the_manuals_code_runs(tmp_path):
    assert run_script(tmp_path / "example.py", blocks("docs/torch.md", "python") + "print('done')").endswith("done")
