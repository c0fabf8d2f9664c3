"""Grids with nested Ray Train runs, and the smoke presets with their real models."""

import json
import os

import pytest

import argalign_ray
from tests.execution.processes import run_command
from tests.support import read_csv, require_hub_model

pytestmark = pytest.mark.slow
CPU_IDS = sorted(os.sched_getaffinity(0))[:2]


@pytest.mark.skipif(len(CPU_IDS) < 2, reason="needs two CPUs")
def test_trials_that_start_ray_train_do_not_deadlock(tiny, tmp_path):
    """Each of the two trials needs every CPU of the cluster for its Ray Train workers."""
    generator = {"model": tiny("t5"), "train": {"max_steps": 2, "max_tokens": 12}}
    settings = {"generators": {"tiny": generator}, "aligners": ["overlap", "rand", "first"]}
    (tmp_path / "grid.yaml").write_text(json.dumps(settings | {"workers_per_model": 2}))
    options = ("--preset", "grid.yaml", "--precision", "float32", "--out", "run")
    pin_to_two_cpus = ("taskset", "-c", ",".join(map(str, CPU_IDS)))
    result = run_command("grid", "sample:", *options, prefix=pin_to_two_cpus, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "Ray Tune: 2 to train, 1 at a time" in result.stderr
    assert len(argalign_ray.evaluate(tmp_path / "run")) == 3


def run_preset(cli, preset, overrides, *options):
    """Run a shortened grid in-process. The manual's tests run it in full, on tiny models."""
    options += tuple(f"--set={name}={value}" for name, value in overrides.items())
    outcome = cli("grid", "--preset", preset, *options, "--workers", 0, "--out", "run")
    assert outcome.status == 0, outcome.err


def test_smoke_grid_runs_with_real_models(cli):
    overrides = {"generators.t5-small.train.max_steps": 1, "oracle.abstracts": 1}
    overrides |= {"generators.t5-small.train.max_tokens": 24, "oracle.max_subsets": 8}
    run_preset(cli, "smoke", overrides, "--limit", 2)
    assert len(argalign_ray.evaluate("run")) >= 12


def test_irac_smoke_grid_runs_with_real_models(cli):
    require_hub_model("facebook/bart-base")
    run_preset(cli, "irac-smoke", {"in_domain.continued.train.max_steps": 1, "candidates": 2})
    rows = {row["System"]: row for row in read_csv("run/report/tables/means.csv")}
    assert {row["Pairs"] for row in rows.values()} == {"10"}
    # The sample's premises are all unlike, so retrieval answers only some. The others score 0.
    answered_share = float(rows["retrieval"]["% parse"]) / 100
    assert float(rows["retrieval"]["BERTScore"]) > 0.2 * answered_share > 0
    assert float(rows["in-domain, continued, neighbours"]["BLEU-1"]) > 0
