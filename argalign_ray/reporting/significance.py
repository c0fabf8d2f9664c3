"""The paired tests of a report, as a table and as sentences."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations

from argalign_ray.evaluation.scores import Comparison, SystemScores, compare_systems
from argalign_ray.metrics.base import Metric, list_columns
from argalign_ray.reporting.report_data import System
from argalign_ray.reporting.table import MISSING, Cell, Table, describe_directions

Comparisons = list[Comparison[System]]


class PairedTests:
    """Holm's correction is applied within each generator, and to all pairs of generators."""

    def __init__(self, scores: Mapping[System, SystemScores], metrics: Sequence[Metric]) -> None:
        self.metrics, self.columns = metrics, list_columns(metrics)
        self.means = {system: item.to_array().mean(0) for system, item in scores.items()}
        ranking = sorted(scores, key=lambda system: -self.means[system][0])
        pairs = list(combinations(ranking, 2))
        self.within_generator: dict[str, Comparisons] = {}
        for generator in dict.fromkeys(generator for generator, _ in scores):
            if aligner_pairs := [pair for pair in pairs if pair[0][0] == pair[1][0] == generator]:
                self.within_generator[generator] = compare_systems(scores, aligner_pairs)
        generator_pairs = [pair for pair in pairs if pair[0][1] == pair[1][1]]
        self.between_generators = compare_systems(scores, generator_pairs)

    def describe_metrics(self) -> tuple[list[str], list[str]]:
        """Return the sentences about each metric's first column, and those about the others."""
        first_columns = {metric.columns[0] for metric in self.metrics}
        findings, details = list[str](), list[str]()
        for index, column in enumerate(self.columns):
            (findings if column.name in first_columns else details).extend(
                self.describe_column(index)
            )
        return findings, details

    def describe_column(self, index: int) -> list[str]:
        """Return a sentence per group of tests, naming the column's significant differences."""
        sentences = []
        for generator, comparisons in self.within_generator.items():
            losers = defaultdict(list)
            for (_, winner), (_, loser) in self._list_wins(comparisons, index):
                losers[f"{winner} beats"].append(loser)
            sentence = self._format_sentence(f"With {generator}", losers, comparisons, index)
            sentences.append(sentence + self._describe_best(generator, index))
        if comparisons := self.between_generators:
            aligners = defaultdict(list)
            for (winner, aligner), (loser, _) in self._list_wins(comparisons, index):
                aligners[f"{winner} beats {loser} with"].append(aligner)
            sentence = self._format_sentence("Between generators", aligners, comparisons, index)
            sentences.append(sentence)
        return sentences

    def _describe_best(self, generator: str, index: int) -> str:
        names, mean = self._find_best_aligners(generator, index)
        return f" The best mean is {mean}, for {_join_names(names)}." if names else ""

    def _find_best_aligners(self, generator: str, index: int) -> tuple[list[str], str]:
        """Return the aligners with a column's best mean, and its text; none without a rival."""
        column = self.columns[index]
        means = {key[1]: row[index] for key, row in self.means.items() if key[0] == generator}
        if len(means := {name: mean for name, mean in means.items() if not math.isnan(mean)}) < 2:
            return [], ""
        best = max(means.values(), key=lambda mean: column.sign * mean)
        names = [name for name, mean in means.items() if mean == best]
        return names, format(best, column.number_format)

    def build_overview_table(self) -> Table:
        """Return each generator's best aligner under each metric, and those that it beats."""
        caption = "The aligner with the best mean, and those that it beats significantly."
        header = ["Generator", "Metric", "Best aligner", "Beats", "Mean"]
        table = Table("overview", "Best aligners", caption, header, 4)
        first_columns = {metric.columns[0] for metric in self.metrics}
        for generator, comparisons in self.within_generator.items():
            for index, column in enumerate(self.columns):
                names, mean = self._find_best_aligners(generator, index)
                if names and column.name in first_columns:
                    wins = set(self._list_wins(comparisons, index))
                    losers = [
                        system[1]
                        for system in self.means
                        if all(((generator, name), system) in wins for name in names)
                    ]
                    cells = ", ".join(names), ", ".join(losers) or "none", mean
                    table.add_row(generator, column.label, *cells)
        return table

    def build_table(self) -> Table:
        caption = (
            "Differences on the abstracts that both systems have, with uncorrected 95%"
            " bootstrap intervals. p is from a paired t-test, Holm-corrected over all pairs and"
            " metrics of one generator, or over all pairs of generators. Bold is p < 0.05."
        )
        if directions := describe_directions(self.metrics[1:]):
            caption += f"{directions} Each metric after ROUGE is corrected separately."
        header = ["System", "Against", "Abstracts"]
        for column in self.columns:
            header += [column.label, f"p {column.short_label}"]
        table = Table("comparisons", "Paired tests", caption, header, 2, detail_columns=[2])
        for comparisons in (*self.within_generator.values(), self.between_generators):
            for pair in comparisons:
                row = [" + ".join(pair.system), " + ".join(pair.baseline), pair.abstract_count]
                for index, column in enumerate(self.columns):
                    if not pair.p_values or math.isnan(p_value := pair.p_values[index]):
                        row += [MISSING, None]
                        continue
                    spec, strong = f"+{column.number_format}", pair.is_significant(index)
                    row.append(Cell.from_value(pair.differences[index], spec, strong=strong))
                    row.append(Cell(format_p_value(p_value), p_value))
                table.add_row(*row)
        return table

    def _list_wins(self, comparisons: Comparisons, index: int) -> list[tuple[System, System]]:
        """Return the (winner, loser) of each significant difference in a column."""
        return [
            (pair.system, pair.baseline)
            if self.columns[index].sign * pair.differences[index].value > 0
            else (pair.baseline, pair.system)
            for pair in comparisons
            if pair.is_significant(index)
        ]

    def _format_sentence(
        self, scope: str, wins: Mapping[str, list[str]], comparisons: Comparisons, index: int
    ) -> str:
        prefix = f"{scope}, on {self.columns[index].label}"
        tested = [
            pair for pair in comparisons if not (pair.p_values and math.isnan(pair.p_values[index]))
        ]
        if not tested:
            return f"{prefix}, too few systems have scores for a test."
        if len(tested) < len(comparisons):
            prefix += f" (scored for {len(tested)} of {len(comparisons)} pairs)"
        counts = [pair.abstract_count for pair in tested]
        if max(counts) < 2:
            return f"{prefix}, the systems share too few abstracts for a test."
        if min(counts) < max(counts):
            prefix += f" and {min(counts):,} to {max(counts):,} shared abstracts"
        if not wins:
            return f"{prefix}, no difference is significant."
        clauses = "; ".join(f"{clause} {_join_names(names)}" for clause, names in wins.items())
        suffix = "" if sum(map(len, wins.values())) == len(tested) else " No other one is."
        return f"{prefix}, these differences are significant: {clauses}.{suffix}"


def format_p_value(p_value: float) -> str:
    """Format a p-value with three decimal places."""
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def _join_names(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
