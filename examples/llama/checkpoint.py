"""A Hugging Face checkpoint of the Llama or Qwen family: its sizes, its weights under our names, and its tokenizer."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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
_SMALL_FILES = ("generation_config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
_FAMILIES = ("llama", "mistral", "qwen2", "qwen3")


class CheckpointError(Exception):
    """The checkpoint cannot be found, or is not one that the model can run."""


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
            head_size = raw.get("head_dim") or (128 if family == "qwen3" else raw["hidden_size"] // heads)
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


class Checkpoint:
    def __init__(self, model: str) -> None:
        """`model` is a folder, or an ID on huggingface.co."""
        self.folder = _locate(model)
        raw = self._json("config.json")
        if not raw:
            raise CheckpointError(f"{self.folder} has no config.json")
        self.config = Config.parse(raw)
        alias = {"embedding": "model.embed_tokens.weight", "head.norm": "model.norm.weight"}
        alias["head.table"] = alias["embedding"] if self.config.tied else "lm_head.weight"
        for layer in range(self.config.layers):
            for kind, names in (("weight", _LAYER_WEIGHTS), ("bias", _LAYER_BIASES)):
                alias |= {f"layer{layer}.{ours}": f"model.layers.{layer}.{own}.{kind}" for ours, own in names.items()}
        self.weights = SafetensorsResource(self.folder, alias=alias)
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


def _locate(model: str) -> Path:
    """Each file is fetched by its name, since a mirror of the hub may be unable to list them, and only once."""
    if Path(model).expanduser().is_dir():
        return Path(model).expanduser()
    if folder := _downloaded(model):
        return folder
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils import EntryNotFoundError

    def optional(name: str) -> Path | None:
        try:
            return Path(hf_hub_download(model, name))
        except EntryNotFoundError:
            return None

    try:
        folder = Path(hf_hub_download(model, "config.json")).parent
        for name in _SMALL_FILES:
            optional(name)
        if not optional("model.safetensors"):
            index = Path(hf_hub_download(model, "model.safetensors.index.json"))
            for name in sorted(set(json.loads(index.read_bytes())["weight_map"].values())):
                hf_hub_download(model, name)
        return folder
    except Exception as error:
        reason = str(error).strip().splitlines()[0]
        raise CheckpointError(f"{model!r} is not a folder, and could not be downloaded: {reason}") from None


def _downloaded(model: str) -> Path | None:
    """Its folder in the hub's cache, if the weights and the tokenizer are there. This asks no server.

    The hub's own lookup takes longer to import than the model takes to load.
    """
    from huggingface_hub.constants import HF_HUB_CACHE

    home = Path(HF_HUB_CACHE, f"models--{model.replace('/', '--')}")
    try:
        folder = home / "snapshots" / (home / "refs/main").read_text(encoding="utf-8").strip()
        index = folder / "model.safetensors.index.json"
        shards = json.loads(index.read_bytes())["weight_map"].values() if index.is_file() else ["model.safetensors"]
    except (OSError, ValueError, LookupError):
        return None
    needed = {"config.json", "tokenizer.json", "tokenizer_config.json", *shards}
    return folder if all((folder / name).is_file() for name in needed) else None
