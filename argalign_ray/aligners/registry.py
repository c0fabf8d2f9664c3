"""The built-in aligners. A new one is a module and an entry in `ALIGNERS`.

This module imports no other aligner module, so that `--help` can list the names quickly.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from argalign_ray.errors import UserError

if TYPE_CHECKING:
    from argalign_ray.config.settings import AlignerModelSettings


@dataclass(frozen=True)
class AlignerType:
    """Describes an aligner.

    Attributes:
        factory: `module:name` within this package. With a `setting`, it is called with that
            model or seed and the `ResourceSettings`, and returns an `Aligner`; entries with the
            same factory share one. Without, it is a function from an abstract to its scores.
        description: One line for a reader who has not seen the paper.
        setting: The setting that its scores depend on.
        higher_is_better: The direction of its reported scores.
        uses_headings: Whether its scores depend on `Abstract.sections`.
        has_threshold: Whether it can select fewer than `k` sentences.
    """

    factory: str
    description: str = ""
    setting: str | None = None
    higher_is_better: bool = True
    uses_headings: bool = False
    has_threshold: bool = False

    @property
    def model(self) -> str | None:
        """One of `scoring`, `embedding`, `roles` and `verifier`, or None if it loads no model."""
        return None if self.setting in (None, "seed") else str(self.setting).removesuffix("_model")


ALIGNERS = {
    "npmi": AlignerType(
        "likelihood:load_likelihood",
        "Sentences that a language model finds more likely after reading the conclusion.",
        "scoring_model",
    ),
    "nppl": AlignerType(
        "likelihood:load_likelihood",
        "Sentences that a language model finds most fluent together with the conclusion.",
        "scoring_model",
        higher_is_better=False,
    ),
    "csim": AlignerType(
        "similarity:load_similarity",
        "Sentences whose embeddings are closest to the conclusion's.",
        "embedding_model",
    ),
    "support": AlignerType(
        "support:SupportAligner",
        "Sentences that report a result and share words with the conclusion.",
        "roles_model",
        uses_headings=True,
        has_threshold=True,
    ),
    "verify": AlignerType(
        "verifier:VerifierAligner",
        "Sentences that the verifier marks as evidence for or against the conclusion.",
        "verifier_model",
        has_threshold=True,
    ),
    "overlap": AlignerType(
        "baselines:score_overlap", "A control: sentences that share words with the conclusion."
    ),
    "rand": AlignerType("baselines:RandomAligner", "A control: random sentences.", "seed"),
    "first": AlignerType(
        "baselines:score_position", "A control: the first sentences.", higher_is_better=False
    ),
    "full": AlignerType("baselines:select_all", "A control: every sentence."),
}


def get_aligner_type(name: str, settings: AlignerModelSettings | None = None) -> AlignerType:
    """Return the descriptor of a built-in aligner, a user's function or a stored selection."""
    function = settings.custom_aligners.get(name) if settings else None
    higher_is_better = getattr(function, "higher_is_better", True)
    return ALIGNERS.get(name) or AlignerType("", higher_is_better=higher_is_better)


def is_baseline(name: str) -> bool:
    """Return whether `name` is a built-in aligner without a model, which is cheap to recompute."""
    return name in ALIGNERS and not ALIGNERS[name].model


def validate_aligners(
    names: Iterable[str], settings: AlignerModelSettings, stored_names: Collection[str] = ()
) -> None:
    """Raise `UserError` for an unknown name, or a function that has a built-in name."""
    if reserved := settings.custom_aligners.keys() & {*ALIGNERS, "oracle"}:
        cause = f"another aligner is called {min(reserved)}"
        raise UserError(f"{cause}; give this one another __name__")
    known = dict.fromkeys([*ALIGNERS, *settings.custom_aligners, *stored_names])
    for name in names:
        if name not in known:
            raise UserError(f"unknown aligner {name!r}; choose from {', '.join(known)}")


def reject_unused_models(names: Collection[str], settings: AlignerModelSettings) -> None:
    """Raise `UserError` if a model is set that none of the aligners `names` would load."""
    used = {get_aligner_type(name).setting for name in names}
    used.add("roles_model" if getattr(settings, "infer_conclusions", False) else None)
    for key in sorted({f"{item.model}_model" for item in ALIGNERS.values() if item.model} - used):
        if getattr(settings, key) != type(settings).model_fields[key].default:
            users = " or ".join(name for name, item in ALIGNERS.items() if item.setting == key)
            cause = f"{key} has no effect on {', '.join(names) or 'this run'}"
            raise UserError(f"{cause}; select the aligner {users}, or leave it out")
