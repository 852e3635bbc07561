"""llama.cpp as a peer: a Llama checkpoint as a GGUF file, and a bare loop over its C interface."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
import numpy as np

from benchmarks.harness import THREADS

_LAYER_NAMES = {
    "attention_norm": "attn_norm",
    "wq": "attn_q",
    "wk": "attn_k",
    "wv": "attn_v",
    "wo": "attn_output",
    "mlp_norm": "ffn_norm",
    "gate": "ffn_gate",
    "up": "ffn_up",
    "down": "ffn_down",
}


def write_gguf(checkpoint: Any, path: Path, kind: str) -> None:
    """With matrices of the type `kind`, and no tokenizer. The embeddings must be tied, and the rotary ones unscaled."""
    config, writer = checkpoint.config, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.positions)
    writer.add_embedding_length(config.hidden)
    writer.add_feed_forward_length(config.inner)
    writer.add_block_count(config.layers)
    writer.add_head_count(config.heads)
    writer.add_head_count_kv(config.kv_heads)
    writer.add_layer_norm_rms_eps(config.eps)
    writer.add_rope_freq_base(config.frequencies[1] ** (-config.head_size / 2))
    writer.add_vocab_size(config.vocabulary)
    writer.add_tokenizer_model("none")
    names = {"embedding": "token_embd", "head.norm": "output_norm"}
    for layer in range(config.layers):
        names |= {f"layer{layer}.{ours}": f"blk.{layer}.{own}" for ours, own in _LAYER_NAMES.items()}
    for ours, own in names.items():
        weight = checkpoint.weights.read(ours).astype(np.float32)
        if ours.endswith((".wq", ".wk")):  # it rotates neighbours, and not a head's two halves
            weight = weight.reshape(-1, 2, config.head_size // 2, config.hidden).swapaxes(1, 2).reshape(weight.shape)
        stored = gguf.GGMLQuantizationType[kind if weight.ndim == 2 else "F32"]
        writer.add_tensor(f"{own}.weight", gguf.quantize(weight, stored), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@llama_cpp.llama_log_callback
def _quiet(level: int, text: bytes, data: Any) -> None:
    pass


class LlamaCpp:
    def __init__(self, path: Path, vocabulary: int, room: int, flash_attention: bool) -> None:
        llama_cpp.llama_log_set(_quiet, None)
        llama_cpp.llama_backend_init()
        model = llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx, settings.n_threads, settings.n_threads_batch = room, THREADS, THREADS
        settings.flash_attn_type = int(flash_attention)
        self._context, self._vocabulary = llama_cpp.llama_init_from_model(model, settings), vocabulary

    def generate(self, prompt: list[int], count: int) -> Iterator[tuple[int, np.ndarray]]:
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self._context), False)
        for _ in range(count):
            tokens = (llama_cpp.llama_token * len(prompt))(*prompt)
            assert not llama_cpp.llama_decode(self._context, llama_cpp.llama_batch_get_one(tokens, len(prompt)))
            logits = np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(self._context, -1), (self._vocabulary,))
            prompt = [int(logits.argmax())]
            yield prompt[0], logits
