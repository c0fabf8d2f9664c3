"""The settings of a server."""

import re
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from argalign_ray.aligners.registry import ALIGNERS
from argalign_ray.config.functions import NAME_PATTERN
from argalign_ray.config.settings import (
    AlignSettings,
    ExplainSettings,
    Precision,
    ResourceSettings,
    UniqueList,
)


class ServeSettings(AlignSettings, ExplainSettings):
    """docs/serving.md describes each setting."""

    aligners: UniqueList[str] = Field([name for name in ALIGNERS if name != "verify"], min_length=1)
    """`verify` would load a second verifier."""
    models: dict[str, str] = Field({})
    verify: bool = True
    verifier: str | None = None
    metrics: UniqueList[Any] = Field([], exclude=True)
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Precision = "auto"
    batch_tokens: int | None = Field(None, ge=1)
    gpu_share: float | None = Field(None, gt=0, le=1)
    min_replicas: int = Field(1, ge=1)
    max_replicas: int | None = Field(None, ge=1)
    max_waiting: int = Field(256, ge=1)

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        for name in self.models:
            if not re.fullmatch(NAME_PATTERN, name, re.ASCII):
                raise ValueError(f"{name!r} cannot name a model; use letters, digits, - and _")
        if self.verifier and not self.verify:
            raise ValueError("verifier has no effect with verify=false; leave one of them out")
        if self.max_replicas and self.max_replicas < self.min_replicas:
            raise ValueError("max_replicas is below min_replicas; raise it")
        return self

    @property
    def resources(self) -> ResourceSettings:
        hardware = self.model_dump(include={"device", "precision", "batch_tokens"})
        return ResourceSettings(gpus_per_worker=self.gpu_share, **hardware)
