"""The commands' settings. Those that change results are part of a run's fingerprint."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from argalign_ray.config.functions import NAME_PATTERN, Functions, split_functions
from argalign_ray.config.loading import PREMISE_PLACEHOLDER, build_settings
from argalign_ray.errors import UserError
from argalign_ray.records import SPLITS

PAPER_SCORING_MODEL = "openai-community/gpt2"
PAPER_EMBEDDING_MODEL = "sentence-transformers/all-mpnet-base-v2"
ENTAILMENT_MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
GAP_TOKEN = "<SENTENCEMISSING>"

Precision = Literal["auto", "float32", "bfloat16"]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
T = TypeVar("T")
UniqueList = Annotated[
    list[T],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
    AfterValidator(lambda values: list(dict.fromkeys(values))),
]
"""A list without duplicates. A single value is accepted as a list of one."""


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class ResourceSettings(Settings):
    """The hardware options."""

    workers: int | None = Field(default=None, ge=0)
    gpus_per_worker: float | None = Field(default=None, gt=0, le=1)
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Precision = "auto"
    batch_tokens: int | None = Field(default=None, ge=1)

    def with_workers(self, workers: int) -> Self:
        return self.model_copy(update={"workers": workers})


def split_resource_options(
    caller: str, options: Mapping[str, Any], *unused_names: str
) -> tuple[ResourceSettings, dict[str, Any]]:
    """Split the keyword arguments of an API function into hardware options and settings.

    Raises:
        UserError: One of `unused_names`, which have no effect on `caller`, is set.
    """
    values = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in options.items()}
    for name in unused_names:
        if values.get(name) not in (None, "auto") and (name, values[name]) != ("workers", 0):
            raise UserError(f"{name} has no effect on {caller}; leave it out")
    hardware = {name: values.pop(name) for name in ResourceSettings.model_fields if name in values}
    return build_settings(ResourceSettings, hardware), values


class CorpusSettings(Settings):
    min_premise: int = Field(default=5, ge=1)
    max_conclusion: int = Field(default=3, ge=1)
    year: int | None = Field(default=None, ge=1000, le=9999)
    infer_conclusions: bool = False
    roles_model: str | None = None


class RolesSettings(Settings):
    embedding_model: str = PAPER_EMBEDDING_MODEL
    trust_remote_code: bool = False
    epochs: int = Field(default=6, ge=1)
    validation_share: float = Field(default=0.1, gt=0, lt=0.5)
    seed: Seed = 0


class VerifierSettings(Settings):
    """docs/verifier.md describes each setting."""

    base_model: str = ENTAILMENT_MODEL
    initial_model: str | None = None
    trust_remote_code: bool = False
    layers: int = Field(default=6, ge=1)
    rank: int = Field(default=16, ge=1)
    epochs: int = Field(default=1, ge=1)
    batch_size: int = Field(default=8, ge=1)
    learning_rate: float = Field(default=4e-4, gt=0)
    validation_share: float = Field(default=0.15, gt=0, lt=0.5)
    checkpoint_steps: int = Field(default=50, ge=1)
    seed: Seed = 0


class VerifySettings(Settings):
    """docs/verify.md describes each setting."""

    model: str | None = None
    full_text: bool = False
    max_tokens: int | None = Field(default=None, ge=1)
    roles_model: str | None = None
    trust_remote_code: bool = False


class ExplainSettings(Settings):
    """For a chat model in `irac explain`. docs/irac.md describes each setting."""

    examples: str = "sample:"
    max_tokens: int | None = Field(default=None, ge=1)
    trust_remote_code: bool = False


class AlignerModelSettings(Settings):
    k: int = Field(default=5, ge=1)
    scoring_model: str = PAPER_SCORING_MODEL
    embedding_model: str = PAPER_EMBEDDING_MODEL
    roles_model: str | None = None
    verifier_model: str | None = None
    trust_remote_code: bool = False
    _functions: Functions = {}

    @model_validator(mode="wrap")
    @classmethod
    def _extract_functions(cls, values: Any, validate: Callable[[Any], Self]) -> Self:
        functions: Functions = {}
        for key in ("aligner", "aligners"):
            if isinstance(values, dict) and (value := values.get(key)) is not None:
                names, functions = split_functions(value, "aligner")
                values = values | {key: names if isinstance(value, list | tuple) else names[0]}
        settings = validate(values)
        settings._functions = settings._functions | functions
        return settings

    @property
    def custom_aligners(self) -> Functions:
        """The user's functions by name. `aligner` and `aligners` hold only their names."""
        return self._functions

    def without_custom_aligners(self) -> Self:
        """Return a copy for an input that already has the functions' selections."""
        settings = self.model_copy()
        settings._functions = {}
        return settings

    def to_align_settings(self, *names: str, **changes: Any) -> AlignSettings:
        """Return the settings that run the aligners `names` with these models."""
        shared = self.model_dump(include={*SelectionSettings.model_fields, "exact_k"})
        aligners = [self._functions.get(name, name) for name in names]
        return build_settings(AlignSettings, shared, {"aligners": aligners}, changes)


