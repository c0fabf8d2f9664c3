"""TF-IDF nearest-neighbour search over pairs."""

from collections.abc import Sequence

import numpy as np

from argalign_ray.errors import UserError
from argalign_ray.irac.actions import normalize_claim
from argalign_ray.irac.reasoning import Pair


class NeighbourIndex:
    """Indexes premises and knowledge by character n-grams, so that "taxes" matches "taxation"."""

    def __init__(self, pairs: Sequence[Pair]) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer

        self.pairs, self._claims = pairs, [normalize_claim(pair.claim) for pair in pairs]
        self._vectorizer = TfidfVectorizer(
            analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True
        )
        try:
            texts = [" ".join([pair.premise, *pair.references]) for pair in pairs]
            self._vectors = self._vectorizer.fit_transform(texts)
        except ValueError:
            raise UserError("the training pairs contain no words; use another corpus") from None

    def rank_pairs(self, query: Pair) -> list[tuple[Pair, float, bool]]:
        """Return each pair, its similarity, and whether it has the claim of `query`; best first."""
        scores = (self._vectors @ self._vectorizer.transform([query.premise]).T).toarray()[:, 0]
        claim, order = normalize_claim(query.claim), np.argsort(-scores, kind="stable")
        return [(self.pairs[i], float(scores[i]), self._claims[i] == claim) for i in order]

    def find_nearest(self, query: Pair, count: int = 7) -> list[tuple[Pair, float]]:
        """Return the `count` most similar pairs with the claim of `query`, and their similarity.

        The default is for the "neighbours" method, whose outputs get less diverse with more.
        """
        return [(pair, score) for pair, score, is_same in self.rank_pairs(query) if is_same][:count]
