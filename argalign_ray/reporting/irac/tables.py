"""Table 3 of the IRAC paper with the published values, and significance tests between systems."""

from collections.abc import Mapping, Sequence
from itertools import chain, product
from typing import NamedTuple

import numpy as np

from argalign_ray.experiments.irac.grid import OUT_OF_DOMAIN
from argalign_ray.experiments.irac.results import (
    CHAT_PREFIX,
    CHOSEN_SYSTEM,
    RETRIEVAL_SYSTEM,
    Output,
    Results,
)
from argalign_ray.irac.consensus import tokenize_words
from argalign_ray.irac.reasoning import Pair
from argalign_ray.metrics import bleu, statistics
from argalign_ray.metrics.statistics import SIGNIFICANCE_LEVEL, Array
from argalign_ray.reporting.significance import format_p_value
from argalign_ray.reporting.table import MISSING, Cell, Table

_METRIC_NAMES = ("BLEU-1", "BLEU-2", "BERTScore", "Outcome follows")
_PERCENTAGE_NAMES = ("% parse", "% distinct", "% distinct chains")
_REFERENCES = "people's references"
_PUBLISHED_SYSTEMS = (OUT_OF_DOMAIN, "plain", CHOSEN_SYSTEM)
TOPIC_MEAN = "mean of topics"
# Out-of-domain and in-domain scores from Singh, Inoue, Mim, Naito and Inui (LREC 2022).
_PUBLISHED_SCORES = {
    "zoos": ((0.21, 0.04, 0.16), (0.44, 0.28, 0.37)),
    "whaling": ((0.16, 0.03, 0.20), (0.40, 0.24, 0.37)),
    "cannabis": ((0.33, 0.10, 0.19), (0.45, 0.21, 0.48)),
    "compulsory_voting": ((0.19, 0.07, 0.23), (0.38, 0.21, 0.36)),
    "school_uniform": ((0.23, 0.04, 0.27), (0.36, 0.17, 0.41)),
    "capital_punishment": ((0.16, 0.02, 0.18), (0.17, 0.03, 0.16)),
}


class _Score(NamedTuple):
    pair_count: int
    values: Array
    """The metrics of `_METRIC_NAMES`, then the percentages of `_PERCENTAGE_NAMES`."""
    resampled: Array
    """Bootstrap samples of the metrics. A topic's systems share resamples, so they are paired."""


def _score_outputs(pairs: Sequence[Pair], outputs: Mapping[str, Output]) -> _Score:
    items = [outputs[pair.id] for pair in pairs]
    texts = [item.knowledge for item in items]
    counts = bleu.count_ngrams(texts, [pair.references for pair in pairs])
    rows = np.hstack([counts, [[item.bertscore or 0, bool(item.follows)] for item in items]])

    def compute_metrics(means: Array) -> Array:
        return np.concatenate([bleu.compute_bleu(means[..., :-2]), means[..., -2:]], axis=-1)

    parsed = [tokenize_words(text) for text in texts if text]
    chains = {tokenize_words(item.text) for item in items if item.reasoning}
    percentages = 100 * np.array([len(parsed), len(set(parsed)), len(chains)]) / len(pairs)
    values = np.append(compute_metrics(rows.mean(axis=0)), percentages)
    return _Score(len(pairs), values, compute_metrics(statistics.compute_resampled_means(rows)))


def _score_references(pairs: Sequence[Pair], follows: Mapping[str, list[bool]]) -> _Score:
    """Only the share of outcomes applies. Each pair has the same weight, as for a system."""
    rows = np.full((len(pairs), len(_METRIC_NAMES)), np.nan)
    rows[:, -1] = [np.mean(follows[pair.id]) for pair in pairs]
    values = np.append(rows.mean(axis=0), [np.nan] * len(_PERCENTAGE_NAMES))
    return _Score(len(pairs), values, statistics.compute_resampled_means(rows))


