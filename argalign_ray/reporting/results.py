"""The tables of counts, scores, the oracle and searches, beside the published values."""

from collections.abc import Collection, Mapping, Sequence
from statistics import stdev

import numpy as np

from argalign_ray.evaluation.oracle_bound import OracleBound
from argalign_ray.evaluation.scores import SystemScores, estimate_system_means, list_shared_ids
from argalign_ray.metrics.base import list_columns
from argalign_ray.metrics.rouge import ROUGE
from argalign_ray.metrics.statistics import estimate_means, estimate_percentages
from argalign_ray.records import SPLITS
from argalign_ray.reporting import published
from argalign_ray.reporting.report_data import ReportData, System
from argalign_ray.reporting.table import MISSING, Cell, Table, describe_directions

_PUBLISHED_NOTE = " Published values are from Gao et al. (2024), for their own models and test set."
_SEEDS_NOTE = " Scores are averaged over seeds; intervals cover the choice of abstracts only."
_MEANS_CAPTION = "Mean scores with 95% bootstrap intervals"


def build_counts_table(data: ReportData) -> Table:
    caption = (
        "The abstracts, and the published counts of Gao et al. (2024), whose premise sentences"
        " are the five selected from each abstract."
    )
    if data.trainings and data.counts and not data.counts["abstracts"].get("train"):
        caption += " With no training split, models trained on validation, less a held-out part."
    if data.skipped:
        reasons = ", ".join(f"{reason} ({count:,})" for reason, count in data.skipped.items())
        caption += f" Input that was not used: {reasons}."
    header = ("Source", "Count", "Training", "Validation", "Test")
    table = Table("table1", "Table 1: the data", caption, header, 2)
    if data.counts:
        for name in published.COUNTS:
            counts = (data.counts[name].get(split, 0) for split in SPLITS)
            table.add_row("this run", name.replace("_", " "), *counts)
        for name, values in published.COUNTS.items():
            table.add_row("published", name.replace("_", " "), *values, published=True)
    return table


def build_score_tables(data: ReportData, scores: Mapping[System, SystemScores]) -> list[Table]:
    """Return Tables 2 and 3, and a table of all systems without the conclusions with a notice."""
    title = "Table 2: conclusions generated from each aligner's sentences"
    caption = (
        f"{_MEANS_CAPTION}. Each generator's {'best' if data.metrics[1:] else 'highest'} in this"
        f" table and Table 3 is bold, significant or not."
    )
    table2 = Table("table2", title, caption, (), 2)
    _fill_scores(table2, data, [key for key in data.systems if key[1] != "first"], scores)

    title = "Table 3: conclusions generated from the first sentences"
    caption = f"{_MEANS_CAPTION}, from the first sentences of each abstract."
    table3 = Table("table3", title, caption, (), 2)
    _fill_scores(table3, data, [key for key in data.systems if key[1] == "first"], scores)

    notice_count = len(set().union(*(item.notice_ids for item in scores.values())))
    caption = (
        f"{_MEANS_CAPTION}, without the {notice_count:,} abstracts whose conclusion holds a notice"
        " about supplementary material, registration, funding or copyright."
    )
    without_notices = Table("without-notices", "Without publishers' notices", caption, (), 2)
    if notice_count:
        filtered = {system: item.exclude_notices() for system, item in scores.items()}
        _fill_scores(without_notices, data, list(data.systems), filtered, with_published=False)
    return [table2, table3, without_notices]


def _fill_scores(
    table: Table,
    data: ReportData,
    systems: Sequence[System],
    scores: Mapping[System, SystemScores],
    with_published: bool = True,
) -> None:
    """Set the table's header and add a row for each of `systems`."""
    columns, sizes = list_columns(data.metrics), data.selection_sizes
    estimates = estimate_system_means({key: scores[key] for key in systems if key in scores})
    # The best value is over all systems: `first` is in a separate table, but competes too.
    signs = [column.sign for column in columns]
    means = {key: item.to_array().mean(0) for key, item in scores.items() if item.rows}
    counterparts = {
        name: published.find_counterpart(data.models.get(name)) or "" for name, _ in systems
    }
    quoted = {key: published.ROUGE.get(counterparts[key[0]], {}).get(key[1]) for key in systems}
    with_published = with_published and any(quoted.values())
    table.caption += _PUBLISHED_NOTE * with_published
    with_seeds = any(runs.planned_count > 1 for runs in data.systems.values())
    table.caption += (_SEEDS_NOTE if with_seeds else "") + describe_directions(data.metrics[1:])
    table.header = [
        *("Generator", "Aligner", "Abstracts"),
        *["Sentences"] * bool(sizes),
        *["Seeds", f"SD of {columns[0].label}"] * with_seeds,
        *(column.label for column in columns),
        *[f"Published {label}" for label in ("for", *ROUGE.short_labels)] * with_published,
    ]
    table.detail_columns = range(2, table.header.index(columns[0].label))
    for system in systems:
        generator = system[0]
        ids = scores[system].rows if system in estimates else {}
        row: list[object] = [*system, len(ids) or None, *[sizes.get(system)] * bool(sizes)]
        if with_seeds:
            runs, count = data.systems[system], len(data.systems[system].seeds)
            seed_means = [seed.to_array(ids)[:, 0].mean() for seed in runs.seeds if ids]
            row.append(count if count == runs.planned_count else f"{count} of {runs.planned_count}")
            row.append(stdev(seed_means) if len(seed_means) > 1 else None)
        peers = np.array([signs * means[key] for key in means if key[0] == generator])
        for index, estimate in enumerate(estimates.get(system, ())):
            values = peers[~np.isnan(peers[:, index]), index]
            is_best = len(values) > 1 and bool(signs[index] * means[system][index] == values.max())
            row.append(Cell.from_value(estimate, columns[index].number_format, strong=is_best))
        row += [MISSING] * len(columns) * (system not in estimates)
        if with_published and (rouge := quoted[system]):
            row += [
                Cell.from_value(item, published=True) for item in (counterparts[generator], *rouge)
            ]
        table.add_row(*row)


