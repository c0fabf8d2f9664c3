"""The models behind `/v1/reason`, and the examples that each of them can explain."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from argalign_ray.config.settings import ResourceSettings
from argalign_ray.errors import Unusable
from argalign_ray.generators.base import GeneratorSpec
from argalign_ray.generators.local import LocalGenerator
from argalign_ray.irac.actions import normalize_claim
from argalign_ray.irac.reasoning import Pair
from argalign_ray.pipelines.irac import explain
from argalign_ray.pipelines.irac.explainers import (
    ChatExplainer,
    RetrievalExplainer,
    TrainedExplainer,
)
from argalign_ray.pipelines.irac.train import TRAINING_PAIRS_FILE
from argalign_ray.service.settings import ServeSettings
from argalign_ray.service.workers import Worker
from argalign_ray.stages.generate import GenerateStage
from argalign_ray.storage.run import Run

_EXAMPLE_COUNT = 2
_INVENTED_PAIRS = (
    Pair("We should ban whaling", "Whales are nearly extinct."),
    Pair("We should abolish zoos", "Animals become stressed in small enclosures."),
    Pair("We should ban plastic bags", "Bags end up in the sea and choke turtles."),
    Pair("We should build cycle lanes", "Too many cyclists are killed on the roads."),
)
"""A model's own pairs may be private, whereas the OpenAPI description is public."""


class Reasoner(NamedTuple):
    create_worker: Callable[[], Worker]
    examples: list[dict[str, str]]


def _build_reasoner(load: Callable[[], Any], method: str, pairs: Sequence[Pair]) -> Reasoner:
    examples = [{"claim": pair.claim, "premise": pair.premise} for pair in pairs[:_EXAMPLE_COUNT]]
    return Reasoner(partial(Worker, load, method), examples)


def _list_covered_examples(corpus: Sequence[Pair]) -> list[Pair]:
    claims = {normalize_claim(pair.claim) for pair in corpus}
    return [pair for pair in _INVENTED_PAIRS if normalize_claim(pair.claim) in claims]


def resolve_retrieval(address: str, resources: ResourceSettings) -> Reasoner:
    corpus = explain.read_explained_pairs(address.removeprefix(explain.RETRIEVAL_PREFIX))
    pairs = _list_covered_examples(corpus)
    trial = RetrievalExplainer(corpus, ResourceSettings(device="cpu")).explain_pairs(
        pairs, "plain", 1
    )
    pairs = [
        pair for pair, result in zip(pairs, trial, strict=True) if not isinstance(result, Unusable)
    ]
    return _build_reasoner(partial(RetrievalExplainer, corpus, resources), "explain_pairs", pairs)


def resolve_trained(run: Run, resources: ResourceSettings) -> Reasoner:
    corpus = explain.read_explained_pairs((run.location / TRAINING_PAIRS_FILE).address)
    load = partial(TrainedExplainer, run.location.address, resources)
    return _build_reasoner(load, "explain_pairs", _list_covered_examples(corpus))


def resolve_chat(address: str, settings: ServeSettings, spec: GeneratorSpec | None) -> Reasoner:
    """With the `spec` of its conclusions, a local model's worker serves both tasks."""
    chat_spec = explain.resolve_chat_reasoner(address, settings)
    arguments = chat_spec, explain.read_explained_pairs(settings.examples), settings.resources
    if spec:
        return _build_reasoner(
            partial(_SharedChatModel, spec, *arguments), "process_items", _INVENTED_PAIRS
        )
    return _build_reasoner(
        partial(explain.load_chat_explainer, *arguments), "explain_pairs", _INVENTED_PAIRS
    )


class _SharedChatModel:
    """Writes conclusions and reasonings with one copy of the weights."""

    def __init__(
        self,
        spec: GeneratorSpec,
        chat_spec: GeneratorSpec,
        examples: Sequence[Pair],
        resources: ResourceSettings,
    ) -> None:
        self.stage = GenerateStage.from_spec(spec, resources)
        generator = self.stage.generator.model
        assert isinstance(generator, LocalGenerator)
        self.explainer = ChatExplainer(generator.with_config(chat_spec.config), examples)

    def process_items(self, items: Sequence[Any], *options: Any) -> Sequence[Any]:
        if isinstance(items[0], Pair):
            return self.explainer.explain_pairs(items, *options)
        return self.stage.generate_conclusions(items)
