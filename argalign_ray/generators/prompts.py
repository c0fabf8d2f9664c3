"""Builds a generator's input text."""

from collections.abc import Collection, Sequence

from argalign_ray.config.loading import PREMISE_PLACEHOLDER
from argalign_ray.models.hub import ModelRef

INSTRUCTION = (
    "Write the conclusion of a scientific abstract from the premise sentences below."
    " Rely on these sentences alone. Reply with nothing but the conclusion, briefly, and without"
    f" any words that introduce it.\n\nPremise: {PREMISE_PLACEHOLDER}"
)


def get_default_prompt(model: ModelRef) -> str:
    """Return the paper's prompt for the model's architecture."""
    if not model.is_seq2seq:
        return f"Premise: {PREMISE_PLACEHOLDER} Conclusions:"
    return f"summarize: {PREMISE_PLACEHOLDER}" if is_t5(model) else PREMISE_PLACEHOLDER


def is_t5(model: ModelRef) -> bool:
    """Return whether the model belongs to the T5 family."""
    return "t5" in model.config.get("model_type", "")


def format_premise(
    premise: Sequence[str], selected: Collection[int], aligner: str, gap_token: str | None
) -> str:
    """Join the `selected` sentences, with `gap_token` for each other one. `first` has no gaps."""
    gap = None if aligner == "first" else gap_token
    parts = (sentence if index in selected else gap for index, sentence in enumerate(premise))
    return " ".join(filter(None, parts))


def strip_reasoning(text: str) -> str:
    """Return the answer after a reasoning model's <think> block; empty if that is unfinished."""
    answer = text.rpartition("</think>")[2].strip()
    return "" if answer.startswith("<think>") else answer


def build_chat_messages(prompt: str, source: str) -> list[dict[str, str]]:
    """Return one user message: `prompt`, with `source` as its premise."""
    return [{"role": "user", "content": prompt.replace(PREMISE_PLACEHOLDER, source)}]
