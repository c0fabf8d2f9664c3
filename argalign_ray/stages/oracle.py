"""Generates from every subset of k premise sentences, and keeps the best subset."""

import random
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import batched, combinations, islice
from math import comb

from argalign_ray.aligners.ensemble import AlignerEnsemble, AlignerEnsembleSpec
from argalign_ray.config.settings import OracleSettings, ResourceSettings
from argalign_ray.errors import Unusable
from argalign_ray.generators.base import GeneratorSpec, Prediction
from argalign_ray.generators.prompts import format_premise
from argalign_ray.metrics.base import Metric
from argalign_ray.metrics.rouge import UNSCORABLE, RougeReference, get_ranking_score
from argalign_ray.records import Abstract, Record
from argalign_ray.stages.generate import ConclusionGenerator

ORACLE = "oracle"
MIN_BATCH_SIZE = 256
"""Texts per call to the generator. One short abstract has too few subsets to fill a batch."""
_METRIC_BATCH_SIZE = 8
Subset = tuple[int, ...]


def count_subsets(abstracts: Iterable[Abstract], k: int, max_subsets: int) -> int:
    """Return the number of texts that the oracle generates for `abstracts`."""
    return sum(min(max(1, comb(len(abstract.premise), k)), max_subsets) for abstract in abstracts)


def list_subsets(
    abstract: Abstract, settings: OracleSettings, required: Collection[Subset] = ()
) -> list[Subset]:
    """Return all subsets in order, or a sample of `max_subsets` that includes `required`."""
    indices = range(len(abstract.premise))
    k = min(settings.k, len(indices))
    if comb(len(indices), k) <= settings.max_subsets:
        return list(combinations(indices, k))
    generator, subsets = random.Random(f"{settings.seed}:{abstract.id}:subsets"), set(required)
    while len(subsets) < settings.max_subsets:
        subsets.add(tuple(sorted(generator.sample(indices, k))))
    return sorted(subsets)


class OracleStage:
    """Generates for a few abstracts at a time, so that its memory does not grow with the input."""

    def __init__(
        self,
        spec: GeneratorSpec,
        resources: ResourceSettings,
        settings: OracleSettings,
        ensemble: AlignerEnsembleSpec | None,
        metric: Metric | None,
    ) -> None:
        """`metric` ranks the subsets; without one, the ROUGE that `settings.metric` names does."""
        self.metric = metric and metric.resolve(resources)
        self.ensemble = ensemble and AlignerEnsemble(ensemble, resources)
        self.generator, self.settings = ConclusionGenerator(spec, resources), settings
        self.precision = self.generator.model.precision

    def process_records(self, abstracts: Sequence[Abstract]) -> list[Record]:
        results: list[Record] = []
        pending: list[tuple[Abstract, list[Subset]]] = []
        for record in self.ensemble(abstracts) if self.ensemble else abstracts:
            if not isinstance(record, Abstract):
                results.append(record)
            elif not RougeReference(record.conclusion_text).can_score:
                results.append(record.to_skip(Unusable(UNSCORABLE)))
            else:
                required = self._get_selections(record).values()
                pending.append((record, list_subsets(record, self.settings, required)))
            if sum(len(subsets) for _, subsets in pending) >= MIN_BATCH_SIZE:
                results += self._search_batch(pending)
                pending = []
        return [*results, *self._search_batch(pending)]

    def _get_selections(self, abstract: Abstract) -> dict[str, Subset]:
        names = self.settings.aligners or ()
        return {name: tuple(sorted(abstract.selected[name])) for name in names}

    def _search_batch(self, batch: Sequence[tuple[Abstract, list[Subset]]]) -> Iterator[Record]:
        gap_token = self.generator.config.gap_token
        pairs = ((abstract.premise, subset) for abstract, subsets in batch for subset in subsets)
        sources = [format_premise(premise, subset, ORACLE, gap_token) for premise, subset in pairs]
        results = iter(self.generator.model(sources))
        for abstract, subsets in batch:
            outputs = dict(zip(subsets, islice(results, len(subsets)), strict=True))
            predictions = {s: item for s, item in outputs.items() if isinstance(item, Prediction)}
            error = next((item for item in outputs.values() if isinstance(item, Unusable)), None)
            yield abstract.to_skip(error) if error else self._select_best(abstract, predictions)

    def _select_best(self, abstract: Abstract, predictions: dict[Subset, Prediction]) -> Record:
        rouge, selections = RougeReference(abstract.conclusion_text), self._get_selections(abstract)
        texts = {prediction.text for prediction in predictions.values()}
        objective = "mean" if self.metric else self.settings.metric
        scores = {text: get_ranking_score(rouge(text), objective) for text in texts}
        ranked = sorted(predictions, key=lambda subset: -scores[predictions[subset].text])
        best = (
            _find_best_subset(self.metric, abstract, ranked, predictions)
            if self.metric
            else ranked[0]
        )
        if isinstance(best, Unusable):
            return abstract.to_skip(best)
        abstract = replace(
            abstract,
            selected={name: list(subset) for name, subset in {ORACLE: best, **selections}.items()},
            predictions={name: predictions[subset].text for name, subset in selections.items()},
            subsets=len(predictions),
            sampled=len(predictions) < comb(len(abstract.premise), len(best)),
        )
        return self.generator.attach_prediction(abstract, predictions[best])


def _find_best_subset(
    metric: Metric, abstract: Abstract, subsets: list[Subset], predictions: dict[Subset, Prediction]
) -> Subset | Unusable:
    """Return the first of `subsets` with the best score, which ends the search if it is maximal."""
    scores: dict[Subset, float] = {}
    for batch in batched(subsets, _METRIC_BATCH_SIZE, strict=False):
        candidates = [
            replace(abstract, selected={ORACLE: list(subset)}, prediction=predictions[subset].text)
            for subset in batch
        ]
        for subset, row in zip(batch, metric.score_predictions(candidates, ORACLE), strict=True):
            if isinstance(row, Unusable):
                return row
            scores[subset] = metric.sign * row[0]
        if metric.max_score in scores.values():
            break
    return max(scores, key=scores.__getitem__)
