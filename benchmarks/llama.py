"""SmolLM2-135M. Everyone keeps a KV cache, computes the last position's logits only, and never stops early."""

import math
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np

from benchmarks import limits
from benchmarks.harness import OURS, report
from benchmarks.llama_cpp_peer import LlamaCpp, write_gguf

EXAMPLE = Path(__file__).parents[1] / "examples" / "llama"
PREFILL, DECODE, DECODE_PROMPT, SCORED = 512, 128, 16, 2048
_ROUNDS = 5


def seconds(tokens: Iterator[Any], skip: int) -> float:
    for _ in range(skip):
        next(tokens)
    start = time.perf_counter()
    list(tokens)
    return time.perf_counter() - start


def medians(sides: dict[str, Callable[..., Iterator[Any]]], prompt: list[int], count: int) -> dict[str, float]:
    """Of the prompt's time for one token, and otherwise of the time for those after the first."""
    samples: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(_ROUNDS + 1):
        for name, generate in sides.items():
            time.sleep(0.2)
            samples[name].append(seconds(generate(prompt, count), count > 1))
    return {name: statistics.median(times[1:]) for name, times in samples.items()}  # the first round warms up


def perplexity(model: Any, tokens: list[int]) -> float:
    text, cache, loss = np.array(tokens, np.int32), model.empty_cache(len(tokens)), 0.0
    for at in range(1, len(text)):
        logits = model.step(text[: at - 1], text[at - 1 : at], cache, out=(None, None, cache))[1].astype(np.float64)
        loss += np.logaddexp.reduce(logits) - logits[text[at]]
    return math.exp(loss / (len(text) - 1))


def run() -> None:
    sys.path.insert(0, str(EXAMPLE))
    from generate import DEFAULT_MODEL, Checkpoint, compile_model

    checkpoint = Checkpoint(DEFAULT_MODEL)
    config, prompt = checkpoint.config, np.random.default_rng(0).integers(100, 10_000, PREFILL).tolist()
    text = checkpoint.tokenizer().encode(topics["specialnames"]).ids[:SCORED]
    attending = 2 * (config.heads + config.kv_heads) * config.head_size
    layers, head = config.layers * config.hidden * (attending + 3 * config.inner), config.vocabulary * config.hidden
    for name, kind, width, aims in (("bf16", "BF16", 2, (1.15, 1.5)), ("int8", "Q8_0", 34 / 32, (1.0, None))):
        model = compile_model(checkpoint, "bf16", "cpu", int8=name == "int8")
        with tempfile.TemporaryDirectory() as folder:
            write_gguf(checkpoint, path := Path(folder, "model.gguf"), kind)
            peers = {
                f"llama.cpp{' with flash attention' * flash}": LlamaCpp(
                    path, config.vocabulary, PREFILL + DECODE, flash
                )
                for flash in (False, True)
            }
        sides = {OURS: model.generate} | {own: peer.generate for own, peer in peers.items()}
        ours, *others = (next(generate(text[:64], 1))[1].copy() for generate in sides.values())
        assert all(np.corrcoef(ours, each)[0, 1] > 0.99 for each in others)
        print(f"\nSmolLM2-135M with {name} weights, tokens/s; its perplexity is {perplexity(model, text):.3f}")
        reading = DECODE * (layers + head) * width / limits.bandwidth()
        decode = medians(sides, prompt[:DECODE_PROMPT], DECODE + 1)
        report(f"decode {DECODE}", decode, aims[0], lambda s: f"{DECODE / s:.1f}", reading)
        computing = 2 * PREFILL * layers / limits.peak("bf16" if name == "bf16" else "f32")
        report(f"prefill {PREFILL}", medians(sides, prompt, 1), aims[1], lambda s: f"{PREFILL / s:.0f}", computing)