def build_published_table(counterparts: Collection[str]) -> Table:
    """The table is empty if no generator of the report has one of `counterparts`."""
    header = ("Published generator", "Aligner", *ROUGE.labels)
    caption = "The values that Gao et al. (2024) print. None was measured here."
    table = Table("published", "The paper's Tables 2 and 3", caption, header, 2)
    for generator, by_aligner in published.ROUGE.items() if counterparts else ():
        for aligner, values in by_aligner.items():
            table.add_row(generator, aligner, *values, published=True)
    return table


def build_oracle_table(
    oracles: Mapping[str, OracleBound | None], counterparts: Collection[str] = ()
) -> Table:
    """Return Table 5.

    Args:
        oracles: By generator, with None for an unfinished oracle.
        counterparts: The paper's generators whose published values are added.
    """
    searches = " ".join(_describe_search(bound, name) for name, bound in oracles.items() if bound)
    caption = f"The best subset for each abstract, and each aligner's percentage of it. {searches}"
    metrics = (metric for bound in oracles.values() if bound for metric in bound.oracle.metrics)
    columns = list(dict.fromkeys(list_columns([ROUGE, *metrics])))
    maximized = [column for column in columns if column.sign > 0]
    header = ["Generator", "Selection", "Abstracts", *(column.label for column in columns)]
    header += [f"% of {column.short_label}" for column in maximized]
    table = Table("table5", "Table 5: the oracle", caption, header, 2, detail_columns=[2])

    def add_row(generator: str, name: str, scores: SystemScores, oracle: SystemScores) -> None:
        if not (ids := list_shared_ids(scores, oracle)):
            return
        sample, own_columns = scores.to_array(ids), list_columns(scores.metrics)
        means = dict(zip(own_columns, estimate_means([sample])[0], strict=True))
        cells = [Cell.from_value(means.get(column), column.number_format) for column in columns]
        if scores is not oracle:
            shares = dict(
                zip(own_columns, estimate_percentages(sample, oracle.to_array(ids)), strict=True)
            )
            cells += (Cell.from_value(shares.get(column), ".1f") for column in maximized)
        table.add_row(generator, name, len(ids), *cells)

    for generator, bound in oracles.items():
        if not bound or not bound.oracle.rows:
            table.add_row(generator, "oracle", None, *[MISSING] * len(columns))
            continue
        name = "oracle (lower bound)" if bound.sampled_count else "oracle"
        for label, scores in ((name, bound.oracle), *bound.aligners.items()):
            add_row(generator, label, scores, bound.oracle)
    padding = [None] * (len(columns) - len(ROUGE.columns))
    for generator, (rouge, npmi_percentages) in published.ORACLE.items():
        if generator in counterparts:
            name, npmi = f"published {generator}", published.ROUGE[generator]["npmi"]
            table.add_row(name, "oracle", None, *rouge, published=True)
            table.add_row(name, "npmi", None, *npmi, *padding, *npmi_percentages, published=True)
    return table


def _describe_search(bound: OracleBound, generator: str) -> str:
    labels = dict(zip(ROUGE.columns, ROUGE.labels, strict=True))
    label = (labels | {"mean": "the mean of ROUGE-1, -2 and -L"}).get(bound.metric, bound.metric)
    text = f"With {generator}, {label} picked among {bound.subset_count:,} subsets"
    if count := bound.sampled_count:
        return f"{text}. {count:,} abstracts had more and were sampled, so it is a lower bound."
    return f"{text}, which is all of them."


def build_search_table(data: ReportData) -> Table:
    caption = "The lowest loss on validation data chooses the settings. Test data plays no part."
    header = ("Generator", "Model", "Settings", "Used", "Validation loss")
    table = Table("search", "Training settings", caption, header, 4)
    for model in data.trainings:
        if settings := ", ".join(f"{key}={value}" for key, value in model.hyperparameters.items()):
            name, loss = model.name.partition("-")[0], Cell.from_value(model.validation_loss, ".4f")
            table.add_row(model.generator, name, settings, "yes" if model.used else "no", loss)
    return table
