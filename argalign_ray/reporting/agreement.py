"""The tables of `agreement`: rankings against people's support links."""

from argalign_ray.metrics.statistics import SIGNIFICANCE_LEVEL, Estimate
from argalign_ray.pipelines.agreement import Agreement
from argalign_ray.reporting.significance import format_p_value
from argalign_ray.reporting.table import Cell, Table


def build_agreement_tables(agreement: Agreement | None) -> list[Table]:
    """Return the table of scores, and that of paired tests. Both are empty without `agreement`."""
    count = agreement.abstracts if agreement else 0
    caption = (
        "Mean average precision of each ranking against the sentences that people linked to the"
        f" conclusion, in {count:,} abstracts, with 95% bootstrap intervals."
    )
    header = "Ranking", "Mean average precision"
    scores = Table("human-agreement", "Agreement with people", caption, header, 1)
    caption = (
        "Differences in mean average precision, with uncorrected 95% bootstrap intervals. p is from"
        " a paired t-test, Holm-corrected over this table. Bold is p < 0.05."
    )
    title = "Paired tests of the agreement with people"
    tests = Table("human-comparisons", title, caption, ("Ranking", "Against", "Difference", "p"), 2)
    if agreement:
        rankings = *agreement.aligners, *agreement.baselines
        for item in sorted(rankings, key=lambda item: -item.value):
            scores.add_row(item.name, Estimate(item.value, *item.interval), number_format=".3f")
        for pair in agreement.comparisons:
            estimate, strong = (
                Estimate(pair.difference, *pair.interval),
                pair.p < SIGNIFICANCE_LEVEL,
            )
            difference = Cell.from_value(estimate, "+.3f", strong=strong)
            tests.add_row(pair.name, pair.against, difference, Cell(format_p_value(pair.p), pair.p))
    return [scores, tests]
