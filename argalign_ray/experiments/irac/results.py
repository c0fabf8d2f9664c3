"""Collects and scores each system's output for each test pair of an IRAC grid."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import batched
from typing import Any

from argalign_ray.config.settings import ResourceSettings
from argalign_ray.errors import Unusable, UserError
from argalign_ray.experiments.irac.grid import OUT_OF_DOMAIN, IracGrid
from argalign_ray.irac.embeddings import SentenceEmbedder
from argalign_ray.irac.reasoning import Pair, Reasoning
from argalign_ray.metrics import bertscore, bleu, entailment
from argalign_ray.pipelines.irac.explain import METHODS
from argalign_ray.pipelines.irac.explainers import RetrievalExplainer
from argalign_ray.progress import iterate_with_progress
from argalign_ray.storage.run import Run
from argalign_ray.verification.inference import EntailmentChecker, get_entailment_checker
from argalign_ray.verification.spec import ClaimInput

_RESULTS_FILE = "results.json"
RETRIEVAL_SYSTEM = "retrieval"
CHAT_PREFIX = "chat, "
_BATCH_SIZE = 32
CHOSEN_SYSTEM = "in-domain, chosen"


@dataclass
class Output:
    """One system's output for one pair. The field names are keys of results.json."""

    text: str
    cut: list[str] = field(default_factory=list)
    bertscore: float | None = None
    follows: bool | None = None
    """Whether the pair's premise entails the outcome."""

    @property
    def reasoning(self) -> Reasoning | None:
        return Reasoning.parse(self.text)

    @property
    def knowledge(self) -> str:
        """The text that is scored. It is empty if `text` does not parse."""
        return reasoning.knowledge if (reasoning := self.reasoning) else ""


@dataclass
class Results:
    """The content of results.json, whose keys are the field names."""

    outputs: dict[str, dict[str, Output]]
    """By system name and then by pair id."""
    choices: list[dict[str, Any]]
    """For each fold, the chosen system and every system's BLEU-2 on the validation pairs."""
    topics: list[str]
    bertscore: str | None = None
    """The BERTScore signature, or None if BERTScore was not computed."""
    entailment: str | None = None
    """The same for `follows`."""
    references_follow: dict[str, list[bool]] = field(default_factory=dict)
    """`follows` for each reference reasoning, by pair id."""

    @classmethod
    def from_run(cls, run: Run) -> Results:
        """Load a grid's results. Raises UserError if the grid has not written them yet."""
        if not (file := run.location / _RESULTS_FILE).exists():
            raise UserError(f"{run.location} has no results yet; rerun its `grid` command first")
        stored = file.read_json()
        outputs = {
            system: {pair_id: Output(**fields) for pair_id, fields in by_pair.items()}
            for system, by_pair in stored.pop("outputs").items()
        }
        return cls(outputs, **stored)


def store_results(run: Run, grid: IracGrid, resources: ResourceSettings) -> None:
    """Write results.json from the finished trials, reusing the scores that it already has."""
    checker = get_entailment_checker(resources)  # Keeps the verifier loaded between the folds.
    results, file = _collect_results(run, grid, resources), run.location / _RESULTS_FILE
    stored = Results.from_run(run) if file.exists() else Results({}, [], [])
    cache = {(key, output.text): output for key, output in _list_outputs(stored)}
    model, checks_outcomes = grid.settings.bertscore, grid.settings.entailment
    results.bertscore = model and bertscore.format_signature(model)
    results.entailment = entailment.format_signature("follows") if checks_outcomes else None
    for key, output in _list_outputs(results):
        previous = cache.get((key, output.text), output)
        output.bertscore = previous.bertscore if stored.bertscore == results.bertscore else None
        output.follows = previous.follows if stored.entailment == results.entailment else None
    if stored.entailment == results.entailment:
        results.references_follow = stored.references_follow
    pairs = {pair.id: pair for topic in grid.folds for pair in grid.corpus.topics[topic]}
    if model:
        _add_missing_bertscores(results, pairs, model, resources)
    if checks_outcomes:
        _check_missing_outcomes(results, pairs, checker)
    file.write_json(asdict(results))


def _format_system_name(recipe: str, method: str) -> str:
    return recipe if recipe == OUT_OF_DOMAIN else f"in-domain, {recipe}, {method}"


