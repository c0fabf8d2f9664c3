"""Explains an argument with the knowledge that people wrote for similar ones, without training."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from argalign_ray.config.settings import ResourceSettings
from argalign_ray.errors import Unusable
from argalign_ray.irac.actions import normalize_claim
from argalign_ray.irac.claim_index import CHAT_HINT, Candidate, ClaimIndex
from argalign_ray.irac.embeddings import SentenceEmbedder
from argalign_ray.irac.reasoning import Pair
from argalign_ray.verification.inference import get_entailment_checker
from argalign_ray.verification.spec import ClaimInput

_MIN_CLAIM_SIMILARITY = 0.5
_CHECKED_CLAIM_COUNT, _LISTED_CLAIM_COUNT = 3, 8


class Retriever:
    """Indexes the pairs of a claim when that claim is first asked for."""

    def __init__(
        self, pairs: Sequence[Pair], resources: ResourceSettings, embedder: SentenceEmbedder
    ) -> None:
        self._embedder, self._checker = embedder, get_entailment_checker(resources)
        self._groups: dict[str, list[Pair]] = defaultdict(list)
        for pair in pairs:
            self._groups[normalize_claim(pair.claim)].append(pair)
        self._indexes: dict[str, ClaimIndex] = {}

    def list_candidates(self, query: Pair, count: int) -> list[Candidate]:
        """Return up to `count` reasonings with distinct knowledge, best first.

        Raises:
            Unusable: The corpus lacks the claim, or has no close premise for it.
        """
        if (key := self._match_claim(query.claim)) not in self._indexes:
            self._indexes[key] = ClaimIndex(self._groups[key], self._embedder, self._checker)
        return list(islice(self._indexes[key].iterate_candidates(query), count))

    def _match_claim(self, claim: str) -> str:
        """Return the key of the claim with the same action, or else of one that is equivalent.

        Vectors alone would match "ban whaling" with "allow whaling".
        """
        if (key := normalize_claim(claim)) in self._groups:
            return key
        keys = list(self._groups)
        claims = [pairs[0].claim for pairs in self._groups.values()]
        query, *vectors = self._embedder.embed_texts([claim, *claims])
        order = sorted(range(len(keys)), key=lambda index: -vectors[index] @ query)
        for index in order[:_CHECKED_CLAIM_COUNT]:
            if vectors[index] @ query >= _MIN_CLAIM_SIMILARITY:
                both = [ClaimInput(claim, [claims[index]]), ClaimInput(claims[index], [claim])]
                if self._checker.check_groups([both]) == [True]:
                    return keys[index]
        choices = "; ".join(claims[index] for index in order[:_LISTED_CLAIM_COUNT])
        raise Unusable(
            "the retrieval corpus lacks this claim", f"{CHAT_HINT}, or use one of: {choices}"
        )
