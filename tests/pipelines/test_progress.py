"""Progress is shown before a shard has finished."""

import time

from argalign_ray.aligners import baselines
from argalign_ray.pipelines import sharding, text_counts
from argalign_ray.progress import add_processed_texts, create_progress_bar


def test_bar_shows_texts_of_an_unfinished_shard(cli, monkeypatch):
    score_overlap = baselines.score_overlap

    def score_slowly(abstract):
        add_processed_texts(7)
        time.sleep(0.3)
        return score_overlap(abstract)

    def create_fast_bar(*arguments):
        (bar := create_progress_bar(*arguments)).mininterval = 0
        return bar

    monkeypatch.setattr(baselines, "score_overlap", score_slowly)
    monkeypatch.setattr(sharding, "create_progress_bar", create_fast_bar)
    monkeypatch.setattr(text_counts, "_INTERVAL_SECONDS", 0.02)
    outcome = cli("align", "sample:", "--aligner", "overlap", "--limit", 3, "--out", "a")
    assert any("0/3" in line and "14 texts" in line for line in outcome.err.splitlines())
