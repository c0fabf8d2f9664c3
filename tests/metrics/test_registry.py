"""Custom metrics, from the registry to `evaluate` and a grid's report."""

import json
import math
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import argalign_ray
from argalign_ray.errors import UserError
from argalign_ray.evaluation.stored_metrics import read_metric_scores, store_metric_scores
from argalign_ray.metrics.registry import METRICS, resolve_metrics
from argalign_ray.storage.run import Run
from tests.support import ABSTRACTS, read_csv


def count_words(prediction, abstract):
    return len(prediction.split())


count_words.higher_is_better = False


def count_commas(prediction, abstract):
    return np.float32(prediction.count(","))


def create_function(name, value=0):
    def return_value(prediction, abstract):
        return value

    return_value.__name__ = name
    return return_value


def list_word_counts(run):
    return [len(record.prediction.split()) for record in run.records()]


def open_cells(grid):
    return {path.name: Run.open(path) for path in grid.glob("generators/copy/cells/*")}


def store_and_report(grid, functions, excluded_cells=()):
    for name, run in open_cells(grid).items():
        store_metric_scores(run, resolve_metrics([] if name in excluded_cells else functions))
    argalign_ray.write_report(grid)
    return {path.name: path.read_text() for path in grid.glob("report/tables/*")}


@pytest.fixture(scope="module")
def original_grid(tmp_path_factory):
    directory = tmp_path_factory.mktemp("metrics") / "grid"
    settings = {"aligners": ["overlap", "rand", "full"], "seeds": [0, 1], "k": 2}
    settings |= {"generators": {"copy": {"model": "copy"}}, "oracle": {"generators": "copy"}}
    argalign_ray.grid("sample:", directory, workers=0, **settings)
    return directory


@pytest.fixture
def grid(original_grid, tmp_path):
    return shutil.copytree(original_grid, tmp_path / "grid")


def test_resolve_metrics_puts_rouge_first_and_removes_duplicates():
    assert resolve_metrics([]) == resolve_metrics("rouge") == [METRICS["rouge"]]
    metrics = resolve_metrics([count_words, "rouge", f"{__name__}:count_words", count_commas])
    assert [(metric.name, metric.higher_is_better) for metric in metrics] == [
        ("rouge", True),
        ("count_words", False),
        ("count_commas", True),
    ]
    assert pickle.loads(pickle.dumps(metrics)) == resolve_metrics(metrics) == metrics
    abstract = replace(ABSTRACTS[0], prediction="Two words")
    assert metrics[1].score_predictions([abstract]) == [[2.0]]


@pytest.mark.parametrize("value", ["bleurt", 3, {}, "absent_module:function", lambda *_: 0])
def test_resolve_metrics_rejects_invalid_values(value):
    with pytest.raises(UserError, match="metric"):
        resolve_metrics(value)


@pytest.mark.parametrize("name", ["rouge", "rouge1", "prediction", "cut", "name", "model", "p"])
def test_resolve_metrics_rejects_reserved_names(name):
    with pytest.raises(UserError, match=name):
        resolve_metrics(create_function(name))


@pytest.mark.parametrize("value", [math.nan, math.inf, None, "1", [1], np.ones((2, 2)), 10**400])
def test_invalid_score_names_the_metric_and_the_abstract(value):
    metric = resolve_metrics(create_function("invalid", value))[1]
    with pytest.raises(UserError, match=f"metric invalid .* abstract {ABSTRACTS[0].id};"):
        metric.score_predictions(ABSTRACTS[:1])