class GridScores:
    """Each system's scores by topic. A topic needs all its folds, and the mean all topics."""

    def __init__(self, results: Results, topics: Mapping[str, Sequence[Pair]]) -> None:
        is_computed = True, True, bool(results.bertscore), bool(results.entailment)
        self.results, self.columns = results, np.flatnonzero(is_computed).tolist()
        self.metrics = [_METRIC_NAMES[index] for index in self.columns]
        self.scores: dict[str, dict[str, _Score]] = {}
        for system, outputs in results.outputs.items():
            self.scores[system] = {
                topic: _score_outputs(topics[topic], outputs)
                for topic in results.topics
                if all(pair.id in outputs for pair in topics[topic])
            }
        if follows := results.references_follow:
            self.scores[_REFERENCES] = {
                name: _score_references(topics[name], follows) for name in results.topics
            }
        for by_topic in self.scores.values():
            if len(by_topic) == len(results.topics):
                counts, values, samples = zip(*by_topic.values(), strict=True)
                by_topic[TOPIC_MEAN] = _Score(sum(counts), np.mean(values, 0), np.mean(samples, 0))

    def build_table(self, name: str, title: str, topics: Sequence[str]) -> Table:
        """Build a table with a row for each of `topics` and each system."""
        caption = (
            "BLEU and BERTScore of the implicit knowledge alone, on the same held-out pairs for"
            " every system, with 95% bootstrap intervals. Output that does not parse is empty."
        )
        if self.results.entailment:
            caption += " Outcome follows is the share of outcomes that their own premise entails."
        header = ["Topic", "System", "Pairs", *self.metrics, *_PERCENTAGE_NAMES]
        published = {topic: self._get_published_scores(topic) for topic in topics}
        if any(published.values()) and any(
            name.endswith(_PUBLISHED_SYSTEMS) for name in self.scores
        ):
            caption += " Published values are from Singh et al. (2022), whose protocol may differ."
            header += [f"Published {metric}" for metric in ("B1", "B2", "BS")]
        table = Table(name, title, caption, header, text_column_count=2, detail_columns=[2])
        for topic, system in product(topics, self.scores):
            cells: list[object] = [None, *[MISSING] * len(self.metrics), None, None, None]
            if score := self.scores[system].get(topic):
                values, percentages = np.split(score.values, [len(_METRIC_NAMES)])
                estimates = statistics.build_estimates(values, score.resampled, score.pair_count)
                cells = [score.pair_count]
                cells += (None if np.isnan(values[i]) else estimates[i] for i in self.columns)
                cells += (
                    None if np.isnan(v) else Cell.from_value(v, ".0f") for v in percentages.tolist()
                )
            if published[topic] and system.endswith(_PUBLISHED_SYSTEMS):
                quoted = published[topic][system != OUT_OF_DOMAIN]
                cells += [Cell.from_value(value, published=True) for value in quoted]
            table.add_row(topic, system, *cells, number_format=".3f")
        return table

    def _get_published_scores(self, topic: str) -> list[list[float]]:
        topics = self.results.topics if topic == TOPIC_MEAN else [topic]
        scores = [_PUBLISHED_SCORES[name] for name in topics if name in _PUBLISHED_SCORES]
        return np.mean(scores, axis=0).tolist() if len(scores) == len(topics) else []

    def compare_systems(self) -> tuple[Table, list[str]]:
        """Return the table of paired bootstrap tests, and a summary sentence for each row."""
        caption = (
            "Differences in the mean of topics. Intervals and two-sided p come from resampling each"
            " topic's pairs, and p is Holm-corrected over this table. Bold is p < 0.05."
        )
        header = ["System", "Against", *chain(*((name, f"p {name}") for name in self.metrics))]
        table, findings = Table("comparisons", "Paired tests", caption, header, 2), []
        means = {name: row[TOPIC_MEAN] for name, row in self.scores.items() if TOPIC_MEAN in row}
        systems = [CHOSEN_SYSTEM, *(system for system in means if system.endswith("plain"))]
        chats = [system for system in means if system.startswith(CHAT_PREFIX)]
        requested = [
            *product([CHOSEN_SYSTEM, *chats], [RETRIEVAL_SYSTEM]),
            *product(dict.fromkeys(systems + chats), [OUT_OF_DOMAIN]),
        ]
        pairs = [pair for pair in requested if set(pair) <= set(means)]
        resampled = [(means[a].resampled - means[b].resampled)[:, self.columns] for a, b in pairs]
        uncorrected = np.array([*map(statistics.compute_bootstrap_p_values, resampled)])
        corrected = statistics.apply_holm_correction(uncorrected).tolist()
        for (system, baseline), samples, p_values in zip(pairs, resampled, corrected, strict=True):
            observed = (means[system].values - means[baseline].values)[self.columns]
            differences, cells, verdicts = statistics.build_estimates(observed, samples, 2), [], []
            for metric, difference, p in zip(self.metrics, differences, p_values, strict=True):
                cells.append(Cell.from_value(difference, "+.3f", strong=p < SIGNIFICANCE_LEVEL))
                cells.append(Cell(format_p_value(p), p))
                direction = "higher" if difference.value > 0 else "lower"
                verdict = direction if p < SIGNIFICANCE_LEVEL else "not significantly different"
                verdicts.append(f"{metric} is {verdict}")
            table.add_row(system, baseline, *cells)
            findings.append(f"“{system}” against “{baseline}”: {'; '.join(verdicts)}.")
        return table, findings


def build_choices_table(results: Results) -> Table:
    """Build the table of each system's validation BLEU-2 in each fold."""
    caption = (
        "For each fold, the system with the highest BLEU-2 (bold) on the validation pairs of"
        " all topics is the one that is tested as “in-domain, chosen”."
    )
    header = ("System", *(f"Fold {choice['fold']}" for choice in results.choices))
    table = Table("choices", "Choices made on validation pairs", caption, header, 1)
    folds = [(choice["validation"], choice["chosen"]) for choice in results.choices]
    for system in dict.fromkeys(system for scores, _ in folds for system in scores):
        entries = ((scores.get(system, MISSING), system == chosen) for scores, chosen in folds)
        cells = (Cell.from_value(score, ".3f", strong=is_best) for score, is_best in entries)
        table.add_row(system, *cells)
    return table
