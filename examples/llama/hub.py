"""Finding a checkpoint's folder: on disk, in the cache of huggingface.co, or by downloading it."""

from __future__ import annotations

import json
from pathlib import Path

_SMALL_FILES = ("generation_config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")


class CheckpointError(Exception):
    """The checkpoint cannot be found, or is not one that the model can run."""


def locate(model: str) -> Path:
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
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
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
