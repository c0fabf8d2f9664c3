"""Prints the result of `irac explain`."""

from collections.abc import Sequence

from argalign_ray.cli.output.terminal import print_text
from argalign_ray.pipelines.irac.explainers import Explanation


def show_explanations(explanations: Sequence[Explanation]) -> None:
    """Print each reasoning on three lines, followed by its source and any truncation notes."""
    for index, explanation in enumerate(explanations):
        separator = "\n" if index else ""
        if reasoning := explanation.reasoning:
            print_text(separator + reasoning.action)
            print_text(f"  {reasoning.first:>10}  {reasoning.knowledge}")
            print_text(f"  {reasoning.second:>10}  {reasoning.outcome}")
        else:
            print_text(f"{separator}Does not parse: {explanation.text}")
        if source := explanation.source:
            similarity = f"similarity {source.similarity:.2f}"
            print_text(f"  (the middle step was written for “{source.premise}”; {similarity})")
        for part in explanation.cut:
            if part == "characters":
                print_text("  (the input has a character that the model cannot read)")
            else:
                print_text(f"  (the {part} was truncated to the model's limit)")
