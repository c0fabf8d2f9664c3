"""`argalign agreement`: how aligners rank the sentences that people linked to a conclusion."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from itertools import combinations
from tempfile import TemporaryDirectory

import numpy as np

from argalign_ray.aligners.ensemble import AlignerEnsembleSpec
from argalign_ray.aligners.registry import get_aligner_type
from argalign_ray.config.settings import AlignSettings, ResourceSettings
from argalign_ray.corpus.deduplication import deduplicate_records
from argalign_ray.corpus.readers.brat import HUMAN_SELECTION, read_brat
from argalign_ray.corpus.sources.addresses import Address
from argalign_ray.execution.executor import Executor
from argalign_ray.metrics import statistics
from argalign_ray.metrics.ranking import compute_average_precision, compute_chance_precision
from argalign_ray.metrics.statistics import Array
from argalign_ray.pipelines.align import align_dataset, apply_custom_aligners
from argalign_ray.pipelines.dataset import Dataset
from argalign_ray.records import Abstract, Skip
from argalign_ray.stages.align import validate_align_settings
from argalign_ray.storage.location import Location
from argalign_ray.storage.run import Run

POSITION, CHANCE = "later first", "chance"
_RESULT_FILE = "agreement.json"
DEFAULT_ALIGNERS = ("support", "npmi", "csim", "overlap")


@dataclass(frozen=True)
class RankingScore:
    """Mean average precision, with a 95% bootstrap interval over the abstracts."""

    name: str
    value: float
    interval: list[float | None]
    over_position: float | None = None
    p: float | None = None
    """Of a paired t-test against the position baseline, with Holm's correction."""


@dataclass(frozen=True)
class RankingComparison:
    """The paired difference `name` - `against`, with its 95% interval."""

    name: str
    against: str
    difference: float
    interval: list[float | None]
    p: float
    """Of a paired t-test, with Holm's correction over all pairs."""


@dataclass(frozen=True)
class Agreement:
    """The result of `agreement`.

    Attributes:
        abstracts: The number of abstracts that were scored.
        aligners: Each one's `name`, mean average precision as `value`, its `interval`, its
            difference `over_position` from the position baseline, and that difference's `p`.
        baselines: The same for ranking by position, and by chance.
        skipped: The abstracts that were not scored.
        comparisons: For each pair of rankings, the better one's `name`, the other as `against`,
            and their `difference` with its `interval` and `p`.
    """

    abstracts: int
    aligners: list[RankingScore]
    baselines: list[RankingScore]
    skipped: list[Skip]
    comparisons: list[RankingComparison]


def read_agreement(run: Run) -> Agreement | None:
    """Return the result that `agreement --out` has stored in `run`, if any."""
    if not (file := run.location / _RESULT_FILE).exists():
        return None
    stored = file.read_json()
    aligners, baselines = (
        [RankingScore(**row) for row in stored[key]] for key in ("aligners", "baselines")
    )
    comparisons = [RankingComparison(**row) for row in stored["comparisons"]]
    return Agreement(stored["abstracts"], aligners, baselines, list(run.skips()), comparisons)


def evaluate_agreement(
    directories: Sequence[Address],
    settings: AlignSettings,
    resources: ResourceSettings,
    output_directory: Address | None = None,
) -> Agreement:
    """Score `settings.aligners` on directories of brat annotations, in this process.

    `output_directory` gets a resumable run of `align`, and the result.
    """
    validate_align_settings(settings)
    executor = Executor(resources.with_workers(0))
    records = (record for path in directories for record in read_brat(Location.parse(path)))
    with ExitStack() as stack:
        address = output_directory or stack.enter_context(TemporaryDirectory(prefix="argalign-"))
        location = executor.validate_output_directory(address)
        if not output_directory:
            location = replace(
                location, label=", ".join(map(str, map(Location.parse, directories)))
            )
        source = stack.enter_context(
            Dataset.from_records(deduplicate_records(records), directories)
        )
        dataset = stack.enter_context(apply_custom_aligners(source, location, settings, executor))
        spec = AlignerEnsembleSpec.resolve(settings.without_custom_aligners())
        run = align_dataset(dataset, location, spec, executor)
        values = np.array([_compute_precisions(abstract, settings) for abstract in run.records()])
        result = _summarize_precisions(values, settings.aligners, list(run.skips()))
        (location / _RESULT_FILE).write_json(asdict(replace(result, skipped=[])))
    return result


def _summarize_precisions(values: Array, aligners: Sequence[str], skips: list[Skip]) -> Agreement:
    """`values` has a row per abstract, and a column per aligner and then per baseline."""
    differences = values[:, :-2] - values[:, -2:-1]
    p_values = statistics.apply_holm_correction(statistics.compute_paired_p_values(differences))
    tests = zip(differences.mean(0).tolist(), p_values.tolist(), strict=True)
    (means,) = statistics.estimate_means([values])
    scores = [
        RankingScore(name, mean.value, [mean.low, mean.high], *next(tests, ()))
        for name, mean in zip([*aligners, POSITION, CHANCE], means, strict=True)
    ]
    pairs = list(combinations(np.argsort(-values.mean(0), kind="stable"), 2))
    differences = np.column_stack([values[:, left] - values[:, right] for left, right in pairs])
    p_values = statistics.apply_holm_correction(statistics.compute_paired_p_values(differences))
    rows = zip(pairs, statistics.estimate_means([differences])[0], p_values.tolist(), strict=True)
    comparisons = [
        RankingComparison(scores[left].name, scores[right].name, value, [low, high], p_value)
        for (left, right), (value, low, high), p_value in rows
    ]
    return Agreement(len(values), scores[:-2], scores[-2:], skips, comparisons)


def _compute_precisions(abstract: Abstract, settings: AlignSettings) -> list[float]:
    indices, relevant = range(len(abstract.premise)), abstract.selected[HUMAN_SELECTION]
    rankings = []
    for name in settings.aligners:
        scores = abstract.scores[name]
        is_descending = get_aligner_type(name, settings).higher_is_better
        rankings.append(sorted(indices, key=scores.__getitem__, reverse=is_descending))
    rankings.append(list(reversed(indices)))
    precisions = [compute_average_precision(ranking, relevant) for ranking in rankings]
    return [*precisions, compute_chance_precision(len(indices), len(relevant))]
