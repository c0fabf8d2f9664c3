"""Builds reasonings for a new premise from the pairs of one claim."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from argalign_ray.errors import Unusable
from argalign_ray.irac.consensus import extract_ngrams, tokenize_words
from argalign_ray.irac.embeddings import SentenceEmbedder, normalize_rows
from argalign_ray.irac.outcomes import list_outcomes
from argalign_ray.irac.polarity import PolarityClassifier
from argalign_ray.irac.reasoning import Pair, Reasoning
from argalign_ray.verification.inference import EntailmentChecker

CHAT_HINT = "name a chat model with --model"
_NEIGHBOUR_COUNT = 200
_TEMPERATURE = 0.125
"""Of the neighbours' vote weights. A lower one gives more distinct outputs, and a lower BLEU."""
_STOCK_PHRASE_PENALTY = 0.1
"""The weight of a knowledge's overlap with all pairs alike, which is subtracted from its votes."""
_MIN_SIMILARITY, _MIN_RAW_SIMILARITY = 0.2, 0.3
"""A close pair has both. The second is without centering, and rejects another topic's premise."""
_CENTERING_PRIOR = 5
"""With few pairs, their mean vector is not the topic's, so it is shrunk by this many more."""


class Candidate(NamedTuple):
    reasoning: Reasoning
    source: Pair
    """The pair that its knowledge was written for."""
    similarity: float
    """Of that pair to the query, without what all pairs of the claim share; 1 if they are equal."""


class ClaimIndex:
    """The vectors of `pairs`, which have one claim and at least one reasoning each."""

    def __init__(
        self, pairs: Sequence[Pair], embedder: SentenceEmbedder, checker: EntailmentChecker
    ) -> None:
        from sklearn.feature_extraction.text import CountVectorizer

        self.pairs, self._embedder = pairs, embedder
        reasonings = [reasoning for pair in pairs for reasoning in pair.reasonings]
        knowledge, outcomes = [r.knowledge for r in reasonings], [r.outcome for r in reasonings]
        self._counts = np.array([len(pair.reasonings) for pair in pairs])
        self._starts = self._counts.cumsum() - self._counts
        premises = embedder.embed_texts([pair.premise for pair in pairs])
        parts = embedder.embed_texts(knowledge) + embedder.embed_texts(outcomes)
        vectors = premises + np.add.reduceat(parts, self._starts) / self._counts[:, None]
        divisor = len(pairs) + _CENTERING_PRIOR
        self._premise_center = premises.sum(0) / divisor
        self._raw_vectors = normalize_rows(vectors)
        self._vectors = normalize_rows(vectors - vectors.sum(0) / divisor)
        # The empty feature keeps the vocabulary from being empty.
        vectorizer = CountVectorizer(
            analyzer=lambda text: [*map(str, extract_ngrams(text))] or [""]
        )
        self._ngrams = vectorizer.fit_transform(knowledge)
        self._polarity = PolarityClassifier(reasonings, embedder, checker)

    def iterate_candidates(self, query: Pair) -> Iterator[Candidate]:
        """Yield reasonings with distinct knowledge, best first; an equal premise's are unchanged.

        Each similar pair votes for the knowledge that overlaps most with one of its references.

        Raises:
            Unusable: No pair is close to `query`.
        """
        outcomes = list_outcomes(query.claim, query.premise)
        vectors = self._embedder.embed_texts([query.premise, *outcomes])
        similarities = normalize_rows(vectors - self._premise_center) @ self._vectors.T
        words = tokenize_words(query.premise)
        is_equal = np.array([tokenize_words(pair.premise) == words for pair in self.pairs])
        pair_scores = np.where(is_equal, 1, similarities[0])
        is_related = self._raw_vectors @ vectors[0] >= _MIN_RAW_SIMILARITY
        is_close = is_equal | (is_related & (pair_scores >= _MIN_SIMILARITY))
        if not is_close.any():
            detail = f"the nearest is {self.pairs[pair_scores.argmax()].premise!r}; {CHAT_HINT}"
            raise Unusable("no premise in the retrieval corpus is close to this one", detail)
        nearest = np.lexsort((-pair_scores, ~is_close))[:_NEIGHBOUR_COUNT]
        owners = nearest.repeat(self._counts[nearest])
        offsets = np.concatenate([np.arange(count) for count in self._counts[nearest]])
        ngrams = self._ngrams[self._starts[owners] + offsets]
        shared = (ngrams @ ngrams.T).toarray()
        f1_scores = 2 * shared / np.add.outer(shared.diagonal(), shared.diagonal())
        overlaps = np.maximum.reduceat(f1_scores, np.flatnonzero(offsets == 0), axis=1)
        weights = np.exp(pair_scores[nearest] / _TEMPERATURE)
        scores = overlaps @ weights / weights.sum() - _STOCK_PHRASE_PENALTY * overlaps.mean(1)
        is_promoted, seen = cache(self._polarity.is_promoted), set()
        for row in np.lexsort((-scores, ~is_equal[owners])):
            pair = self.pairs[owner := owners[row]]
            reasoning = pair.reasonings[offsets[row]]
            if not is_close[owner] or (key := tokenize_words(reasoning.knowledge)) in seen:
                continue
            seen.add(key)
            if not is_equal[owner]:
                outcome = outcomes[similarities[1:, owner].argmax()]
                is_causal = (reasoning.first == "causes") == is_promoted(outcome)
                reasoning = replace(
                    reasoning, second="causes" if is_causal else "suppresses", outcome=outcome
                )
            yield Candidate(reasoning, pair, float(pair_scores[owner]))
