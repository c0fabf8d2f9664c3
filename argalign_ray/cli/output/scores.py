"""Terminal output of `evaluate`, `oracle`, `report` and `agreement`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from argalign_ray.cli.output.terminal import format_skip, print_text, show_skips, show_table
from argalign_ray.evaluation.oracle_bound import OracleBound
from argalign_ray.evaluation.scores import format_remarks, format_signature
from argalign_ray.metrics import statistics
from argalign_ray.metrics.base import Metric, list_columns
from argalign_ray.metrics.statistics import SIGNIFICANCE_LEVEL, Estimate
from argalign_ray.pipelines.evaluate import Evaluation
from argalign_ray.reporting.agreement import build_agreement_tables
from argalign_ray.reporting.report_data import get_generator_name
from argalign_ray.reporting.results import build_oracle_table
from argalign_ray.reporting.significance import PairedTests
from argalign_ray.reporting.table import Cell, Table
from argalign_ray.storage.run import Run

if TYPE_CHECKING:
    from argalign_ray.pipelines.agreement import Agreement
    from argalign_ray.reporting.files import Report


def show_evaluations(results: Sequence[Evaluation], metrics: Sequence[Metric]) -> None:
    """Print each system's means, and the best system's differences from the others."""
    columns = list_columns(metrics)
    header = ("Abstracts", *(column.label for column in columns))

    def format_cells(summary: Mapping[str, Any], sign: str = "") -> list[str]:
        cells = [f"{summary['abstracts']:,}"]
        for column, bounds in zip(columns, summary["intervals"].values(), strict=False):
            estimate = Estimate(summary[column.name], *bounds)
            mark = sign and (" *" if summary["p"][column.name] < SIGNIFICANCE_LEVEL else "  ")
            cells.append(f"{Cell.from_value(estimate, sign + column.number_format)}{mark}")
        return cells

    rows = [(item.name, item.aligner or "", *format_cells(item.to_dict())) for item in results]
    show_table(("Run", "Aligner", *header), rows, 2)
    summaries = [(item.name, item.without_notices) for item in results if item.without_notices]
    if summaries:
        print_text("\nWithout the abstracts whose conclusion holds a publisher's notice:\n")
        show_table(("Run", *header), ((name, *format_cells(item)) for name, item in summaries))
    best = max(results, key=lambda result: result.metrics[columns[0].name])
    if best.comparisons:
        print_text(f"\n{best.name} minus each system, on shared abstracts (* is significant):\n")
        differences = ((pair["against"], *format_cells(pair, "+")) for pair in best.comparisons)
        show_table(("Against", *header), differences)
    print_text(f"\n{best.signature}")
    for result in results:
        if remarks := format_remarks(result.not_scored, result.notes):
            print_text(f"{result.name}: {remarks}")
    if len({result.scored for result in results}) > 1:
        print_text("These rows score different sets of abstracts, so they do not compare exactly.")


def show_oracle(run: Run) -> None:
    """Print Table 5 for one oracle run."""
    bound = OracleBound.from_run(run)
    table = build_oracle_table({(generator := get_generator_name(run)): bound})
    _show_report_table(table)
    print_text(table.caption)
    systems = {(generator, name): scores for name, scores in bound.aligners.items() if scores.rows}
    for sentence in PairedTests(systems, bound.oracle.metrics).describe_metrics()[0]:
        print_text(sentence)
    print_text(format_signature(bound.oracle.metrics))
    if bound.oracle.remarks:
        print_text(bound.oracle.remarks)
    show_skips(run)
    print_text(f"Its selections are in {run.location}, as the aligner `oracle`")


def show_report(report: Report) -> None:
    """Print a report's main tables, its findings and its location."""
    for table in report.tables:
        if table.rows and table.name in report.terminal_table_names:
            print_text(f"{table.title}\n")
            _show_report_table(table)
    for sentence in report.findings:
        print_text(sentence)
    for system, remarks in report.remarks.items():
        print_text(f"{system}: {remarks}")
    print_text(f"{report.signature}\n")
    print_text(f"The report is {report.page}, with its tables and figures as files beside it")


def _show_report_table(table: Table) -> None:
    """Omit the published values and the percentages' intervals, which do not fit a terminal."""
    header = {i: name for i, name in enumerate(table.header) if not name.startswith("Published ")}
    rows = (
        [row[index].text if name.startswith("%") else row[index] for index, name in header.items()]
        for row in table.rows
        if not row[0].published
    )
    show_table(list(header.values()), rows, table.text_column_count)
    print_text()


def show_agreement(agreement: Agreement) -> None:
    """Print each ranking's mean average precision against the annotated links."""
    for table in build_agreement_tables(agreement):
        _show_report_table(table)
    signature = f"{statistics.INTERVAL_SIGNATURE}; {statistics.TEST_SIGNATURE}"
    print_text(f"{agreement.abstracts:,} abstracts; {signature}")
    for skip in agreement.skipped:
        print_text(f"Skipped {format_skip(skip)}")
