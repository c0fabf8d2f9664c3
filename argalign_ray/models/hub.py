"""Resolves a model name to a pinned revision, without importing PyTorch."""

import hashlib
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from argalign_ray.errors import UserError, get_first_line


@dataclass(frozen=True)
class ModelRef:
    """A model on the Hugging Face Hub at one commit, or a directory with a digest of its files."""

    name: str
    revision: str
    config: dict[str, Any] = field(hash=False)
    local: bool = False
    trust_remote_code: bool = False

    @property
    def identity(self) -> str:
        """An identifier that does not depend on the local path. Manifests store it."""
        return f"{'folder' if self.local else self.name}@{self.revision}"

    def _get_dimension(self, *names: str) -> int:
        return int(next(filter(None, map(self.config.get, names)), 1))

    @property
    def hidden_size(self) -> int:
        return self._get_dimension("hidden_size", "n_embd", "d_model")

    @property
    def layer_count(self) -> int:
        return self._get_dimension("num_hidden_layers", "n_layer", "num_layers", "decoder_layers")

    @property
    def memory(self) -> float:
        """An upper estimate of inference memory in bytes, from the model's dimensions."""
        body_size = 12 * self.hidden_size * self.layer_count * (1 + self.is_seq2seq)
        return 1e9 + 6 * self.hidden_size * (body_size + self._get_dimension("vocab_size"))

    @property
    def is_seq2seq(self) -> bool:
        return bool(self.config.get("is_encoder_decoder"))

    @property
    def is_causal(self) -> bool:
        suffixes = "CausalLM", "LMHeadModel", "ForConditionalGeneration"
        architectures = self.config.get("architectures") or ["CausalLM"]
        return not self.is_seq2seq and any(name.endswith(suffixes) for name in architectures)


def is_on_hub(name: str) -> bool:
    """Return whether `name` has the form of a Hub model name, as opposed to a local path."""
    return not (name.startswith((".", "/", "~")) or name.count("/") > 1 or Path(name).is_dir())


def resolve_model(name: str, trust_remote_code: bool = False) -> ModelRef:
    """Resolve `owner/name`, `owner/name@revision` or a directory to a pinned revision.

    Raises:
        UserError: The directory has no model, or config.json cannot be downloaded.
    """
    directory = Path(name).expanduser()
    if is_local := directory.is_dir():
        if not (path := directory / "config.json").is_file():
            raise UserError(f"{name} has no config.json; use save_pretrained to write the model")
        name, revision = str(directory.resolve()), hash_files(directory)
    elif not is_on_hub(name):
        raise UserError(f"no such model directory: {name}")
    else:
        name, _, requested_revision = name.partition("@")
        path = _download_config(name, requested_revision or None)
        revision = path.parent.name
    return ModelRef(name, revision, json.loads(path.read_bytes()), is_local, trust_remote_code)


def _download_config(name: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import GatedRepoError

    try:
        return Path(hf_hub_download(name, "config.json", revision=revision))
    except GatedRepoError:
        hint = f"accept its terms at huggingface.co/{name} and set HF_TOKEN"
        raise UserError(f"model {name!r} is gated; {hint}") from None
    except (OSError, ValueError) as error:
        cause = f"cannot get model {name!r} ({get_first_line(error)})"
        hint = "check the name and the connection, set HF_TOKEN if it is private"
        raise UserError(f"{cause}; {hint}, or pass a local directory") from None


def get_model_class(model: ModelRef) -> Any:
    """Return the transformers class that loads `model` as a generator."""
    from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

    return AutoModelForSeq2SeqLM if model.is_seq2seq else AutoModelForCausalLM


def require_generator(model: ModelRef) -> None:
    """Raise `UserError` unless `model` can generate text."""
    if not (model.is_seq2seq or model.is_causal):
        raise UserError(f"{model.name} cannot generate text; use a seq2seq or causal model")


def hash_files(directory: Path, pattern: str = "*") -> str:
    """Hash the names and contents of the non-hidden files in `directory` that match `pattern`."""
    digest = hashlib.sha256()
    for path in sorted(directory.glob(pattern)):
        if path.is_file() and not path.name.startswith("."):
            with path.open("rb") as file:
                digest.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]


def load_pretrained(loader: Any, model: ModelRef, **options: Any) -> Any:
    """Call `loader`, such as `AutoModel.from_pretrained`, without logs or progress bars.

    Raises:
        UserError: The model's files are invalid, or it requires `trust_remote_code`.
    """
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    # Otherwise transformers downloads and runs Hub kernels when a model is loaded onto a GPU.
    os.environ.setdefault("USE_HUB_KERNELS", "NO")
    options["revision"] = None if model.local else model.revision
    try:
        return loader(model.name, trust_remote_code=model.trust_remote_code, **options)
    except (OSError, ValueError) as error:
        if "trust_remote_code" in str(error):
            hint = "review that code, then add --set trust_remote_code=true"
            raise UserError(f"model {model.name!r} requires custom code; {hint}") from None
        raise UserError(f"cannot load model {model.name!r}: {get_first_line(error)}") from None
