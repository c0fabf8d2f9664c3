"""Invented inputs, for the page and for the OpenAPI description."""

import json
from functools import cache
from typing import Any

from argalign_ray.corpus.sources.addresses import SAMPLE
from argalign_ray.service.model_registry import ModelRegistry

_NAMES = ("Night cramps", "Text reminders", "Blood donors")
_CLAIM = "Stretching makes night cramps more frequent."


@cache
def load_abstracts(can_infer_conclusions: bool) -> dict[str, str]:
    rows = map(json.loads, SAMPLE.read_text(encoding="utf-8").splitlines())
    with_headings = {
        name: f"BACKGROUND: {' '.join(row['premise'][:2])}\n"
        f"METHODS: {' '.join(row['premise'][2:4])}\n"
        f"RESULTS: {' '.join(row['premise'][4:])}\n"
        f"CONCLUSIONS: {' '.join(row['conclusion'])}"
        for name, row in zip(_NAMES, rows, strict=False)
    }
    row = next(rows)
    without_headings = {"No headings": " ".join(row["premise"] + row["conclusion"])}
    return with_headings | (without_headings if can_infer_conclusions else {})


def build_bodies(route: str, task: str, registry: ModelRegistry) -> dict[str, Any]:
    """Return the route's example bodies, which work unchanged; none if the server lacks a model."""
    texts = list(load_abstracts(False).values())
    bodies: list[dict[str, Any]] = [{"abstract": text, "k": 3} for text in texts[:2]]
    models = [model for model in registry.models if model.task == task]
    if route == "verify":
        bodies = [{"abstract": texts[0]}, {"abstract": texts[0], "claims": [_CLAIM]}]
        bodies *= registry.settings.verify
    elif route == "reason":
        bodies = [body | {"model": model.name} for model in models for body in model.examples]
    elif task:
        if route == "conclude":
            premise = json.loads(SAMPLE.read_text(encoding="utf-8").partition("\n")[0])["premise"]
            bodies = [{"premise": premise}, {"premise": premise, "selected": [4, 5]}]
        bodies = [body | {"model": model.name} for model in models[:1] for body in bodies]
    return {"One item": {"value": bodies[0]}, "A list": {"value": bodies[:2]}} if bodies else {}
