"""Reranks candidates by their n-gram overlap with the beams and with similar training pairs."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise

from argalign_ray.irac.reasoning import Opening, Pair

_BEAM_WEIGHT = 0.3
"""The beams' total vote weight; the neighbours have the remainder. Tuned on validation pairs."""


def tokenize_words(text: str) -> tuple[str, ...]:
    """Split `text` into case-folded words, without punctuation."""
    return tuple(re.findall(r"\w+", text.casefold()))


def _deduplicate_knowledge(candidates: Iterable[Opening]) -> list[Opening]:
    """Keep the first candidate for each knowledge, ignoring case and punctuation."""
    distinct: dict[tuple[str, ...], Opening] = {}
    for candidate in candidates:
        distinct.setdefault(tokenize_words(candidate.knowledge), candidate)
    return list(distinct.values())


def rank_openings(beams: list[Opening], neighbours: Sequence[tuple[Pair, float]]) -> list[Opening]:
    """Rank the distinct openings of `beams` and `neighbours`, best first.

    A neighbour's vote is weighted by its similarity and uses its closest reference, because a
    correct output needs to match only one reference.
    """
    total = sum(similarity for _, similarity in neighbours) or 1
    votes = [([beam.knowledge], _BEAM_WEIGHT / len(beams)) for beam in beams]
    votes += [(pair.references, (1 - _BEAM_WEIGHT) * weight / total) for pair, weight in neighbours]

    def score_opening(opening: Opening) -> float:
        return sum(weight * _compute_max_f1(opening.knowledge, texts) for texts, weight in votes)

    retrieved = [reasoning.opening for pair, _ in neighbours for reasoning in pair.reasonings]
    openings = (opening for opening in beams + retrieved if tokenize_words(opening.knowledge))
    return sorted(_deduplicate_knowledge(openings), key=score_opening, reverse=True)


def _compute_max_f1(text: str, references: Sequence[str]) -> float:
    ngrams, reference_ngrams = extract_ngrams(text), map(extract_ngrams, references)
    return max(2 * len(ngrams & other) / (len(ngrams) + len(other)) for other in reference_ngrams)


@lru_cache(4096)
def extract_ngrams(text: str) -> frozenset[object]:
    """Return the distinct words and pairs of adjacent words."""
    return frozenset((*tokenize_words(text), *pairwise(tokenize_words(text))))
