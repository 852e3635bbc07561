"""Stream greedy text from a Llama-family model, on kernels that TileFoundry compiles.

Under `mpiexec` the model is divided among the ranks.
"""

from __future__ import annotations

import argparse
import json
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from checkpoint import Checkpoint
from hub import CheckpointError
from model import llama

import tilefoundry
from tilefoundry import Topology
from tilefoundry.cli import showing_progress
from tilefoundry.schedule import schedule

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TYPICAL_CONTEXT = 512  # tokens; what a plan over several ranks is chosen for


def compile_model(
    checkpoint: Checkpoint,
    dtype: str,
    target: Any = None,
    emulate: bool = False,
    levels: Sequence[Topology] = (),
    int8: bool = False,
) -> Any:
    """Over the `levels` of a job, the plan is the one that decodes fastest. It serves the prompt too."""
    program = llama(checkpoint.config, dtype, checkpoint.stored_dtype, int8).load(checkpoint.weights)
    plan = None
    if levels:
        room = min(TYPICAL_CONTEXT, checkpoint.config.positions)
        typical = {"new": 1, "past": room // 2, "room": room}
        plan = schedule(program, topology=levels, target=target or "cpu", typical=typical).plan
    return tilefoundry.compile(program, target=target, plan=plan, emulate=emulate)


def job() -> tuple[int, list[Topology]]:
    """This process's rank, and the nodes and ranks that `mpiexec` has started, if several. They are the CPU's."""
    try:
        from tilefoundry_cpu import launcher
    except ModuleNotFoundError:
        return 0, []
    return launcher.rank(), launcher.topology() if launcher.ranks() > 1 else []


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL, metavar="ID_OR_FOLDER", help="default: %(default)s")
    parser.add_argument("--prompt", required=True, metavar="TEXT", help="taken as it is, unless --chat")
    parser.add_argument("--max-new-tokens", type=int, default=64, metavar="N", help="it stops sooner at an end token")
    parser.add_argument("--dtype", choices=("f32", "bf16"), default="bf16", help="of the arithmetic; default: bf16")
    parser.add_argument("--weights", choices=("stored", "int8"), default="stored", help="int8 quantises them at load")
    parser.add_argument("--chat", action="store_true", help="wrap the prompt in the model's chat template")
    parser.add_argument("--target", metavar="T", help="default: the host")
    parser.add_argument("--emulate", action="store_true", help="run on the target's emulator, which is slow")
    parser.add_argument("--json", action="store_true", help="print one object at the end, and stream nothing")
    arguments = parser.parse_args()
    if arguments.max_new_tokens < 1:
        parser.error("--max-new-tokens must be at least 1")
    return arguments


def encode(checkpoint: Checkpoint, tokenizer: Any, arguments: argparse.Namespace) -> list[int]:
    text = checkpoint.as_chat(arguments.prompt) if arguments.chat else arguments.prompt
    prompt = tokenizer.encode(text, add_special_tokens=not arguments.chat).ids
    if not prompt:
        raise CheckpointError("the prompt has no tokens; give it some text")
    if len(prompt) + arguments.max_new_tokens - 1 > checkpoint.config.positions:
        raise CheckpointError(
            f"{len(prompt)} tokens of prompt and {arguments.max_new_tokens} new ones are more than the model's "
            f"{checkpoint.config.positions} positions; shorten the prompt, or lower --max-new-tokens"
        )
    return prompt


def run(arguments: argparse.Namespace) -> None:
    from tokenizers.decoders import DecodeStream

    checkpoint = Checkpoint(arguments.model)
    tokenizer = checkpoint.tokenizer()
    prompt = encode(checkpoint, tokenizer, arguments)
    rank, levels = job()
    if levels and not (arguments.target or "cpu").startswith("cpu"):
        raise CheckpointError("only the CPU runs on several ranks; leave out --target, or mpiexec")
    with nullcontext() if rank else showing_progress("reading the model"):
        model = compile_model(
            checkpoint, arguments.dtype, arguments.target, arguments.emulate, levels, arguments.weights == "int8"
        )

    tokens, seconds, stream = [], [], DecodeStream(skip_special_tokens=True)
    start = time.perf_counter()
    for token, _ in model.generate(prompt, arguments.max_new_tokens):
        seconds.append(time.perf_counter() - start)
        tokens.append(token)
        if not arguments.json and not rank:
            print(stream.step(tokenizer, token) or "", end="", flush=True)
        if token in checkpoint.end_tokens:
            break
        start = time.perf_counter()

    if not rank:
        report(tokenizer, prompt, tokens, seconds, arguments.json)


def report(tokenizer: Any, prompt: list[int], tokens: list[int], seconds: list[float], as_json: bool) -> None:
    """`seconds` has each token's time. The first is that of the whole prompt."""
    prefill = len(prompt) / seconds[0]
    decode = len(seconds[1:]) / sum(seconds[1:]) if seconds[1:] else 0.0
    if as_json:
        result = {"prompt_tokens": len(prompt), "tokens": tokens, "text": tokenizer.decode(tokens)}
        print(json.dumps(result | {"prefill_tokens_per_s": prefill, "decode_tokens_per_s": decode}))
    else:
        print(flush=True)
        print(
            f"prefill: {len(prompt)} tokens at {prefill:.0f}/s; decode: {len(tokens) - 1} at {decode:.1f}/s",
            file=sys.stderr,
        )


def main() -> None:
    arguments = parse_arguments()
    try:
        run(arguments)
    except (CheckpointError, tilefoundry.TileFoundryError) as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"error: {error}; run `pip install -r examples/llama/requirements.txt`")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
