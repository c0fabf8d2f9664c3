"""Run directories of format 1 open and resume.

The fixtures were written from invented input. Never regenerate them: a new format gets new ones.
"""

import json
import re
import shutil
from pathlib import Path

import pytest
from huggingface_hub.constants import HF_HUB_CACHE

import argalign_ray
from argalign_ray import Run
from argalign_ray.config.settings import ENTAILMENT_MODEL
from argalign_ray.irac.embeddings import RETRIEVAL_MODEL
from tests.support import ROWS, read_csv, read_losses, write_jsonl

FIXTURES = Path(__file__).parent / "format-1"
REAL_HUB_CACHE = Path(HF_HUB_CACHE)
BART = "invented/tiny-bart"
IRAC_TRAINING = {"model": BART, "epochs": 1, "max_tokens": 6}
COMMANDS = {
    "corpus": "corpus in.jsonl",
    "align": "align in.jsonl --scoring-model gpt2",
    "generate": "generate in.jsonl --model train --aligner npmi --split all"
    " --set scoring_model=gpt2",
    "train": "train in.jsonl --model gpt2 --set epochs=2 --set max_tokens=6",
    "irac-train": f"irac train sample: --model {BART} --set epochs=1 --set max_tokens=6",
}


def read_json(path):
    return json.loads(Path(path).read_text())


def list_model_outputs(stored):
    """Return the texts of a file of predictions or results. Retrieval is computed on each run."""
    return [
        (system, key, output["text"] if isinstance(output, dict) else output)
        for system, outputs in stored["outputs"].items()
        for key, output in outputs.items()
        if system != "retrieval"
    ]


def get_modification_times(directory, pattern):
    times = {path: path.stat().st_mtime_ns for path in Path(directory).glob(pattern)}
    assert times
    return times


@pytest.fixture
def computed_shards(monkeypatch):
    """The directory name and index of each shard that a stage commits."""
    shards, commit_shard = [], Run.commit_shard

    def record_shard(run, shard, *arguments):
        shards.append((run.location.name, shard))
        commit_shard(run, shard, *arguments)

    monkeypatch.setattr(Run, "commit_shard", record_shard)
    return shards


