"""IRAC's reasonings."""

import os
from typing import Any

from argalign_ray.api.inputs import Inputs
from argalign_ray.config.loading import build_settings
from argalign_ray.config.settings import (
    ExplainSettings,
    split_resource_options,
)
from argalign_ray.corpus.sources.addresses import Address
from argalign_ray.corpus.sources.in_memory import normalize_inputs
from argalign_ray.irac.corpus import Corpus, read_corpus
from argalign_ray.pipelines.irac import explain as explanation
from argalign_ray.pipelines.irac.explainers import Explanation
from argalign_ray.pipelines.irac.train import build_reasoning_settings, train_on_corpus
from argalign_ray.stages.base import RAY_OPTIONS
from argalign_ray.storage.run import Run


def read_reasonings(inputs: Inputs) -> Corpus:
    """Read claims, premises and their reasonings.

    Args:
        inputs: IRAC's released files, or files or tables with one reasoning per row.

    Returns:
        The `pairs`, and the `skips` among the rows.

    Raises:
        UserError: An input does not exist, or has no usable row.
    """
    return read_corpus(normalize_inputs(inputs))


def train_reasoner(
    inputs: Inputs,
    out: Address,
    *,
    preset: str | None = None,
    references: str = "all",
    **options: Any,
) -> Run:
    """Fine-tune a generator of reasonings, as `argalign irac train` does.

    Args:
        inputs: As for `read_reasonings`.
        out: The model directory. The same call resumes it.
        preset: A preset's name or a YAML file; irac-bart-base by default.
        references: "all" reasonings of each pair, or "one" drawn for each epoch.
        options: The settings of `train`, and hardware options.

    Returns:
        The model directory.

    Raises:
        UserError: An option is invalid, or `out` holds a different run.
    """
    resources, values = split_resource_options("train_reasoner", options)
    settings = build_reasoning_settings(preset, values)
    return train_on_corpus(normalize_inputs(inputs), out, references, settings, resources)


def explain(
    claim: str,
    premise: str,
    *,
    model: Address | Run,
    candidates: int = 1,
    method: str = "plain",
    **options: Any,
) -> list[Explanation]:
    """Generate the unstated step from a claim to its premise, as `argalign irac explain` does.

    Args:
        claim: The claim.
        premise: The premise that supports it.
        model: A chat model such as `openai:NAME`, `retrieval:INPUT`, or a directory from
            `train_reasoner`. It stays loaded.
        candidates: The maximum number of distinct reasonings.
        method: "plain", or for a trained model "consensus" or "neighbours".
        options: A chat model's `examples`, `max_tokens` and `trust_remote_code`, and `device`,
            `precision` and `batch_tokens`.

    Returns:
        The reasonings, best first.

    Raises:
        Unusable: Retrieval has no close pair, or a request to a hosted model failed.
        UserError: An argument is invalid.
    """
    resources, values = split_resource_options("explain", options, *RAY_OPTIONS)
    settings, pair = (
        build_settings(ExplainSettings, values),
        explanation.validate_pair(claim, premise),
    )
    return explanation.explain_pair(pair, os.fspath(model), method, candidates, settings, resources)
