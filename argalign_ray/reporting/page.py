"""Assembles and writes a report."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from argalign_ray.aligners.registry import ALIGNERS
from argalign_ray.corpus.sources.addresses import Address
from argalign_ray.errors import UserError
from argalign_ray.evaluation.scores import estimate_system_means, format_signature
from argalign_ray.experiments.irac.grid import KIND as IRAC_GRID
from argalign_ray.reporting import figures, results, selections
from argalign_ray.reporting.agreement import build_agreement_tables
from argalign_ray.reporting.examples import build_example
from argalign_ray.reporting.files import Report, save_report, validate_report_directory
from argalign_ray.reporting.irac.page import write_irac_report
from argalign_ray.reporting.published import find_counterpart
from argalign_ray.reporting.report_data import ReportData
from argalign_ray.reporting.significance import PairedTests
from argalign_ray.reporting.skips import build_skips_table
from argalign_ray.reporting.verdicts.page import write_verification_report
from argalign_ray.storage.location import Location
from argalign_ray.storage.run import find_run


def write_report(
    directories: Sequence[Address], out: Address | None = None, max_examples: int = 2000
) -> Report:
    """Write the report of a grid, or of other runs.

    Args:
        directories: One grid, one run of `verify`, or other runs and directories of runs.
        out: The output directory; `report/` in the first directory by default.
        max_examples: The maximum number of abstracts in the HTML page.

    Raises:
        UserError: A directory is not a run, or `out` contains files that are not a report.
    """
    if not directories or max_examples < 0:
        raise UserError("name at least one directory, and 0 or more examples")
    first = Location.parse(directories[0])
    target = Location.parse(out) if out else first / "report"
    validate_report_directory(target)
    runs = [run for address in directories if (run := find_run(Location.parse(address)))]
    if any(run.kind == "verify" for run in runs):
        if len(directories) > 1:
            raise UserError("the report of `verify` covers one run; name only that directory")
        return write_verification_report(runs[0], target)
    if len(directories) == 1 and runs and runs[0].kind == IRAC_GRID:
        return write_irac_report(runs[0], target, max_examples)
    return _write_aligner_report(ReportData.from_directories(directories), target, max_examples)


def _write_aligner_report(data: ReportData, target: Location, max_examples: int) -> Report:
    scores, correlations = data.compute_system_scores(), selections.compute_correlations(data)
    tests = PairedTests(scores, data.metrics)
    counterparts = {*filter(None, map(find_counterpart, data.models.values()))}
    tables = [
        results.build_counts_table(data),
        *results.build_score_tables(data, scores),
        results.build_oracle_table(data.oracles, counterparts if data.oracles else ()),
        *build_agreement_tables(data.agreement),
        tests.build_table(),
        results.build_search_table(data),
        selections.build_agreement_table(data),
        selections.build_correlation_table(correlations),
        results.build_published_table(counterparts),
        build_skips_table(data.runs),
    ]
    colours = figures.assign_colours(data.aligners)
    plots: dict[str, tuple[Any, ...]] = {
        "rouge": (figures.plot_rouge, estimate_system_means(scores), colours),
        "figure2": (figures.plot_positions, selections.compute_position_curves(data), colours),
        "figure3": (figures.plot_correlations, correlations, colours),
        "training": (figures.plot_training, data.trainings),
    }
    remarks = {
        " + ".join(system): text
        for system, runs in data.systems.items()
        if runs.seeds and (text := scores.get(system, runs.seeds[0]).remarks)
    }
    for generator, bound in data.oracles.items():
        if bound and bound.oracle.remarks:
            remarks[f"{generator} + oracle"] = bound.oracle.remarks
    findings, details = tests.describe_metrics()
    notes = []
    if sizes := sorted(data.selection_sizes.values()):
        notes.append(f"These systems read {sizes[0]} to {sizes[-1]} sentences, not all as many.")
    signature = format_signature(data.metrics)
    terminal_names = "table2", "table3", "table5", "human-agreement"
    report = Report(target, tables, terminal_names, findings + notes, remarks, signature)
    abstracts = islice(data.abstracts.values(), max_examples)
    examples = [build_example(data, abstract) for abstract in abstracts]
    context = {"data": data, "details": details, "colours": colours, "examples": examples}
    context |= {"overview": None, "findings": report.findings}
    context["descriptions"] = {n: ALIGNERS[n].description for n in data.aligners if n in ALIGNERS}
    if len(data.metrics) > 1 and (overview := tests.build_overview_table()).rows:
        # The findings of several metrics fill a screen, so the page collapses them.
        context |= {"overview": overview, "details": findings + details, "findings": notes}
    context["metric_names"] = [metric.name for metric in data.metrics if metric.uses_model]
    save_report(report, "aligners.html", plots, data.settings, data.name, data.missing, **context)
    return report