@pytest.fixture
def resume(cli, tiny, tmp_path, monkeypatch):
    """A function that repeats a fixture's command, on a copy and with the original inputs."""
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)
    write_jsonl(tmp_path / "in.jsonl", ROWS[:5] + ROWS[:1])

    # The manifests hold a digest of this model's files, two of which name the library's version.
    shutil.copytree(tiny("gpt2", hidden_size=8, num_hidden_layers=1, initializer_range=0.3), "gpt2")
    for path in Path("gpt2").glob("*config.json"):
        path.write_text(re.sub(r'(?<="transformers_version": ")[^"]+', "5.27.1", path.read_text()))

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    shape = {"encoder_attention_heads": 1, "decoder_attention_heads": 1}
    shape |= {"d_model": 8, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
    repository, commit = Path("models--invented--tiny-bart"), "0" * 40
    shutil.copytree(tiny("bart", **shape), repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)

    def repeat_command(kind):
        outcome = cli(*COMMANDS[kind].split(), "--workers", 0, "--out", kind)
        assert outcome.status == 0, outcome.err
        assert Run.open(kind).fingerprint == Run.open(FIXTURES / kind).fingerprint

    return repeat_command


@pytest.mark.parametrize("kind", ["corpus", "align", "generate"])
def test_records_export(cli, kind):
    expected = (FIXTURES / f"{kind}.jsonl").read_text().splitlines()
    for row, line in zip(cli("export", FIXTURES / kind).rows, expected, strict=True):
        assert row.items() >= json.loads(line).items()
    assert cli("export", FIXTURES / kind, "--skipped").rows[0]["reason"] == "duplicate id"


@pytest.mark.parametrize("kind", ["corpus", "align", "generate"])
def test_resume_keeps_a_finished_shard_and_rewrites_a_missing_one(
    cli, resume, kind, computed_shards
):
    resume(kind)  # It may add columns to the shard.
    (shard,) = times = get_modification_times(kind, "records/*")
    resume(kind)
    assert (get_modification_times(kind, "records/*"), computed_shards) == (times, [])
    shard.unlink()
    resume(kind)
    expected_rows = cli("export", FIXTURES / kind).rows
    for row, expected in zip(cli("export", kind).rows, expected_rows, strict=True):
        if scores := expected.get("scores"):
            expected["scores"] = {"npmi": pytest.approx(scores["npmi"], abs=1e-4)}
        assert row == expected
    # The stored skips have no title, which `str` omits.
    assert [*map(str, Run.open(kind).skips())] == [*map(str, Run.open(FIXTURES / kind).skips())]


@pytest.mark.usefixtures("resume")
@pytest.mark.parametrize("kind", ["corpus", "align", "generate"])
def test_update_reuses_the_stored_records(cli, tmp_path, kind):
    write_jsonl(tmp_path / "in.jsonl", ROWS[6:7] + ROWS[1:6])
    arguments = *COMMANDS[kind].split(), "--workers", 0, "--out"
    assert "2 new, 0 changed, 1 removed, 4 unchanged" in cli(*arguments, kind, "--update").out
    assert cli(*arguments, "fresh").status == 0
    for row, expected in zip(cli("export", kind).rows, cli("export", "fresh").rows, strict=True):
        if scores := expected.get("scores"):
            expected["scores"] = {"npmi": pytest.approx(scores["npmi"], abs=1e-4)}
        assert row == expected
    assert Run.open(kind).manifest == Run.open("fresh").manifest


# GPT-2's training loss depends on its dropout masks, which differ from those of the stored run.
@pytest.mark.parametrize(("kind", "metric"), [("train", "eval_loss"), ("irac-train", "loss")])
def test_resume_keeps_a_finished_model_and_trains_an_unfinished_one(resume, kind, metric):
    times = get_modification_times(kind, "model.safetensors")
    resume(kind)
    assert get_modification_times(kind, "model.safetensors") == times

    # Leave what a run has written before its first checkpoint.
    manifest = read_json(f"{kind}/manifest.json")
    expected = {key: manifest.pop(key) for key in ("training", "export", "generator")}
    shutil.rmtree(kind)
    Path(kind).mkdir()
    Path(kind, "manifest.json").write_text(json.dumps(manifest))
    resume(kind)
    resumed = Run.open(kind).manifest
    assert resumed["data"].items() >= manifest["data"].items()
    assert resumed["generator"].items() >= expected["generator"].items()
    assert resumed["training"] == pytest.approx(expected["training"], abs=1e-3)
    assert read_losses(kind, metric) == pytest.approx(
        read_losses(FIXTURES / kind, metric), abs=1e-3
    )
    assert read_json(f"{kind}/trained_on.json") == read_json(FIXTURES / kind / "trained_on.json")


@pytest.mark.parametrize(
    ("kind", "table", "column", "expected"),
    [("grid", "table5", "ROUGE-1", [32.37, 23.55]), ("irac-grid", "means", "BLEU-1", [0.194, 0])],
)
def test_grid_report_has_the_stored_scores(tmp_path, kind, table, column, expected):
    argalign_ray.write_report(FIXTURES / kind, tmp_path)
    scores = [float(row[column]) for row in read_csv(tmp_path / f"tables/{table}.csv")[:2]]
    assert scores == pytest.approx(expected, abs=0.005)


def test_grid_resumes_a_missing_cell_and_oracle_shard(cli, tmp_path, computed_shards):
    shutil.copytree(FIXTURES / "grid", "grid")
    rows = [row | {"split": "test"} for row in ROWS[:3]]
    source = write_jsonl(tmp_path / "in.jsonl", rows)
    cell, oracle = "cells/rand-seed0", "oracles/mean-2500-of-all-seed0"
    shutil.rmtree(f"grid/generators/copy/{cell}")
    Path(f"grid/generators/copy/{oracle}/records/part-00001.parquet").unlink()
    settings = {"generators": {"copy": {"model": "copy"}}, "oracle": {"generators": "copy"}}
    run = argalign_ray.grid(source, "grid", aligners="rand", workers=0, **settings)
    assert run.manifest["failures"] == {}
    assert sorted(computed_shards) == [(Path(oracle).name, 1), (Path(cell).name, 0)]
    for path in (f"grid/generators/copy/{name}" for name in (cell, oracle)):
        assert cli("export", path).rows == cli("export", FIXTURES / path).rows


@pytest.mark.usefixtures("resume")
def test_irac_grid_resumes_a_missing_fold():
    for name in (RETRIEVAL_MODEL, ENTAILMENT_MODEL):
        if not (repository := REAL_HUB_CACHE / f"models--{name.replace('/', '--')}").exists():
            pytest.skip(f"needs {name} in the Hub cache")
        Path(repository.name).symlink_to(repository)
    Path("irac-grid/predictions/invented_cycle_lanes/own-fold1.json").unlink()
    Path("irac-grid/results.json").unlink()
    times = get_modification_times("irac-grid", "predictions/*/*")
    settings = {"topics": ["invented_cycle_lanes"], "folds": 2, "bertscore": None}
    settings |= {"out_of_domain": None, "in_domain": {"own": {"train": IRAC_TRAINING}}}
    run = argalign_ray.grid("sample:", "irac-grid", task="irac", workers=0, **settings)
    assert run.manifest["failures"] == {}
    assert get_modification_times("irac-grid", "predictions/*/*").items() > times.items()
    for path in ("predictions/invented_cycle_lanes/own-fold1.json", "results.json"):
        actual, expected = (read_json(root / "irac-grid" / path) for root in (Path(), FIXTURES))
        assert list_model_outputs(actual) == list_model_outputs(expected)


def test_reasoner_stops_at_the_max_tokens_of_its_manifest():
    model = FIXTURES / "irac-train"
    pair = argalign_ray.read_reasonings(model / "pairs.jsonl").pairs[0]
    explanations = argalign_ray.explain(pair.claim, pair.premise, model=model, method="neighbours")
    assert explanations[0].cut == ["prediction"]


def test_annotation_project_migrates_and_resumes(cli):
    project = Path(shutil.copytree(FIXTURES / "annotation", "p"))
    (project / "phase2/tasks.csv").unlink()
    assert "5 answers count" in cli("irac", "annotate", "phase1", "p").out
    assert read_csv("p/phase2/tasks.csv") == read_csv(FIXTURES / "annotation/phase2/tasks.csv")
    expected = read_json(FIXTURES / "annotation/phase1/answers.json")
    assert read_json("p/results/phase1/answers.json") == expected
    assert not [*project.glob("*/answers.json"), *project.glob("*/bonuses.csv")]