def test_evaluate_adds_a_key_per_metric(cli, grid):
    cells = open_cells(grid)
    paths = [cells[name].location.address for name in ("full", "overlap")]
    full, overlap = (list_word_counts(Run.open(path)) for path in paths)
    option = ("--metric", f"{__name__}:count_words")
    result = json.loads(cli("evaluate", *paths, *option, "--json").out)[0]
    default = json.loads(cli("evaluate", *paths, "--json").out)[0]
    assert result.keys() - default.keys() == {"count_words"}
    assert "metrics" not in default
    low, high = result["intervals"].pop("count_words")
    assert low < result["count_words"] < high
    assert result["count_words"] == pytest.approx(np.mean(full))
    assert result["intervals"] == default["intervals"]
    (pair,) = result["comparisons"]
    assert pair["count_words"] == pytest.approx(np.mean(full) - np.mean(overlap))
    assert pair["p"].pop("count_words") == pytest.approx(stats.ttest_rel(full, overlap).pvalue)
    assert pair["p"] == default["comparisons"][0]["p"]
    assert f"{np.mean(full):.3f} [" in cli("evaluate", *paths, *option).out
    assert "unknown metric" in cli("evaluate", *paths, "--metric", "bleurt").error_message
    means = argalign_ray.evaluate(paths, metrics=count_words)[0].metrics
    assert means == {name: result[name] for name in (*METRICS["rouge"].columns, "count_words")}


def test_report_adds_stored_metrics_and_keeps_rouge_results(cli, grid):
    original_files = store_and_report(grid, [])
    tables = [grid / f"report/tables/{name}.csv" for name in ("table2", "comparisons", "table5")]
    original_rows = [row for table in tables for row in read_csv(table)]
    files = store_and_report(grid, [count_words, count_commas])
    rows = [row for table in tables for row in read_csv(table)]
    for original, row in zip(original_rows, rows, strict=True):
        assert original.items() <= row.items()
    cells = open_cells(grid)
    expected = np.mean([list_word_counts(cells[f"rand-seed{seed}"]) for seed in (0, 1)])
    assert float(rows[1]["count_words"]) == pytest.approx(expected)
    assert float(rows[1]["count_words low"]) < expected < float(rows[1]["count_words high"])
    lowest = min(float(row["count_words"]) for row in rows[:3])
    assert f"**{lowest:.3f}**" in files["table2.md"]
    assert f"**{float(rows[2]['count_words']):.3f}**" not in files["table2.md"]
    assert r"count\_words" in files["table2.tex"]
    html = (grid / "report/index.html").read_text()
    assert "For count_words, lower is better." in html
    assert html.index('id="overview"') < html.index("<details>") < html.index("on count_words")
    (finding,) = (line for line in cli("report", grid).out.split("\n") if "on count_words" in line)
    assert "beats full" in finding
    assert "full beats" not in finding
    assert store_and_report(grid, []) == original_files


def test_report_marks_a_metric_missing_if_any_seed_lacks_it(cli, grid):
    store_and_report(grid, [count_words], excluded_cells=["rand-seed1"])
    rows = read_csv(grid / "report/tables/table2.csv")
    assert [row["count_words"] == "missing" for row in rows] == [False, True, False]
    for row in read_csv(grid / "report/tables/comparisons.csv"):
        is_missing = "copy + rand" in (row["System"], row["Against"])
        assert (row["count_words"] == "missing") == (not row["p count_words"]) == is_missing
    assert "on count_words (scored for 1 of 3 pairs)" in cli("report", grid).out


def test_report_does_not_mix_two_directions_of_one_metric(cli, grid):
    store_and_report(grid, [count_words], excluded_cells=["rand-seed0"])
    store_metric_scores(open_cells(grid)["full"], resolve_metrics(create_function("count_words")))
    assert "on count_words, too few systems have scores" in cli("report", grid).out


def test_failed_function_leaves_no_stale_scores(grid):
    run = open_cells(grid)["full"]
    store_metric_scores(run, resolve_metrics(count_words))
    assert [metric.name for metric in read_metric_scores(run)] == ["count_words"]
    with pytest.raises(UserError, match="finite"):
        store_metric_scores(run, resolve_metrics(create_function("count_words", None)))
    assert read_metric_scores(run) == {}
