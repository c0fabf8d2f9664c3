"""Writes a report: a self-contained HTML page, and a file for each table and figure."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from itertools import product
from typing import Any

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from argalign_ray.errors import UserError
from argalign_ray.reporting import figures
from argalign_ray.reporting.table import Table
from argalign_ray.storage.location import Location

_PAGE_FILE = "index.html"
_GENERATOR_TAG = b'<meta name="generator" content="argalign'


@dataclass(frozen=True)
class Report:
    directory: Location
    tables: Sequence[Table]
    """Includes empty tables, whose files from an earlier report are removed."""
    terminal_table_names: Sequence[str]
    findings: list[str]
    remarks: dict[str, str]
    signature: str

    @property
    def page(self) -> Location:
        return self.directory / _PAGE_FILE


def validate_report_directory(target: Location) -> None:
    """Raise UserError unless `target` is absent, empty or an earlier report."""
    if not target.exists() or (target.is_dir() and not target.list_names()):
        return
    if not ((page := target / _PAGE_FILE).exists() and _GENERATOR_TAG in page.read_bytes()[:1000]):
        hint = "move it, or give `argalign report` another --out"
        raise UserError(f"{target} exists and is not a report; {hint}")


def save_report(
    report: Report,
    template: str,
    plots: Mapping[str, tuple[Any, ...]],
    settings: Mapping[str, Any],
    name: str,
    missing: Mapping[str, str],
    **context: Any,
) -> None:
    """Write the report's page, tables and figures, and remove those that it no longer has.

    Args:
        report: The tables and text.
        template: A file in html/.
        plots: By figure name, a plot function from `figures` and its arguments. The figure is
            omitted if the first argument is empty.
        settings: The grid's settings, shown as YAML.
        name: The run's name, for the title.
        missing: The reason for each unfinished or failed task, by path.
        context: Further variables for the template.
    """
    images = {key: figures.render_figure(*plot) for key, plot in plots.items() if plot[1]}
    loader = PackageLoader("argalign_ray.reporting", "html")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    html = environment.get_template(template).render(
        context | {"report": report, "name": name, "missing": missing},
        tables={table.name: table for table in report.tables if table.rows},
        figures={key: base64.b64encode(image["svg"]).decode() for key, image in images.items()},
        settings=yaml.safe_dump(dict(settings), sort_keys=False) if settings else "",
        has_published=any(cell.published for t in report.tables for row in t.rows for cell in row),
        version=version("argalign-ray"),
    )
    # The page is written first, because its generator tag marks the directory as a report.
    report.page.write_bytes(html.encode(errors="backslashreplace"))
    files = {}
    for table in report.tables:
        renderers = {"md": table.to_markdown, "csv": table.to_csv, "tex": table.to_latex}
        for suffix, render in renderers.items():
            files[f"tables/{table.name}.{suffix}"] = render().encode() if table.rows else None
    for key, suffix in product(plots, ("svg", "pdf")):
        files[f"figures/{key}.{suffix}"] = images.get(key, {}).get(suffix)
    for path, content in files.items():
        if content:
            (report.directory / path).write_bytes(content)
        else:
            (report.directory / path).remove()
