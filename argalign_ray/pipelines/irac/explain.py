"""`argalign irac explain`: resolves a model, and explains one claim and premise with it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, get_args

from argalign_ray.config.grids import Method
from argalign_ray.config.settings import ExplainSettings, ResourceSettings
from argalign_ray.corpus.sources.downloads import DATASETS, get_dataset
from argalign_ray.errors import Unusable, UserError, escape_control_characters
from argalign_ray.generators.base import GeneratorSpec
from argalign_ray.generators.chat import resolve_chat_model
from argalign_ray.generators.registry import find_generator_type
from argalign_ray.generators.reuse import reuse_generator
from argalign_ray.irac import chat
from argalign_ray.irac.corpus import hash_pairs, read_corpus
from argalign_ray.irac.reasoning import MAX_TEXT_LENGTH, Pair
from argalign_ray.pipelines.irac.explainers import (
    ChatExplainer,
    Explainer,
    Explanation,
    RetrievalExplainer,
    TrainedExplainer,
)
from argalign_ray.storage.location import Location
from argalign_ray.storage.run import find_run

log = logging.getLogger(__name__)

METHODS: tuple[Method, ...] = get_args(Method)
RETRIEVAL_PREFIX = "retrieval:"
RELEASED_DIRECTORY = "data/irac"
MAX_CANDIDATES = 64
MISSING_MODEL_MESSAGE = (
    "no model is named; for any claim, add --model HuggingFaceTB/SmolLM2-360M-Instruct (a 0.7 GB"
    " download) or --model openai:NAME; for IRAC's six topics, add"
    f" --model {RETRIEVAL_PREFIX}{RELEASED_DIRECTORY}"
)


def read_explained_pairs(address: str) -> list[Pair]:
    """Return the pairs that have a reasoning. The released corpus is downloaded if missing."""
    location = Location.parse(RELEASED_DIRECTORY)
    is_released = address.rstrip("/") == RELEASED_DIRECTORY
    if is_released and set(location.list_names()) < set(DATASETS["irac"][1]):
        get_dataset("irac", location)
    corpus = read_corpus([address])
    for skip in corpus.skips:
        log.warning("Skipped %s", escape_control_characters(skip))
    return [pair for pair in corpus.pairs if pair.reasonings]


def resolve_chat_reasoner(
    model: str, settings: Any, cache_directory: Location | None = None
) -> GeneratorSpec:
    """Raises `UserError` unless `model` is a chat model. See `resolve_chat_model`."""
    arguments = chat.PROMPT, settings, chat.LOCAL_MAX_TOKENS, cache_directory
    if spec := resolve_chat_model(model, *arguments):
        return spec
    hint = "name one, a directory from `irac train`, or retrieval:INPUT"
    raise UserError(f"{model} is not a chat model; {hint}")


def load_chat_explainer(
    spec: GeneratorSpec, examples: Sequence[Pair], resources: ResourceSettings
) -> ChatExplainer:
    return ChatExplainer(spec.load(resources), examples)


def explain_pair(
    pair: Pair,
    model: str | None,
    method: Any,
    count: int,
    settings: ExplainSettings,
    resources: ResourceSettings,
) -> list[Explanation]:
    """Return up to `count` explanations, best first. The model is cached for the next call.

    Args:
        pair: From `validate_pair`.
        model: A directory from `irac train`, "retrieval:INPUT", or a chat model.
        method: One of `METHODS`.

    Raises:
        UserError: An argument is invalid, the model cannot be loaded, or it has no answer.
    """
    if not model:
        raise UserError(MISSING_MODEL_MESSAGE)
    if method not in METHODS:
        raise UserError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
    if not 1 <= count <= MAX_CANDIDATES:
        raise UserError(f"candidates is {count}; set it to between 1 and {MAX_CANDIDATES}")
    (result,) = _get_explainer(model, settings, resources).explain_pairs([pair], method, count)
    if isinstance(result, Unusable):
        raise result
    return result


def _get_explainer(model: str, settings: ExplainSettings, resources: ResourceSettings) -> Explainer:
    is_retrieval, is_hosted = (
        model.startswith(RETRIEVAL_PREFIX),
        find_generator_type(model).is_hosted,
    )
    run = None if is_retrieval or is_hosted else find_run(Location.parse(model))
    if (is_retrieval or run) and (names := settings.model_dump(exclude_defaults=True)):
        raise UserError(f"only a chat model has {min(names)}; leave that setting out")
    if run:
        return _load_trained_explainer(run.location.address, str(run.manifest), resources)
    if is_retrieval:
        pairs = read_explained_pairs(model.removeprefix(RETRIEVAL_PREFIX))
        return _load_retrieval_explainer(_Corpus(hash_pairs(pairs), pairs), resources)
    examples = read_explained_pairs(settings.examples)
    spec = resolve_chat_reasoner(model, settings)
    with reuse_generator(model):
        return load_chat_explainer(spec, examples, resources)


def validate_pair(claim: str, premise: str) -> Pair:
    """Return the stripped pair. Raises Unusable if either text is empty or too long."""
    if not all(0 < len(text.strip()) <= MAX_TEXT_LENGTH for text in (claim, premise)):
        raise Unusable(f"give a claim and a premise, each of 1 to {MAX_TEXT_LENGTH:,} characters")
    return Pair(claim.strip(), premise.strip())


@lru_cache(maxsize=2)
def _load_trained_explainer(
    directory: str, manifest: str, resources: ResourceSettings
) -> Explainer:
    """`manifest` is only a cache key, so that a retrained directory is reloaded."""
    return TrainedExplainer(directory, resources)


@dataclass(frozen=True)
class _Corpus:
    """Pairs as a cache key, so that a changed file is indexed again."""

    digest: str
    pairs: Sequence[Pair] = field(compare=False)


@lru_cache(maxsize=1)
def _load_retrieval_explainer(corpus: _Corpus, resources: ResourceSettings) -> Explainer:
    return RetrievalExplainer(corpus.pairs, resources)
