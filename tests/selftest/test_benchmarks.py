"""The benchmarks compare equal results. No duration is asserted."""

from dataclasses import replace
from types import SimpleNamespace

from argalign_ray.selftest.peers import count_equal_selections
from benchmarks import oracle
from tests.support import ABSTRACTS


def test_stored_selections_do_not_affect_the_equal_count():
    abstract = replace(ABSTRACTS[0], selected={"label": [0], "npmi": [1, 2, 3, 4, 5]})
    tables = [{"npmi": [0, 1, 2, 3, 4, 5]}, {"npmi": [5, 4, 3, 2, 1, 0]}, {}]
    assert count_equal_selections(tables, [abstract] * 3) == 1


def test_oracle_benchmark_matches_its_peer(trained, monkeypatch, capsys):
    abstract = replace(ABSTRACTS[0], premise=(ABSTRACTS[0].premise * 2)[:8])
    monkeypatch.setattr(oracle, "read_released", lambda _: [abstract])
    oracle.benchmark_oracle(
        SimpleNamespace(model=trained("t5").location.path, device="cpu", scale=1)
    )
    assert "1 of 1 equal best scores" in capsys.readouterr().out
