"""The Llama example against transformers: on small random models, and on SmolLM2-135M, which it downloads."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers

from tests.support.programs import ROOT, on_ranks

EXAMPLE = ROOT / "examples" / "llama"
PROMPT = "The history of the steam engine begins"


@pytest.fixture(scope="module")
def example():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLE)
        import generate

        yield generate


@pytest.fixture(scope="module")
def smol(example):
    return example.Checkpoint(example.DEFAULT_MODEL)


def peer(folder, dtype):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)


def logits_of(model, tokens):
    with torch.inference_mode():
        return model(torch.tensor([tokens])).logits[0].float().numpy()


def generate(*args, status=0):
    # The example must not need torch.
    script = f"import sys, runpy; sys.modules['torch'] = None; sys.path.insert(0, {str(EXAMPLE)!r})"
    script += "; runpy.run_module('generate', run_name='__main__')"
    done = subprocess.run([sys.executable, "-c", script, *map(str, args)], capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}


@pytest.mark.parametrize(
    "family, settings",
    [
        ("Llama", {"num_key_value_heads": 2, "tie_word_embeddings": False, "head_dim": 12}),
        ("Llama", {"tie_word_embeddings": True, "rope_scaling": LLAMA3_ROPE | {"rope_theta": 500.0}}),
        ("Qwen2", {"num_key_value_heads": 2, "tie_word_embeddings": True}),
        ("Qwen3", {"num_key_value_heads": 1, "head_dim": 16}),
    ],
)
def test_a_random_model_has_the_same_logits(example, tmp_path, pytestconfig, family, settings):
    torch.manual_seed(0)
    sizes = {
        "vocab_size": 101,
        "hidden_size": 40,
        "intermediate_size": 67,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
    }
    config = getattr(transformers, f"{family}Config")(
        **sizes, max_position_embeddings=256, initializer_range=0.3, **settings
    )
    model = transformers.AutoModelForCausalLM.from_config(config).requires_grad_(False)
    for parameter in model.parameters():
        if parameter.ndim == 1:  # norms start as ones and biases as zeros, which would hide a mistake
            parameter += torch.randn_like(parameter) * 0.3
    model.save_pretrained(tmp_path, max_shard_size="40KB")
    checkpoint = example.Checkpoint(str(tmp_path))
    ours, on_trainium = example.compile_model(checkpoint, "f32"), None
    if family == "Qwen3" or pytestconfig.getoption("--every-op"):  # it has the most kinds of kernel
        on_trainium = example.compile_model(checkpoint, "f32", "trn", emulate=True)
    for length in (1, 3, 150):
        prompt = np.random.default_rng(length).integers(0, 101, length).tolist()
        tokens, logits = zip(*ours.generate(prompt, 4), strict=True)
        np.testing.assert_allclose(logits, logits_of(model, [*prompt, *tokens[:-1]])[length - 1 :], atol=2e-3)
        if on_trainium:
            np.testing.assert_allclose([each for _, each in on_trainium.generate(prompt, 4)], logits, atol=2e-3)


def test_int8_weights_give_the_logits_of_a_model_whose_matrices_are_rounded(example, tmp_path):
    torch.manual_seed(0)
    sizes = {"vocab_size": 101, "hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4}
    config = transformers.LlamaConfig(**sizes, num_hidden_layers=1, initializer_range=0.3, tie_word_embeddings=False)
    model = transformers.AutoModelForCausalLM.from_config(config).requires_grad_(False)
    model.save_pretrained(tmp_path)
    ours = example.compile_model(example.Checkpoint(str(tmp_path)), "f32", int8=True)
    for linear in (each for each in model.modules() if isinstance(each, torch.nn.Linear)):
        groups = linear.weight.view(-1, 32)
        scales = groups.abs().amax(1, keepdim=True) / 127
        groups.copy_((groups / scales).round() * scales.half())
    prompt = list(range(30))
    tokens, logits = zip(*ours.generate(prompt, 3), strict=True)
    np.testing.assert_allclose(logits, logits_of(model, [*prompt, *tokens[:-1]])[-3:], atol=2e-3)


@pytest.fixture(scope="module")
def in_f32(smol):
    return json.loads(
        generate("--model", smol.folder, "--prompt", PROMPT, "--max-new-tokens", 32, "--dtype", "f32", "--json")
    )


def test_f32_gives_the_same_greedy_tokens(smol, in_f32):
    tokenizer = transformers.AutoTokenizer.from_pretrained(smol.folder)
    prompt = tokenizer(PROMPT, return_tensors="pt")
    whole = peer(smol.folder, torch.float32).generate(**prompt, max_new_tokens=32, do_sample=False)
    expected = whole[0, in_f32["prompt_tokens"] :]
    assert len(expected) == 32 and in_f32["tokens"] == expected.tolist()
    assert in_f32["text"] == tokenizer.decode(expected)
    assert in_f32["prefill_tokens_per_s"] > 0 and in_f32["decode_tokens_per_s"] > 0


def test_the_emulated_gpu_gives_the_cpus_tokens(smol):
    arguments = ("--model", smol.folder, "--prompt", "The capital of France is", "--max-new-tokens", 2, "--json")
    on_cpu, on_gpu = (json.loads(generate(*arguments, *more)) for more in ((), ("--target", "cuda", "--emulate")))
    assert len(on_cpu["tokens"]) == 2 and on_gpu["tokens"] == on_cpu["tokens"]


def test_bf16_is_as_close_to_f32_as_transformers_own(example, smol):
    prompt = smol.tokenizer().encode(PROMPT).ids
    tokens, logits = zip(*example.compile_model(smol, "bf16").generate(prompt, 24), strict=True)
    exact, theirs = (
        logits_of(peer(smol.folder, dtype), [*prompt, *tokens[:-1]])[len(prompt) - 1 :]
        for dtype in (torch.float32, torch.bfloat16)
    )
    assert np.linalg.norm(np.array(logits) - exact) <= np.linalg.norm(theirs - exact)


def test_chat_uses_the_models_template_and_stops_at_its_end(smol):
    question = "What is the capital of France?"
    messages = [{"role": "user", "content": question}]
    tokenizer = transformers.AutoTokenizer.from_pretrained(smol.folder)
    assert smol.as_chat(question) == tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    text = generate("--model", smol.folder, "--prompt", question, "--chat", "--max-new-tokens", 200)
    assert "Paris" in text and len(text) < 400


def test_mistakes_are_explained(smol, tmp_path):
    assert "no tokens" in generate("--model", smol.folder, "--prompt", "", status=1)
    assert "8192 positions" in generate("--model", smol.folder, "--prompt", "a", "--max-new-tokens", 9000, status=1)
    assert "no config.json" in generate("--model", tmp_path, "--prompt", "a", status=1)


def test_ranks_give_the_tokens_of_one_process_and_only_the_first_prints(smol, in_f32):
    arguments = ("--model", smol.folder, "--prompt", PROMPT, "--max-new-tokens", 12, "--dtype", "f32", "--json")
    done = on_ranks(2, EXAMPLE / "generate.py", *arguments)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["tokens"] == in_f32["tokens"][:12]
