"""Resolves the model that judges claims, without importing PyTorch.

A verifier directory holds:

manifest.json         the base model and its revision, the training data, and validation metrics
adapter.safetensors   the LoRA matrices, the heads, the sentence ranker and the temperature
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from argalign_ray.config.settings import ResourceSettings
from argalign_ray.errors import Unusable, UserError
from argalign_ray.models import hub
from argalign_ray.models.cpu_fallback import CpuFallback
from argalign_ray.storage.run import Run

RUN_KIND = "verifier"
ADAPTER_FILE = "adapter.safetensors"
BUNDLED_DIRECTORY = Path(__file__).parents[1] / "data" / "verifier"
CAUSAL_SOURCE, CAUSAL_HYPOTHESIS = "causal wording", "This asserts a cause."
"""A verifier that was trained on this source judges this hypothesis, with a claim as premise."""
_LABEL_PREFIXES = ("entail", "contra", "neutra")
"""The start of an entailment model's label for each of `VERDICTS`."""


class ClaimInput(NamedTuple):
    claim: str
    sentences: Sequence[str]


class Judgement(NamedTuple):
    probabilities: list[float]
    """In the order of `VERDICTS`."""
    evidence: dict[int, float]
    """The score of each deciding sentence, by its index."""
    margins: Sequence[float] = ()
    """From a verifier, each sentence's log-odds above the threshold; positive for `evidence`."""

    @property
    def is_supported(self) -> bool:
        return self.probabilities[0] == max(self.probabilities)


class Judge(Protocol):
    @property
    def precision(self) -> str: ...

    def __call__(self, inputs: Sequence[ClaimInput]) -> list[Judgement | Unusable]: ...


class JudgeSpec(Protocol):
    """A resolved judge that can be pickled and sent to workers."""

    @property
    def memory(self) -> float: ...

    @property
    def fingerprint(self) -> dict[str, Any]: ...

    @property
    def validation(self) -> dict[str, Any]:
        """The measured metrics by data source; empty if there are none."""

    def load(self, resources: ResourceSettings) -> CpuFallback[Judge]: ...


def find_label_indices(base: hub.ModelRef) -> list[int]:
    """Return the output index of each of `VERDICTS`, or raise `UserError` if `base` lacks one."""
    labels = base.config.get("id2label", {}).items()
    indices = {name.lower()[:6]: int(index) for index, name in labels}
    if not indices.keys() >= set(_LABEL_PREFIXES):
        hint = "choose one with the labels entailment, neutral and contradiction"
        raise UserError(f"{base.name} is not an entailment model; {hint}")
    return [indices[prefix] for prefix in _LABEL_PREFIXES]


@dataclass(frozen=True)
class VerifierSpec:
    """The `JudgeSpec` of a verifier directory."""

    base: hub.ModelRef
    weights: bytes = field(repr=False)
    """Sent to workers with the spec, so that they need no access to the directory."""
    validation: dict[str, Any]

    @classmethod
    def resolve(cls, directory: str | None = None, trust_remote_code: bool = False) -> VerifierSpec:
        """Read `directory`, or else the bundled verifier."""
        return cls.from_run(Run.open(directory or BUNDLED_DIRECTORY), trust_remote_code)

    @classmethod
    def from_run(cls, run: Run, trust_remote_code: bool = False) -> VerifierSpec:
        """Read a verifier directory, or raise `UserError` if it is unfinished or damaged."""
        if run.kind != RUN_KIND or not run.is_finished:
            raise UserError(f"{run.location} holds no verifier; run `argalign verifier` first")
        weights = (file := run.location / ADAPTER_FILE).read_bytes()
        if hashlib.sha256(weights).hexdigest() != run.manifest["weights"]:
            raise UserError(f"{file} is damaged; restore it, or train the verifier again")
        base = hub.resolve_model(run.manifest["encoder"], trust_remote_code)
        return cls(base, weights, run.manifest["validation"])

    @property
    def memory(self) -> float:
        return self.base.memory

    @property
    def fingerprint(self) -> dict[str, Any]:
        digest = hashlib.sha256(self.weights).hexdigest()[:16]
        return {"model": self.base.identity, "adapter": digest}

    def load(self, resources: ResourceSettings) -> CpuFallback[Judge]:
        from argalign_ray.verification.entailment import EntailmentJudge

        return CpuFallback(self.base.name, partial(EntailmentJudge, self), resources)
