"""The report, read as files and in Chromium."""

import re
from pathlib import Path

import numpy as np
import pytest
from rouge_score.rouge_scorer import RougeScorer
from scipy.stats import pearsonr

import argalign_ray
from argalign_ray.reporting.report_data import ReportData
from argalign_ray.reporting.selections import compute_position_curves
from tests.support import ROWS, read_csv, write_jsonl

MARKUP = '</script><img src=x onerror="window.ran=1"> <!-- {{ 7*7 }} & $x^2$ zebra.'


@pytest.fixture(scope="module")
def grid_directory(tmp_path_factory, tiny):
    base = tmp_path_factory.mktemp("report")
    first = next(row for row in ROWS if row["split"] == "test")
    markup_row = {
        **first,
        "id": "<b>id</b>",
        "title": MARKUP,
        "premise": [MARKUP, *first["premise"]],
    }
    generators = {
        "copy": {"model": "copy"},
        "t5": {"model": tiny("t5"), "train": {"max_steps": 2, "max_tokens": 6}, "without": "first"},
        "bart": {"model": "./<i>bart"},
    }
    source = write_jsonl(base / "in.jsonl", [markup_row if row is first else row for row in ROWS])
    settings = {"aligners": ["overlap", "rand", "first"], "oracle": {"generators": "copy"}, "k": 2}
    run = argalign_ray.grid(source, base / "grid", generators=generators, workers=0, **settings)
    argalign_ray.write_report(run)
    return base / "grid"


@pytest.fixture(scope="module")
def page(grid_directory, browser):
    page = browser.new_page()
    page.errors, page.request_urls = [], []
    page.on("pageerror", lambda error: page.errors.append(error))
    page.on("console", lambda message: page.errors.append(message.text))
    page.on("request", lambda request: page.request_urls.append(request.url))
    page.goto((grid_directory / "report/index.html").as_uri())
    return page


def test_page_is_self_contained_and_marks_missing_cells(page):
    assert (page.errors, [url[:5] for url in page.request_urls if url[:5] != "data:"]) == (
        [],
        ["file:"],
    )
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4
    assert "./<i>bart" in page.inner_text("#missing")
    assert page.locator("#table2 td.missing").count() == 2 * 3
    assert page.locator("#table2 td.published").all_inner_texts()[:2] == ["T5-770M", "30.10"]
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_examples_support_search_and_highlighting_and_escape_markup(page, grid_directory):
    assert page.inner_text("#count") == "Showing 5 of 12 that match."
    page.click("#more")
    assert page.locator("article").count() == 10
    page.fill("#search", "ZEBRA onerror")
    assert page.locator("article h3").all_inner_texts() == [f"<b>id</b>: {MARKUP}"]
    best = next(argalign_ray.read(next(grid_directory.glob("generators/copy/oracles/*"))))
    for name, indices in {"first": [0, 1], "oracle": best.selected["oracle"]}.items():
        page.select_option("#aligner", name)
        assert page.locator("td.highlighted").all_inner_texts() == [
            best.premise[n] for n in indices
        ]
    assert (page.evaluate("window.ran"), page.errors) == (None, [])


@pytest.mark.parametrize(
    ("query", "count"),
    [("zebra", 1), ("zebr", 0), ("onerr*", 1), ('"img src"', 1), ('"src img"', 0), ("src img", 1)],
)
def test_search_matches_whole_words_and_phrases(page, query, count):
    page.fill("#search", query)
    assert page.locator("article").count() == count


def test_phone_shows_every_rouge_score_and_each_aligner_is_described(page):
    page.set_viewport_size({"width": 375, "height": 700})
    for table in ("table2", "table5"):
        box = page.locator(f"#{table} th", has_text="ROUGE-L").first.bounding_box()
        assert box["x"] + box["width"] <= 375
    assert page.locator("#descriptions dt").all_inner_texts() == ["overlap", "rand", "first"]


def test_selection_analyses_match_reference_computation(grid_directory):
    overlap, first = (
        list(argalign_ray.read(grid_directory / "alignments/test" / name))
        for name in ("overlap", "first")
    )
    scorer, points, overlaps = RougeScorer(["rouge1", "rouge2", "rougeL"]), [], []
    for abstract, baseline in zip(overlap, first, strict=True):
        indices = abstract.selected["overlap"]
        scores = scorer.score(
            abstract.conclusion_text, " ".join(abstract.premise[n] for n in indices)
        )
        mean = np.mean([score.fmeasure for score in scores.values()])
        points.append((np.mean([abstract.scores["overlap"][n] for n in indices]), mean))
        overlaps.append(50 * len(set(indices) & set(baseline.selected["first"])))
    tables = grid_directory / "report/tables"
    (row,) = read_csv(tables / "correlation.csv")
    assert float(row["r"]) == pytest.approx(pearsonr(*zip(*points, strict=True)).statistic)
    assert float(read_csv(tables / "agreement.csv")[0]["first"]) == pytest.approx(np.mean(overlaps))
    curve = compute_position_curves(ReportData.from_directories([grid_directory]))["overlap"]
    endpoints = [
        [n % len(abstract.premise) in abstract.selected["overlap"] for n in (0, -1)]
        for abstract in overlap
    ]
    assert curve[[0, -1]] == pytest.approx(100 * np.mean(endpoints, axis=0))
    assert read_csv(tables / "table1.csv")[0]["Training"] == "44"
    selections = [
        row["Selection"] for row in read_csv(tables / "table5.csv") if row["Generator"] == "copy"
    ]
    assert selections == ["oracle", "overlap", "rand"]


def test_report_accepts_single_runs(cli):
    for name, limit in (("rand", 12), ("overlap", 9)):
        options = ("--aligner", name, "--limit", limit, "--out", f"runs/{name}")
        cli("generate", "sample:", "--model", "copy", *options)
    assert cli("report", "runs", "--examples", 3).status == 0
    assert read_csv("runs/report/tables/comparisons.csv")[0]["Abstracts"] == "9"
    html = Path("runs/report/index.html").read_text()
    assert "The first 3 of 12 abstracts" in html
    assert "The best mean is" in html
    assert not re.search("published", re.sub("(?s)<style>.*</style>", "", html), re.IGNORECASE)
    assert cli("report", "runs/rand", "--out", "runs/report").status == 0
    assert not Path("runs/report/tables/comparisons.csv").exists()


def test_report_does_not_overwrite_other_files(cli, grid_directory):
    Path("site").mkdir()
    Path("site/index.html").write_text("Mine")
    assert "is not a report" in cli("report", grid_directory, "--out", "site").error_message
    assert "not a run " in cli("report", "site").error_message
    assert Path("site/index.html").read_text() == "Mine"
