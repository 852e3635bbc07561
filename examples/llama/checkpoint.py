"""A Hugging Face checkpoint of the Llama or Qwen family: its sizes, its weights under our names, and its tokenizer."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from typing import Any

from hub import CheckpointError, locate

from tilefoundry import DType
from tilefoundry.runtime import SafetensorsResource

_LAYER_WEIGHTS = {
    "attention_norm": "input_layernorm",
    "wq": "self_attn.q_proj",
    "wk": "self_attn.k_proj",
    "wv": "self_attn.v_proj",
    "wo": "self_attn.o_proj",
    "mlp_norm": "post_attention_layernorm",
    "gate": "mlp.gate_proj",
    "up": "mlp.up_proj",
    "down": "mlp.down_proj",
    "query.norm": "self_attn.q_norm",
    "key.norm": "self_attn.k_norm",
}
_LAYER_BIASES = {"query.bias": "self_attn.q_proj", "key.bias": "self_attn.k_proj", "value.bias": "self_attn.v_proj"}
_FAMILIES = ("llama", "mistral", "qwen2", "qwen3")
_QWEN3_HEAD_SIZE = 128  # its default, where the others divide the hidden size among the heads


@dataclass(frozen=True)
class Config:
    """`frequencies` are the rotary ones, in radians for each position.

    Qwen2 adds a bias to queries, keys and values. Qwen3 normalises each head of the queries and the keys.
    """

    vocabulary: int
    hidden: int
    inner: int
    layers: int
    heads: int
    kv_heads: int
    head_size: int
    positions: int
    eps: float
    frequencies: tuple[float, ...]
    tied: bool
    qkv_bias: bool = False
    head_norm: bool = False

    @classmethod
    def parse(cls, raw: dict[str, Any]) -> Config:
        """From the content of config.json. What the model would get wrong is refused."""
        supported = {"hidden_act": "silu", "attention_bias": False, "mlp_bias": False, "sliding_window": None}
        family = raw.get("model_type")
        if family not in _FAMILIES:
            raise CheckpointError(f"this example runs {', '.join(_FAMILIES)} models, not {family!r}")
        if family.startswith("qwen") and not raw.get("use_sliding_window"):
            del supported["sliding_window"]  # which is then stated, and unused
        for key, value in (supported | {"quantization_config": None}).items():
            if raw.get(key, value) != value:
                raise CheckpointError(f"this example needs {key} = {value!r}, and the model has {raw[key]!r}")
        try:
            heads = raw["num_attention_heads"]
            head_size = raw.get("head_dim") or (_QWEN3_HEAD_SIZE if family == "qwen3" else raw["hidden_size"] // heads)
            return cls(
                vocabulary=raw["vocab_size"],
                hidden=raw["hidden_size"],
                inner=raw["intermediate_size"],
                layers=raw["num_hidden_layers"],
                heads=heads,
                kv_heads=raw.get("num_key_value_heads") or heads,
                head_size=head_size,
                positions=raw["max_position_embeddings"],
                eps=raw.get("rms_norm_eps", 1e-6),
                frequencies=_frequencies(raw, head_size),
                tied=raw.get("tie_word_embeddings", False),
                qkv_bias=family == "qwen2",
                head_norm=family == "qwen3",
            )
        except KeyError as error:
            raise CheckpointError(f"config.json has no {error}") from None


def _frequencies(raw: dict[str, Any], head_size: int) -> tuple[float, ...]:
    rope = raw.get("rope_parameters") or raw.get("rope_scaling") or {}
    theta = rope.get("rope_theta", raw.get("rope_theta", 10000.0))
    plain = [theta ** (-pair / head_size) for pair in range(0, head_size, 2)]
    kind = rope.get("rope_type", rope.get("type", "default"))
    if kind == "default":
        return tuple(plain)
    if kind == "linear":
        return tuple(frequency / rope["factor"] for frequency in plain)
    if kind != "llama3":
        raise CheckpointError(f"this example has no {kind!r} scaling of rotary embeddings")
    # Waves that turn often within the trained context stay, slow ones are stretched, and those between are blended.
    low, high = rope["low_freq_factor"], rope["high_freq_factor"]
    turns = [rope["original_max_position_embeddings"] * frequency / math.tau for frequency in plain]
    kept = [min(max((each - low) / (high - low), 0), 1) for each in turns]
    return tuple(each * (share + (1 - share) / rope["factor"]) for each, share in zip(plain, kept, strict=True))


def _stored_names(config: Config) -> dict[str, str]:
    """The checkpoint's name for each of our weights."""
    stored = {"embedding": "model.embed_tokens.weight", "head.norm": "model.norm.weight"}
    stored["head.table"] = stored["embedding"] if config.tied else "lm_head.weight"
    for layer in range(config.layers):
        for kind, names in (("weight", _LAYER_WEIGHTS), ("bias", _LAYER_BIASES)):
            stored |= {f"layer{layer}.{ours}": f"model.layers.{layer}.{own}.{kind}" for ours, own in names.items()}
    return stored


class Checkpoint:
    def __init__(self, model: str) -> None:
        """`model` is a folder, or an ID on huggingface.co."""
        self.folder = locate(model)
        raw = self._json("config.json")
        if not raw:
            raise CheckpointError(f"{self.folder} has no config.json")
        self.config = Config.parse(raw)
        self.weights = SafetensorsResource(self.folder, alias=_stored_names(self.config))
        ends = self._json("generation_config.json").get("eos_token_id", raw.get("eos_token_id"))
        self.end_tokens = frozenset(ends if isinstance(ends, list) else [ends]) - {None}

    def stored_dtype(self, name: str) -> DType | None:
        return DType.from_numpy(self.weights.describe(name)[1])

    def tokenizer(self) -> Any:
        import tokenizers

        if not (self.folder / "tokenizer.json").is_file():
            raise CheckpointError(f"{self.folder} has no tokenizer.json")
        tokenizer = tokenizers.Tokenizer.from_file(str(self.folder / "tokenizer.json"))
        tokenizer.no_truncation()
        tokenizer.no_padding()
        return tokenizer

    def as_chat(self, prompt: str) -> str:
        """The prompt as a user's turn, in the model's own template."""
        from datetime import datetime

        from jinja2.sandbox import ImmutableSandboxedEnvironment

        settings, file = self._json("tokenizer_config.json"), self.folder / "chat_template.jinja"
        template = file.read_text(encoding="utf-8") if file.is_file() else settings.get("chat_template")
        if not isinstance(template, str):
            raise CheckpointError("this model has no chat template; leave out --chat")
        special = {
            name: token["content"] if isinstance(token, dict) else token
            for name, token in settings.items()
            if name.endswith("_token") and isinstance(token, str | dict)
        }
        return (
            ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
            .from_string(template)
            .render(
                messages=[{"role": "user", "content": prompt}],
                add_generation_prompt=True,
                strftime_now=datetime.now().strftime,
                **special,
            )
        )

    def _json(self, name: str) -> dict[str, Any]:
        try:
            return json.loads((self.folder / name).read_bytes())
        except FileNotFoundError:
            return {}
        except ValueError as error:
            raise CheckpointError(f"{self.folder / name} is not valid JSON: {error}") from None
