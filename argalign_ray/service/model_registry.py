"""The models behind a server, validated and pinned once before anything starts."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from argalign_ray.aligners.ensemble import AlignerEnsembleSpec
from argalign_ray.aligners.registry import ALIGNERS
from argalign_ray.config.loading import build_settings
from argalign_ray.config.settings import DecodingSettings, VerifySettings
from argalign_ray.errors import Unusable, UserError
from argalign_ray.generators.model_config import GeneratorConfig
from argalign_ray.generators.registry import find_generator_type, resolve_generator
from argalign_ray.metrics.base import Metric
from argalign_ray.metrics.registry import resolve_metrics
from argalign_ray.pipelines.irac.explain import RETRIEVAL_PREFIX
from argalign_ray.pipelines.irac.train import TASK
from argalign_ray.records import Abstract
from argalign_ray.service import reasoners
from argalign_ray.service.settings import ServeSettings
from argalign_ray.service.workers import Worker
from argalign_ray.stages.align import AlignStage, validate_align_settings
from argalign_ray.stages.generate import GenerateStage
from argalign_ray.stages.verify import VerificationSpec, VerifyStage
from argalign_ray.storage.location import Location
from argalign_ray.storage.run import find_run

VERIFIER_DEPLOYMENT = "verifier"
Task = Literal["conclusion", "reasoning"]


@dataclass(frozen=True)
class ServedModel:
    """A model that requests may name. `GET /v1/models` prints its fields."""

    name: str
    task: Task
    k: int | None = None
    examples: list[dict[str, str]] = field(default_factory=list)
    """For a reasoning model, invented arguments that it can explain."""

    @property
    def deployment(self) -> str:
        return f"model-{self.name}"


def get_aligner_deployment(name: str) -> str | None:
    """Return the deployment of an aligner; None for a baseline, which runs in the ingress."""
    if name not in ALIGNERS:
        return "functions"
    return "verify-aligner" if ALIGNERS[name].model == VERIFIER_DEPLOYMENT else ALIGNERS[name].model


def _load_metric(metric: Metric) -> Metric:
    """A metric loads its model on first use, which would delay a request of a ready server."""
    metric = copy(metric)
    if metric.uses_model:
        metric.score_predictions(
            [Abstract("", ["Pain fell."], ["It helps."], prediction="It helps.")]
        )
    return metric


@dataclass(frozen=True)
class ModelRegistry:
    settings: ServeSettings
    metrics: list[Metric]
    models: list[ServedModel] = field(default_factory=list)
    """A local chat model has an entry for each task."""
    workers: dict[str, Callable[[], Worker]] = field(default_factory=dict)
    """By deployment."""
    verifier_validation: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def resolve(cls, settings: ServeSettings) -> ModelRegistry:
        validate_align_settings(settings)
        registry = cls(settings, resolve_metrics(settings.metrics, settings.resources))
        for metric in registry.metrics[1:]:  # ROUGE is fast enough to run in the ingress.
            create_worker = partial(Worker, partial(_load_metric, metric), "score_predictions")
            registry.workers[f"metric-{metric.name}"] = create_worker
        for name, address in settings.models.items():
            registry._add_generator(name, address)
        names = settings.aligners + ["support"] * settings.infer_conclusions
        for deployment in dict.fromkeys(filter(None, map(get_aligner_deployment, names))):
            group = [name for name in names if get_aligner_deployment(name) == deployment]
            spec = AlignerEnsembleSpec.resolve(settings.to_align_settings(*group))
            load = partial(AlignStage.from_spec, spec, settings.resources)
            registry.workers[deployment] = partial(Worker, load, "process_records")
        if settings.verify:
            registry._add_verifier()
        return registry

    def _add_verifier(self) -> None:
        name, resources = self.settings.verifier, self.settings.resources
        if find_generator_type(name or "").is_hosted:
            raise UserError(f"the server cannot offer the hosted model {name}; name a local one")
        options = self.settings.model_dump(include={"roles_model", "trust_remote_code"})
        spec = VerificationSpec.resolve(VerifySettings(model=name, full_text=True, **options))
        load = partial(VerifyStage.from_spec, spec, resources)
        self.workers[VERIFIER_DEPLOYMENT] = partial(Worker, load, "process_records")
        self.verifier_validation.update(spec.judge.validation)

    def _add_generator(self, name: str, address: str) -> None:
        settings, resources = self.settings, self.settings.resources
        is_retrieval, is_hosted = (
            address.startswith(RETRIEVAL_PREFIX),
            find_generator_type(address).is_hosted,
        )
        run = None if is_retrieval or is_hosted else find_run(Location.parse(address))
        if is_retrieval:
            reasoner = reasoners.resolve_retrieval(address, resources)
        elif is_hosted:
            reasoner = reasoners.resolve_chat(address, settings, None)
        elif run and GeneratorConfig.from_run(run).task == TASK:
            reasoner = reasoners.resolve_trained(run, resources)
        else:
            # An absolute address, since a replica has another working directory.
            address = run.location.address if run else address
            options = settings.model_dump(include={"trust_remote_code"})
            spec = resolve_generator(address, build_settings(DecodingSettings, options))
            self.models.append(model := ServedModel(name, "conclusion", spec.config.k))
            if not spec.config.chat or spec.config.seq2seq:
                load = partial(GenerateStage.from_spec, spec, resources)
                self.workers[model.deployment] = partial(Worker, load, "generate_conclusions")
                return
            reasoner = reasoners.resolve_chat(address, settings, spec)
        self.models.append(model := ServedModel(name, "reasoning", examples=reasoner.examples))
        self.workers[model.deployment] = reasoner.create_worker

    def get_model(self, name: str | None, task: Task) -> ServedModel:
        """Return the model that a request names, or else the only one for `task`.

        A chat model that also writes conclusions is the default reasoner only if there is no other.
        """
        if not (models := {model.name: model for model in self.models if model.task == task}):
            hint = "start it with --model NAME=DIR"
            raise Unusable(f"this server has no model that writes {task}s; {hint}")
        shared_names = {model.name for model in self.models if model.task == "conclusion"}
        if name is None and len(defaults := models.keys() - shared_names or models) == 1:
            (name,) = defaults
        if name not in models:
            raise Unusable(f"set model to one of: {', '.join(models)}")
        return models[name]

    def get_aligners(self, names: list[str] | None) -> list[str]:
        """Return the aligners that a request names, or else the server's first."""
        if not set(names or ()) <= set(self.settings.aligners):
            raise Unusable(f"choose aligners from: {', '.join(self.settings.aligners)}")
        return list(dict.fromkeys(names or self.settings.aligners[:1]))