def _collect_results(run: Run, grid: IracGrid, resources: ResourceSettings) -> Results:
    outputs: dict[str, dict[str, Output]] = defaultdict(dict)
    validation: dict[tuple[int, str], dict[str, Output]] = defaultdict(dict)
    embedder = SentenceEmbedder(resources.device)
    all_folds = [fold for folds in grid.folds.values() for fold in folds]
    for fold in iterate_with_progress(all_folds, RETRIEVAL_SYSTEM, "folds"):
        retrieval = RetrievalExplainer(fold.train + fold.validation, resources, embedder)
        for pair, result in zip(
            fold.test, retrieval.explain_pairs(fold.test, "plain", 1), strict=True
        ):
            outputs[RETRIEVAL_SYSTEM][pair.id] = Output(
                "" if isinstance(result, Unusable) else result[0].text
            )
    for item in grid.chat_trials:
        file = run.location / item.predictions
        rows = file.read_json()["outputs"]["plain"] if file.exists() else {}
        outputs[f"{CHAT_PREFIX}{item.system}"] |= {key: Output(*row) for key, row in rows.items()}
    for trial in grid.trials:
        file = run.location / trial.predictions
        predictions = file.read_json()["outputs"] if file.exists() else {}
        for method in METHODS if trial.number is not None else METHODS[:1]:
            # A system without predictions still gets an entry, so that reports show it as missing.
            system_outputs = outputs[system := _format_system_name(trial.recipe, method)]
            if by_pair := predictions.get(method):
                system_outputs |= {pair.id: Output(*by_pair[pair.id]) for pair in trial.fold.test}
                if trial.number is not None:
                    for pair in trial.fold.validation:
                        validation[trial.number, system][pair.id] = Output(*by_pair[pair.id])

    # One topic's fold has too few validation pairs for model selection, so pool all topics.
    systems = [_format_system_name(name, method) for name in grid.in_domain for method in METHODS]
    choices = []
    for index, folds in enumerate(zip(*grid.folds.values(), strict=True) if systems else ()):
        pairs, chosen = [pair for fold in folds for pair in fold.validation], outputs[CHOSEN_SYSTEM]
        finished = [system for system in systems if len(validation[index, system]) == len(pairs)]
        if scores := {name: _compute_bleu2(pairs, validation[index, name]) for name in finished}:
            best = max(scores, key=scores.__getitem__)
            choices.append({"fold": index, "chosen": best, "validation": scores})
            chosen |= {pair.id: outputs[best][pair.id] for fold in folds for pair in fold.test}
    return Results(outputs, choices, list(grid.folds))


def _compute_bleu2(pairs: Sequence[Pair], outputs: Mapping[str, Output]) -> float:
    texts = [outputs[pair.id].knowledge for pair in pairs]
    counts = bleu.count_ngrams(texts, [pair.references for pair in pairs])
    return float(bleu.compute_bleu(counts.sum(axis=0))[1])


def _list_outputs(results: Results) -> list[tuple[str, Output]]:
    return [entry for by_pair in results.outputs.values() for entry in by_pair.items()]


def _add_missing_bertscores(
    results: Results, pairs: Mapping[str, Pair], model: str, resources: ResourceSettings
) -> None:
    if not (pending := [entry for entry in _list_outputs(results) if entry[1].bertscore is None]):
        return
    scorer = bertscore.BertScorer(model, resources.device)
    pending.sort(key=lambda entry: entry[0])  # Systems often have equal outputs for a pair.
    for batch in batched(
        iterate_with_progress(pending, "BERTScore", "outputs"), _BATCH_SIZE, strict=False
    ):
        texts = [output.knowledge for _, output in batch]
        scores = scorer.score_outputs(texts, [pairs[pair_id].references for pair_id, _ in batch])
        for (_, output), score in zip(batch, scores, strict=True):
            output.bertscore = score


def _check_missing_outcomes(
    results: Results, pairs: Mapping[str, Pair], checker: EntailmentChecker
) -> None:
    """Set `follows` for the outputs and the references. Output that does not parse gets False."""
    references = {
        key: [Output(str(reasoning)) for reasoning in pair.reasonings]
        for key, pair in pairs.items()
        if key not in results.references_follow
    }
    entries = _list_outputs(results) + [
        (key, item) for key, row in references.items() for item in row
    ]
    pending = []
    for key, output in entries:
        if not (reasoning := output.reasoning):
            output.follows = False
        elif output.follows is None:
            pending.append((output, ClaimInput(reasoning.outcome, [pairs[key].premise])))
    for batch in batched(
        iterate_with_progress(pending, "outcomes", "outputs"), _BATCH_SIZE, strict=False
    ):
        for (output, _), result in zip(
            batch, checker.check_claims([item for _, item in batch]), strict=True
        ):
            output.follows = result is True
    results.references_follow |= {
        key: [bool(item.follows) for item in row] for key, row in references.items()
    }