class SelectionSettings(AlignerModelSettings):
    seed: Seed = 0


class AlignSettings(SelectionSettings):
    aligners: UniqueList[str] = Field(default=["npmi"], min_length=1)
    infer_conclusions: bool = True
    exact_k: bool = False


def validate_directory_name(name: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise ValueError(f"{name!r} is used as a directory name; use letters, digits, - and _")


def validate_split(name: str | None) -> None:
    """Raise `UserError` unless `name` is None, "all" or the name of a split."""
    if name not in (None, "all", *SPLITS):
        raise UserError(f"unknown split {name!r}; choose from {', '.join(SPLITS)}, all")


def _validate_prompt(prompt: str) -> str:
    if prompt.count(PREMISE_PLACEHOLDER) != 1:
        raise ValueError(f"prompt must contain {PREMISE_PLACEHOLDER} exactly once")
    return prompt


Prompt = Annotated[str, AfterValidator(_validate_prompt)]
Dtype = Literal["float32", "bfloat16", "float16"]


class LoraSettings(Settings):
    rank: int = Field(default=16, ge=1)
    alpha: float = Field(default=32, gt=0)
    dropout: float = Field(default=0.05, ge=0, lt=1)
    modules: list[str] | None = None


class TrainSettings(SelectionSettings):
    """docs/training.md describes each setting."""

    model: str
    prompt: Prompt | None = None
    gap_token: str | None = Field(default=GAP_TOKEN, min_length=1)
    max_source_tokens: int | None = Field(default=None, ge=16)
    aligner: str = "rand"
    validation_share: float = Field(default=0.1, gt=0, lt=1)

    epochs: int = Field(default=3, ge=1)
    max_steps: int | None = Field(default=None, ge=1)
    batch_size: int = Field(default=8, ge=1)
    learning_rate: float = Field(default=1e-4, gt=0)
    schedule: Literal["linear", "cosine", "constant_with_warmup"] = "linear"
    warmup: float = Field(default=0.1, ge=0, lt=1)
    weight_decay: float = Field(default=0, ge=0)
    dropout: float | None = Field(default=None, ge=0, lt=1)

    lora: LoraSettings | None = None
    quantization: Literal["nf4", "int8"] | None = None
    dtype: Dtype = "float32"
    zero: Literal[0, 1, 2, 3] = 0
    offload: bool = False

    beams: int = Field(default=1, ge=1)
    max_tokens: int = Field(default=128, ge=1)

    micro_batch_size: int | None = Field(default=None, ge=1)
    gradient_checkpointing: bool = False
    checkpoint_steps: int = Field(default=500, ge=1)
    report_to: UniqueList[str] = []

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if self.quantization and not self.lora:
            raise ValueError("quantised weights cannot be trained; add --set lora.rank=16")
        if self.quantization and self.zero == 3:
            raise ValueError("ZeRO-3 cannot shard quantised weights; use --set zero=2 with QLoRA")
        if self.offload and self.zero < 2:
            raise ValueError("offload is part of DeepSpeed ZeRO; add --set zero=2 or zero=3")
        return self

    @property
    def fingerprint(self) -> dict[str, Any]:
        """Excludes speed, memory and logging settings, and model names, which have digests."""
        speed = {"micro_batch_size", "gradient_checkpointing", "checkpoint_steps", "report_to"}
        models = {"model", "scoring_model", "embedding_model", "roles_model", "verifier_model"}
        return self.model_dump(exclude={*speed, *models, "trust_remote_code"})


class DecodingSettings(SelectionSettings):
    """Unset values come from the model directory. docs/generating.md describes each."""

    prompt: Prompt | None = None
    gap_token: str | None = Field(default=GAP_TOKEN, min_length=1)
    beams: int = Field(default=1, ge=1)
    max_tokens: int = Field(default=128, ge=1)
    engine: Literal["auto", "ctranslate2", "transformers"] = "auto"
    quantization: Literal["int8"] | None = None

    @property
    def zero_shot_gap_token(self) -> str | None:
        """A model that was not trained on the token gets it only if the user has set it."""
        return self.gap_token if "gap_token" in self.model_fields_set else None


class GenerateSettings(DecodingSettings):
    aligner: str | None = None
    temperature: float | None = Field(default=0.1, ge=0, le=2)


class SubsetSearchSettings(Settings):
    metric: str = "mean"
    # The released test abstracts have up to 2,002.
    max_subsets: int = Field(default=2500, ge=1, le=1_000_000)


class OracleSettings(DecodingSettings, SubsetSearchSettings):
    metric: Any = "mean"
    """A name, `MODULE:FUNCTION` or a function."""
    aligners: UniqueList[str] | None = None
