"""verify: the verifier's log-odds that a sentence is evidence for or against the conclusion."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from argalign_ray.aligners.base import AlignerResult, Scores
from argalign_ray.config.settings import ResourceSettings
from argalign_ray.errors import Unusable
from argalign_ray.records import Abstract
from argalign_ray.verification.sources import EvidenceSource
from argalign_ray.verification.spec import Judgement, VerifierSpec


class VerifierAligner:
    names: Sequence[str] = ("verify",)
    precision: str | None = "float32"
    """In 16 bits, the judge's evidence is exact, but the order of the sentences is not."""

    def __init__(self, model: VerifierSpec, resources: ResourceSettings) -> None:
        self.judge = model.load(resources.model_copy(update={"precision": self.precision}))

    def score(self, abstracts: Sequence[Abstract], k: int) -> list[AlignerResult]:
        sources = (EvidenceSource(replace(item, body_passages=[])) for item in abstracts)
        groups = [
            [part.claim_input for parts in source.claim_parts for part in parts]
            for source in sources
        ]
        inputs = [item for group in groups for item in group]
        results = iter(self.judge.call_with_model(lambda judge: judge(inputs)))
        return [_combine_judgements(list(islice(results, len(group)))) for group in groups]


def _combine_judgements(results: Sequence[Judgement | Unusable]) -> AlignerResult:
    """Return each sentence's highest margin over the claims."""
    if error := next((result for result in results if isinstance(result, Unusable)), None):
        return error
    values = np.max([item.margins for item in results if isinstance(item, Judgement)], axis=0)
    return {"verify": Scores(values, values, threshold=0)}
