"""`ray job submit` and `serve deploy` on two nodes."""

import json
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import requests

import argalign_ray
from argalign_ray.config.settings import ENTAILMENT_MODEL
from argalign_ray.storage.location import Location
from tests.corpus import articles
from tests.execution.cluster import DASHBOARD_URL, Cluster, is_loopback_only, wait_for_output
from tests.execution.processes import is_ready
from tests.support import ROWS, TEXT, require_hub_model, write_jsonl

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def head_cluster():
    if not is_loopback_only():
        pytest.skip("`ray start` contacts external addresses, so it needs a loopback-only network")
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("cannot create a mount namespace for the worker node")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        cluster = Cluster(Path(directory))
        try:
            cluster.start_head()
            yield cluster
        finally:
            while cluster.nodes:
                cluster.kill_last_node()


@pytest.fixture
def cluster(head_cluster):
    if len(head_cluster.nodes) < 2:
        head_cluster.start_worker_node()
    return head_cluster


def test_unshared_or_temporary_output_directory_is_rejected(cluster):
    directory = cluster.node_local_directory / "run"
    assert "127.0.0.3 cannot see" in wait_for_output(
        cluster.submit_job("align", "sample:", "--out", directory), 1
    )
    assert not directory.exists()
    assert "which Ray deletes" in wait_for_output(
        cluster.submit_job("irac_grid", "sample:", "--out", "runs/a"), 1
    )


def test_doctor_lists_both_nodes(cluster):
    doctor = cluster.start_command("argalign", "doctor", "--json", RAY_ADDRESS="127.0.0.2:6379")
    output = wait_for_output(doctor)
    report, _ = json.JSONDecoder().raw_decode(output[output.index("{\n") :])
    assert sorted(name for name, _ in report["nodes"]) == ["127.0.0.2", "127.0.0.3"]


def read_grid_cells(address):
    generators = Location.parse(address) / "generators"
    return {
        (generator, cell): [
            (abstract.id, abstract.selected, abstract.prediction)
            for abstract in argalign_ray.read((generators / generator / "cells" / cell).address)
        ]
        for generator in generators.list_names()
        for cell in (generators / generator / "cells").list_names()
    }


def test_grid_job_matches_an_in_process_run(cli, cluster, bucket, tiny, tmp_path):
    training = {"epochs": 2, "learning_rate": 1e-2, "max_tokens": 12}
    settings = {
        "aligners": ["npmi", "rand", "first"],
        "scoring_model": tiny("gpt2"),
        "generators": {"t5": {"model": tiny("t5"), "train": training}, "copy": {"model": "copy"}},
        "oracle": {"generators": "t5", "abstracts": 2},
    }
    (tmp_path / "grid.yaml").write_text(json.dumps(settings))
    arguments = ("grid", "sample:", "--preset", tmp_path / "grid.yaml", "--out")
    assert "2 at a time" in wait_for_output(cluster.submit_job(*arguments, bucket("grid")))
    # Rounding depends on the thread count, which is 1 on each node and in this process.
    assert cli(*arguments, "local", "--workers", 0).status == 0
    assert len(cells := read_grid_cells(bucket("grid"))) == 6
    assert cells == read_grid_cells(tmp_path / "local")
    assert (Location.parse(bucket("grid")) / "report/index.html").exists()


def test_jobs_write_to_an_object_store(cluster, bucket, tiny, tiny_verifier):
    wait_for_output(cluster.submit_job("corpus", "sample:", "--out", bucket("corpus")))
    options = ("--model", tiny("t5"), "--set", "max_steps=2", "--set", "max_tokens=6")
    output = wait_for_output(
        cluster.submit_job("train", bucket("corpus"), *options, "--out", bucket("model"))
    )
    assert "Ray Train: 2 workers" in output
    assert argalign_ray.Run.open(bucket("model")).is_finished
    for name in ("generate", "oracle"):
        options = ("--model", bucket("model"), "--aligner", "rand", "--limit", 2)
        wait_for_output(cluster.submit_job(name, bucket("corpus"), *options, "--out", bucket(name)))
        assert argalign_ray.evaluate(bucket(name))[0].abstracts == 2
    options = ("--model", tiny_verifier, "--limit", 2, "--out", bucket("verified"))
    wait_for_output(cluster.submit_job("verify", bucket("corpus"), *options))
    for actual in argalign_ray.Run.open(bucket("verified")).records():
        expected = argalign_ray.verify(actual, model=tiny_verifier)
        assert [c.verdict for c in actual.claims] == [c.verdict for c in expected.claims] != []
    Location.parse(bucket("a.pdf")).write_bytes(articles.PDF)
    options = ("--full-text", "--model", tiny_verifier, "--out", bucket("articles"))
    wait_for_output(cluster.submit_job("verify", bucket("a.pdf"), *options))
    assert next(argalign_ray.Run.open(bucket("articles")).records()).claims[0].scope == "full_text"


def has_busy_map_worker(node):
    for child in node.children(recursive=True):
        with suppress(psutil.Error):
            title = next(iter(child.cmdline()), "")
            if "MapWorker" in title and title.endswith(".submit"):
                return True
    return False


def test_killed_node_loses_and_duplicates_no_record(cluster, bucket, tiny, tmp_path):
    rows = [row | {"id": f"{row['id']}-{copy}"} for copy in range(30) for row in ROWS]
    source, address = write_jsonl(tmp_path / "in.jsonl", rows), bucket("aligned")
    options = ("--scoring-model", tiny("gpt2"), "--precision", "float32")
    job = cluster.submit_job("align", source, *options, "--out", address)

    def count_shards():
        return len((Location.parse(address) / "records").list_names())

    while not (has_busy_map_worker(cluster.nodes[1]) and count_shards() >= 6):
        assert job.poll() is None, job.communicate()
        time.sleep(0.1)
    cluster.kill_last_node()
    assert count_shards() < 50
    assert "Ray Data: 2 workers" in wait_for_output(job)
    settings = {"scoring_model": tiny("gpt2"), "precision": "float32", "workers": 0}
    expected = argalign_ray.align_corpus(source, tmp_path / "local", **settings)
    assert [(abstract.id, abstract.selected) for abstract in argalign_ray.read(address)] == [
        (abstract.id, abstract.selected) for abstract in expected.records()
    ]


def test_serve_deploy_accepts_the_shipped_config(head_cluster):
    require_hub_model(ENTAILMENT_MODEL)
    deploy = ("serve", "deploy", "serving/single-gpu.yaml", "--address", DASHBOARD_URL)
    wait_for_output(head_cluster.start_command(*deploy))
    url, deadline = "http://127.0.0.1:8000", time.monotonic() + 900
    while not is_ready(url):
        assert time.monotonic() < deadline, wait_for_output(
            head_cluster.start_command("serve", "status")
        )
        time.sleep(1)
    item = {"abstract": TEXT, "aligners": ["npmi", "csim"]}
    response = requests.post(f"{url}/v1/sufficiency", json=item).json()
    assert response["selected"]["csim"] == argalign_ray.align(TEXT, "csim").selected
    assert response["predictions"]["npmi"]["rouge1"] > 0
