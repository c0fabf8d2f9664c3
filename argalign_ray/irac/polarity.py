"""Predicts whether an action promotes an outcome, or prevents it.

A premise supports its claim, so the action promotes what is good and prevents what is bad.
"""

from collections.abc import Sequence

import numpy as np

from argalign_ray.irac.embeddings import SentenceEmbedder
from argalign_ray.irac.reasoning import Reasoning
from argalign_ray.verification.inference import EntailmentChecker
from argalign_ray.verification.spec import ClaimInput, Judgement

_HYPOTHESES = "This describes a benefit.", "This describes a problem."
_VERIFIER_WEIGHT = 0.7
_CONFIDENT_LOG_ODDS = 3
"""Beyond it, the verifier is not loaded, since it would seldom change the prediction."""
_IS_PROMOTED_BY_OUTCOME = {
    text: is_promoted
    for is_promoted, texts in (
        (True, "a benefit; people are safe and healthy; it protects nature; freedom and fairness"),
        (True, "it saves money; this improves lives; they are valuable; they deserve respect"),
        (False, "a harm; people are hurt and ill; it destroys nature; cruelty and injustice"),
        (False, "it wastes money; this ruins lives; it is unnecessary and wrong; they suffer"),
    )
    for text in texts.split("; ")
}
"""Added to every corpus, so that it has both classes."""


class PolarityClassifier:
    """Adds the verifier's log-odds to those of a logistic regression on the corpus's outcomes.

    The regression knows the topic, but alone it confuses "clear drains" with "blocked drains".
    """

    def __init__(
        self,
        reasonings: Sequence[Reasoning],
        embedder: SentenceEmbedder,
        checker: EntailmentChecker,
    ) -> None:
        from sklearn.linear_model import LogisticRegression

        self._embedder, self._checker = embedder, checker
        outcomes = [*(item.outcome for item in reasonings), *_IS_PROMOTED_BY_OUTCOME]
        labels = [item.first == item.second for item in reasonings]
        self._model = LogisticRegression(alpha=0.05, max_iter=300)
        self._model.fit(
            embedder.embed_texts(outcomes), [*labels, *_IS_PROMOTED_BY_OUTCOME.values()]
        )

    def is_promoted(self, outcome: str) -> bool:
        (log_odds,) = self._model.decision_function(self._embedder.embed_texts([outcome]))
        if abs(log_odds) < _CONFIDENT_LOG_ODDS:
            results = self._checker.judge_claims(
                [ClaimInput(text, [f"{outcome}."]) for text in _HYPOTHESES]
            )
            for sign, result in zip((1, -1), results, strict=True):
                if isinstance(result, Judgement):
                    supported, contradicted, _ = np.log(result.probabilities)
                    log_odds += sign * _VERIFIER_WEIGHT * (supported - contradicted)
        return bool(log_odds > 0)
