"""SmolLM2-135M in bf16. Both sides keep a KV cache, compute the last position's logits only, and never stop early."""

import statistics
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from benchmarks.harness import OURS, report

EXAMPLE = Path(__file__).parents[1] / "examples" / "llama"
PREFILL, DECODE, DECODE_PROMPT = 512, 128, 16
_ROUNDS = 3


def peer_tokens(model: Any, prompt: list[int], count: int) -> Iterator[int]:
    """The bare forward loop, which is faster than `generate`."""
    tokens, cache = torch.tensor([prompt]), None
    for _ in range(count):
        with torch.inference_mode():
            result = model(tokens, past_key_values=cache, use_cache=True, logits_to_keep=1)
        tokens, cache = result.logits.argmax(-1), result.past_key_values
        yield int(tokens)


def seconds(tokens: Iterator[Any], skip: int) -> float:
    for _ in range(skip):
        next(tokens)
    start = time.perf_counter()
    list(tokens)
    return time.perf_counter() - start


def run() -> None:
    warnings.filterwarnings("ignore", ".*past_key_values", FutureWarning)  # the name that every release takes
    transformers.logging.set_verbosity_error()
    sys.path.insert(0, str(EXAMPLE))
    from generate import DEFAULT_MODEL, Checkpoint, compile_model

    checkpoint = Checkpoint(DEFAULT_MODEL)
    peer = transformers.AutoModelForCausalLM.from_pretrained(checkpoint.folder, dtype=torch.bfloat16)
    sides = {
        OURS: compile_model(checkpoint, "bf16", "cpu").generate,
        "transformers": lambda *args: peer_tokens(peer, *args),
    }
    prompt = np.random.default_rng(0).integers(100, 10_000, PREFILL).tolist()
    print("\nSmolLM2-135M in bf16, tokens/s")
    for work, count, reach, args, skip in (
        (f"decode {DECODE}", DECODE, 2.2, (prompt[:DECODE_PROMPT], DECODE + 1), 1),
        (f"prefill {PREFILL}", PREFILL, 1.2, (prompt, 1), 0),
    ):
        samples: dict[str, list[float]] = {name: [] for name in sides}
        for _ in range(_ROUNDS + 1):
            for name, generate in sides.items():
                time.sleep(0.2)
                samples[name].append(seconds(generate(*args), skip))
        medians = {name: statistics.median(times[1:]) for name, times in samples.items()}  # the first round warms up
        report(work, medians, reach, lambda s, count=count: f"{count / s:.1f}")
