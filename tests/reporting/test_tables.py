import csv
import re
from io import StringIO

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import argalign_ray
from argalign_ray.evaluation.scores import SystemScores
from argalign_ray.metrics.rouge import ROUGE
from argalign_ray.metrics.statistics import Estimate
from argalign_ray.reporting import published
from argalign_ray.reporting.figures import assign_colours
from argalign_ray.reporting.significance import PairedTests
from argalign_ray.reporting.table import Table
from tests.support import write_jsonl

FRAGMENTS = [*r"\{}$&#^_~%|*`[]()<>!=+@'" '"', "\n", " ", "a", "<b>", "input", "é", ",", ";"]
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join)


def build_table(text):
    table = Table("name", "Title", "Caption.", ("Name", "Score"), text_column_count=1)
    table.add_row(text, Estimate(-1.234, -2.0, 0.5))
    table.add_row("other", "missing")
    return table


@given(texts)
def test_markdown_escapes_text(text):
    tokens = MarkdownIt().enable("table").parse(build_table(text).to_markdown())
    cells = [token.children for token in tokens if token.type == "inline"][3:]
    assert len(cells) == 4
    assert {part.type for part in cells[0]} <= {"text"}
    assert "".join(part.content for part in cells[0]) == " ".join(text.split())


@given(texts)
def test_latex_escapes_text(text):
    (line,) = (line for line in build_table(text).to_latex().splitlines() if "1.23" in line)
    cell = line.removesuffix(r" & $-$1.23 {\scriptsize [$-$2.00, 0.50]} \\")
    escaped = r"\\[&%$#_{}]|\\text(backslash|ascii\w+|less|greater|bar)\{\}|\{[][*]\}"
    assert not re.search(r"[][\\{}$&#^_~%]", re.sub(escaped, "", cell))


@given(texts)
def test_csv_escapes_formulas(text):
    header, row, missing = csv.reader(StringIO(build_table(text).to_csv(), newline=""))
    assert header == ["Name", "Score", "Score low", "Score high"]
    assert row[0] in (text, f"'{text}")
    assert not row[0].lstrip().startswith(tuple("=+-@"))
    assert (row[1:], missing[1:]) == (["-1.234", "-2.0", "0.5"], ["missing", "", ""])


def test_findings_list_each_significant_difference():
    def build_scores(shift, noise):
        return SystemScores({str(n): [n + shift + noise * (-1) ** n] * 3 for n in range(40)})

    scores = {
        ("t5", "rand"): build_scores(0, 1),
        ("t5", "npmi"): build_scores(5.1, 3),
        ("t5", "csim"): build_scores(5, 0),
    }
    tests = PairedTests(scores | {("copy", "rand"): build_scores(0.1, 4)}, [ROUGE])
    assert tests.describe_column(0) == [
        "With t5, on ROUGE-1, these differences are significant:"
        " npmi beats rand; csim beats rand. No other one is. The best mean is 24.60, for npmi.",
        "Between generators, on ROUGE-1, no difference is significant.",
    ]
    (row,) = tests.build_overview_table().rows
    assert [cell.text for cell in row] == ["t5", "ROUGE-1", "npmi", "rand", "24.60"]


def test_every_aligner_has_a_distinct_colour():
    colours = assign_colours(["npmi", *(f"custom{index}" for index in range(40))])
    assert (colours["npmi"], colours["custom0"]) == ("#0072b2", "#882255")
    assert len(set(colours.values())) == 42
    assert all(re.fullmatch("#[0-9a-f]{6}", colour) for colour in colours.values())


def test_published_percentages_match_published_scores():
    for generator, (oracle, percentages) in published.ORACLE.items():
        npmi = published.ROUGE[generator]["npmi"]
        computed = [100 * part / whole for part, whole in zip(npmi, oracle, strict=True)]
        assert computed == pytest.approx(percentages, abs=0.01)


def test_table_2_has_no_bold_value_when_first_is_best(tmp_path):
    premise = ["Cramps fell.", *(f"Filler number {index}." for index in range(9))]
    rows = [{"id": str(n), "premise": premise, "conclusion": premise[:1]} for n in range(12)]
    settings = {"generators": {"copy": {"model": "copy"}}, "aligners": ["rand", "full", "first"]}
    argalign_ray.grid(write_jsonl(tmp_path / "in.jsonl", rows), tmp_path / "grid", k=1, **settings)
    table2, table3 = ((tmp_path / f"grid/report/tables/table{n}.md").read_text() for n in (2, 3))
    assert ("| **" in table2, "| **" in table3) == (False, True)
