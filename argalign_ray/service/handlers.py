"""Turns one item of a request into its result, through the deployments."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from argalign_ray.aligners.ensemble import AlignerEnsembleSpec
from argalign_ray.corpus.readers.claims import parse_claims
from argalign_ray.corpus.readers.rows import parse_row, parse_sentences
from argalign_ray.corpus.text.body import parse_body_text
from argalign_ray.errors import Unusable
from argalign_ray.metrics.base import get_skip_reason
from argalign_ray.metrics.rouge import ROUGE
from argalign_ray.pipelines.irac.explain import validate_pair
from argalign_ray.records import Abstract, Record, convert_to_row, require_abstract, update_record
from argalign_ray.roles.conclusion_detection import restore_unheaded_records
from argalign_ray.service import schemas
from argalign_ray.service.model_registry import (
    VERIFIER_DEPLOYMENT,
    ModelRegistry,
    get_aligner_deployment,
)
from argalign_ray.service.workers import InferenceRequest
from argalign_ray.stages.align import AlignStage
from argalign_ray.verification.claims import ClaimAssigner

Result = dict[str, Any]


@dataclass(frozen=True)
class Handlers:
    registry: ModelRegistry
    deployments: Mapping[str, Callable[[InferenceRequest], Awaitable[Any]]]

    async def handle_verify(self, item: schemas.VerifyItem) -> Result:
        row = item.model_dump(include={"id", "abstract", "premise", "conclusion"})
        record = parse_row(row, "request", is_single=True)
        if item.body is not None:
            passages = await asyncio.to_thread(parse_body_text, item.body)
            record = update_record(record, body_passages=passages)
        claims = [] if item.claims is None else parse_claims(item.claims)
        return await self.verify_record(record, claims, full_text=True)

    async def verify_record(self, record: Record, claims: list[str], full_text: bool) -> Result:
        """Check `claims`, or else the conclusion, against the body if `record` has one."""
        settings = self.registry.settings
        if not settings.verify:
            raise Unusable("this server does not verify claims; start it without verify=false")
        abstract = require_abstract(
            ClaimAssigner(claims, full_text=full_text).assign_claims(record)
        )
        _check_limits(abstract.premise + abstract.conclusion)
        if not abstract.conclusion:
            if not settings.infer_conclusions:
                require_abstract(record)
            abstract = await self._call_deployment("roles", abstract, None, ())
        return convert_to_row(await self._call_deployment(VERIFIER_DEPLOYMENT, abstract), "verify")

    async def handle_align(self, item: schemas.AlignItem) -> Result:
        return convert_to_row(await self._align_item(item, item.k), "align")

    async def handle_conclude(self, item: schemas.ConcludeItem) -> Result:
        model = self.registry.get_model(item.model, "conclusion")
        _check_limits(premise := parse_sentences({"premise": item.premise}, "premise"))
        selected = item.selected or list(range(len(premise)))
        if not all(0 <= index < len(premise) for index in selected):
            raise Unusable(f"selected must list indices from 0 to {len(premise) - 1}")
        abstract = Abstract("", premise, [], selected={"": selected})
        result = await self._call_deployment(model.deployment, (abstract, ""))
        return {"model": model.name, "prediction": result.prediction, "cut": result.cut}

    async def handle_sufficiency(self, item: schemas.SufficiencyItem) -> Result:
        model = self.registry.get_model(item.model, "conclusion")
        abstract = await self._align_item(item, item.k or model.k)
        if reason := get_skip_reason(self.registry.metrics, abstract):
            raise Unusable(reason)

        async def evaluate_selection(name: str) -> tuple[Abstract, Result]:
            result = await self._call_deployment(model.deployment, (abstract, name))
            (values,) = ROUGE.score_predictions([result])
            scores = dict(zip(ROUGE.columns, values, strict=True))
            for metric in self.registry.metrics[1:]:
                values = await self._call_deployment(f"metric-{metric.name}", result, name)
                scores |= zip(metric.columns, values, strict=True)
            return result, {"prediction": result.prediction, "cut": result.cut, **scores}

        results = await asyncio.gather(*map(evaluate_selection, abstract.selected))
        predictions = dict(zip(abstract.selected, (row for _, row in results), strict=True))
        summary = {"model": model.name, "trained_on": results[0][0].trained_on}
        return convert_to_row(abstract, "align") | summary | {"predictions": predictions}

    async def handle_reason(self, item: schemas.ReasonItem) -> Result:
        model = self.registry.get_model(item.model, "reasoning")
        pair = validate_pair(item.claim, item.premise)
        results = await self._call_deployment(model.deployment, pair, item.method, item.candidates)
        return {"model": model.name, "explanations": list(map(asdict, results))}

    async def _align_item(self, item: schemas.AlignItem, k: int | None) -> Abstract:
        settings, names = self.registry.settings, self.registry.get_aligners(item.aligners)
        row = item.model_dump(include={"id", "abstract", "premise", "conclusion"})
        record = parse_row(row, "request", is_single=True)
        (record,) = restore_unheaded_records([record]) if settings.infer_conclusions else [record]
        abstract = require_abstract(record)
        _check_limits(abstract.premise + abstract.conclusion)
        if not abstract.conclusion:  # With no aligners, the stage only infers the conclusion.
            abstract = await self._call_deployment("roles", abstract, None, ())

        async def run_aligners(deployment: str | None) -> Abstract:
            group = tuple(name for name in names if get_aligner_deployment(name) == deployment)
            if deployment:
                return await self._call_deployment(deployment, abstract, k, group)
            seed = settings.seed if item.seed is None else item.seed
            spec = AlignerEnsembleSpec.resolve(settings.to_align_settings(*group, seed=seed))
            stage = AlignStage.from_spec(spec, settings.resources)
            return require_abstract(stage.process_records([abstract], k)[0])

        results = await asyncio.gather(*map(run_aligners, set(map(get_aligner_deployment, names))))
        by_name = {name: result for result in results for name in result.scores}
        scores = {name: by_name[name].scores[name] for name in names}
        return replace(abstract, scores=scores, selected={n: by_name[n].selected[n] for n in names})

    async def _call_deployment(self, deployment: str, item: Any, *options: Any) -> Any:
        result = await self.deployments[deployment](InferenceRequest(item, options))
        if isinstance(result, Exception):
            raise result
        return require_abstract(result)  # Raises for a `Skip`, and returns anything else.


def _check_limits(sentences: list[str]) -> None:
    if len(sentences) > schemas.MAX_SENTENCES or sum(map(len, sentences)) > schemas.MAX_CHARACTERS:
        limits = f"{schemas.MAX_SENTENCES} sentences and {schemas.MAX_CHARACTERS:,} characters"
        raise Unusable(f"an item is limited to {limits}")
