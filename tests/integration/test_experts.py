"""The mixture-of-experts example against transformers."""

import runpy

import pytest
import torch
from transformers import Qwen3MoeConfig
from transformers.models.qwen3_moe.modeling_qwen3_moe import Qwen3MoeSparseMoeBlock

import tilefoundry
from tests.support.programs import ROOT, temporary_bytes
from tilefoundry.ir.core.module import as_module
from tilefoundry.runtime import DictResource

HIDDEN, INNER, EXPERTS, CHOSEN = 136, 72, 11, 3


@pytest.fixture(scope="module")
def layer():
    example = runpy.run_path(str(ROOT / "examples" / "mixture_of_experts.py"))
    return example["sparse_mlp"](HIDDEN, INNER, EXPERTS, CHOSEN)


def test_it_agrees_with_transformers(layer):
    torch.manual_seed(0)
    sizes = {"hidden_size": HIDDEN, "moe_intermediate_size": INNER, "num_experts": EXPERTS}
    config = Qwen3MoeConfig(**sizes, num_experts_per_tok=CHOSEN, norm_topk_prob=True, experts_implementation="eager")
    block = Qwen3MoeSparseMoeBlock(config).requires_grad_(False)
    for parameter in block.parameters():
        parameter.normal_(std=0.1)
    weights = {"router": block.gate.weight, "gate_up": block.experts.gate_up_proj, "down": block.experts.down_proj}
    loaded, plain = tilefoundry.compile(as_module(layer).load(DictResource(weights))), tilefoundry.compile(layer)
    for tokens in (1, 7, 64):
        x = torch.randn(tokens, HIDDEN)
        for found in (loaded(x), plain(x, **weights), layer(x, **weights)):
            torch.testing.assert_close(found, block(x[None])[0], atol=1e-4, rtol=1e-4)


def test_the_gathered_weights_are_never_made(layer):
    one_tokens_experts = CHOSEN * INNER * HIDDEN * 4
    assert 0 < temporary_bytes(layer, "cpu", tokens=8) < one_tokens_experts
