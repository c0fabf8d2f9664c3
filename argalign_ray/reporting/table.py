"""A table, rendered as Markdown, CSV or LaTeX with its text escaped."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from argalign_ray.metrics.base import Metric
from argalign_ray.metrics.statistics import Estimate
from argalign_ray.storage.csv_escaping import format_csv

MISSING = "missing"


@dataclass(frozen=True)
class Cell:
    text: str = ""
    number: float | None = None
    """Unrounded, for CSV."""
    interval: tuple[float, float] | None = None
    strong: bool = False
    """Rendered in bold."""
    published: bool = False
    """Quoted from a paper, and rendered in italics."""

    @classmethod
    def from_value(cls, value: Any, number_format: str = ".2f", **styles: bool) -> Cell:
        """Convert an `Estimate`, a number, text or None. A NaN estimate becomes `MISSING`."""
        if isinstance(value, Cell):
            return value
        if isinstance(value, Estimate):
            if math.isnan(value.value):
                return cls(MISSING)
            bounds = None if value.low is None or value.high is None else (value.low, value.high)
            return cls(format(value.value, number_format), value.value, bounds, **styles)
        if isinstance(value, int | float):
            text = format(value, "," if isinstance(value, int) else number_format)
            return cls(text, value, None, **styles)
        return cls("" if value is None else str(value), None, None, **styles)

    @property
    def interval_text(self) -> str:
        digits = len(self.text.partition(".")[2])
        return "[{:.{n}f}, {:.{n}f}]".format(*self.interval, n=digits) if self.interval else ""

    def __str__(self) -> str:
        return f"{self.text} {self.interval_text}".strip()

    def to_markdown(self) -> str:
        text = self.text if self.number is not None else _escape_markdown(self.text)
        emphasis = "**" if self.strong else "*" * self.published
        return f"{emphasis}{text}{emphasis} {self.interval_text}".strip() if text else ""

    def to_latex(self) -> str:
        text = _escape_latex(self.text)
        text = text if self.number is None else _format_minus_signs(text)
        if text and (self.strong or self.published):
            text = rf"\text{'bf' if self.strong else 'it'}{{{text}}}"
        interval = _format_minus_signs(self.interval_text)
        return text + (interval and rf" {{\scriptsize {interval}}}")


@dataclass
class Table:
    name: str
    """The stem of its file names, and its HTML id."""
    title: str
    caption: str
    header: Sequence[str]
    text_column_count: int
    """The number of leading text columns; the other columns are numeric."""
    rows: list[list[Cell]] = field(default_factory=list)
    page_rows: int | None = None
    """The maximum number of rows in the HTML page."""
    detail_columns: Sequence[int] = ()
    """The indices of the columns that a narrow screen hides, so that the scores are in view."""

    def add_row(self, *values: Any, number_format: str = ".2f", **styles: bool) -> None:
        """Append a row, padded with empty cells to the length of `header`."""
        values += (None,) * (len(self.header) - len(values))
        self.rows.append([Cell.from_value(value, number_format, **styles) for value in values])

    def is_text_column(self, index: int) -> bool:
        return index < self.text_column_count

    def to_csv(self) -> str:
        """Return unrounded values. A column with intervals is followed by their two bounds."""
        lines: list[list[Any]] = [[] for _ in range(len(self.rows) + 1)]
        for name, *cells in zip(self.header, *self.rows, strict=True):
            has_intervals = any(cell.interval for cell in cells)
            lines[0] += [name, f"{name} low", f"{name} high"] if has_intervals else [name]
            for line, cell in zip(lines[1:], cells, strict=True):
                line.append(cell.text if cell.number is None else cell.number)
                line += (cell.interval or ("", "")) if has_intervals else ()
        return format_csv(lines)

    def to_markdown(self) -> str:
        rule = ["---" if self.is_text_column(index) else "--:" for index in range(len(self.header))]
        rows = (map(Cell.to_markdown, row) for row in self.rows)
        lines = [map(_escape_markdown, self.header), rule, *rows]
        body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        return f"**{_escape_markdown(self.title)}.** {_escape_markdown(self.caption)}\n\n{body}\n"

    def to_latex(self) -> str:
        alignment = "l" * self.text_column_count + "r" * (len(self.header) - self.text_column_count)
        lines = [
            r"% Needs \usepackage{booktabs,adjustbox}",
            r"\begin{table*}\centering\small",
            r"\begin{adjustbox}{max width=\textwidth, max totalheight=0.85\textheight}",
            rf"\begin{{tabular}}{{{alignment}}}\toprule",
            " & ".join(map(_escape_latex, self.header)) + r" \\ \midrule",
            *(" & ".join(map(Cell.to_latex, row)) + r" \\" for row in self.rows),
            r"\bottomrule\end{tabular}\end{adjustbox}",
            rf"\caption{{{_escape_latex(self.caption)}}}\label{{tab:{self.name}}}",
            "\\end{table*}\n",
        ]
        return "\n".join(lines)


def describe_directions(metrics: Iterable[Metric]) -> str:
    """Return caption sentences that say for which metrics higher or lower is better."""
    names = defaultdict(list)
    for metric in metrics:
        names["higher" if metric.higher_is_better else "lower"].append(metric.name)
    return "".join(f" For {', '.join(group)}, {key} is better." for key, group in names.items())


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#!]", r"\\\g<0>", " ".join(text.split()))


_LATEX_ESCAPES = (
    {symbol: f"\\{symbol}" for symbol in "&%$#_{}"}
    # Unbraced, these would be parsed as options of the preceding row's line break.
    | {symbol: f"{{{symbol}}}" for symbol in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def _escape_latex(text: str) -> str:
    return "".join(_LATEX_ESCAPES.get(symbol, symbol) for symbol in " ".join(text.split()))


def _format_minus_signs(numbers: str) -> str:
    return re.sub(r"(?<!e)-", "$-$", numbers)
