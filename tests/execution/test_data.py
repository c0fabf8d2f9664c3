"""Commands on Ray Data. tests/failures/test_processes.py kills their processes."""

import pytest

import argalign_ray
from tests.support import build_jats_article

pytestmark = pytest.mark.usefixtures("shared_ray")


def test_corpus_is_read_on_ray(cli, tmp_path):
    for number in range(1, 4):
        (tmp_path / f"{number}.xml").write_text(build_jats_article(number))
    assert "Ray Data: 1 worker" in cli("corpus", ".", "--out", "run", "--workers", 1).err
    assert [abstract.id for abstract in argalign_ray.read("run")] == ["PMC1", "PMC2", "PMC3"]


def test_single_shard_runs_as_a_task(cli):
    options = ("align", "sample:", "--limit", 3, "--aligner", "overlap")
    assert "Ray task: 1 worker" in cli(*options, "--out", "task").err
    cli(*options, "--out", "local", "--workers", 0)
    assert list(argalign_ray.read("task")) == list(argalign_ray.read("local"))


@pytest.mark.parametrize(
    ("resources", "message"),
    [
        (("--workers", 1), "cannot load model"),
        (("--limit", 1), "cannot load model"),
        (("--workers", 4096), "cannot be scheduled"),
    ],
)
def test_worker_error_or_unschedulable_plan_prints_one_line(cli, tmp_path, resources, message):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.json").write_text('{"model_type": "gpt2"}')
    options = ("--scoring-model", "model", *resources, "--out", "run")
    assert message in cli("align", "sample:", *options).error_message
    assert not (tmp_path / "run").exists()
