import json
from itertools import permutations
from statistics import mean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

import argalign_ray
from argalign_ray.corpus.readers.brat import HUMAN_SELECTION, read_brat
from argalign_ray.metrics.ranking import compute_average_precision, compute_chance_precision
from argalign_ray.storage.location import Location
from tests.support import CONCLUSION, PREMISE, require_shared_path


@given(st.permutations(range(6)), st.sets(st.integers(0, 5), min_size=1))
def test_average_precision_matches_sklearn_and_chance_matches_enumeration(order, relevant):
    expected = average_precision_score([index in relevant for index in order], range(6, 0, -1))
    assert compute_average_precision(order, relevant) == pytest.approx(expected)
    orders = permutations(range(6))
    assert compute_chance_precision(6, len(relevant)) == pytest.approx(
        mean(compute_average_precision(ranking, relevant) for ranking in orders)
    )


def write_annotation(
    directory, name, separator=" ", links=("Support Arg1:T2 Arg2:T4", "Support Arg1:T3 Arg2:T4")
):
    """Invented, model-labelled links."""
    text = " " + separator.join(PREMISE + CONCLUSION)
    parts = [("Claim", PREMISE[0]), ("Premise", PREMISE[4]), ("Premise", PREMISE[5][6:])]
    lines = [
        f"T{index}\t{label} {text.index(part)} {text.index(part) + len(part)}\t{part}"
        for index, (label, part) in enumerate([*parts, ("MajorClaim", CONCLUSION[0])], 1)
    ]
    lines += [f"R{index}\t{link}\t" for index, link in enumerate(links, 1)]
    (directory / f"{name}.txt").write_bytes(text.encode())
    (directory / f"{name}.ann").write_text("\n".join(lines))


def test_read_brat_selects_linked_premises_and_skips_invalid_files(tmp_path):
    write_annotation(tmp_path, "a")
    write_annotation(tmp_path, "b", separator="\r\n\n")
    write_annotation(tmp_path, "c", links=["Support Arg1:T2 Arg2:T1", "Support Arg1:T3 Arg2:T4"])
    write_annotation(tmp_path, "d", links=["Attack Arg1:T2 Arg2:T4"])
    write_annotation(tmp_path, "e", links=["Support Arg1:T2 Arg2:T9"])
    write_annotation(tmp_path, "f")
    (tmp_path / "f.txt").write_text("A title\n" + (tmp_path / "f.txt").read_text())
    (tmp_path / "g.ann").write_text("")
    a, b, c, *skips = read_brat(Location.parse(tmp_path))
    assert (a.premise, a.conclusion) == (b.premise, b.conclusion) == (PREMISE, CONCLUSION)
    assert [abstract.selected[HUMAN_SELECTION] for abstract in (a, b, c)] == [[4, 5], [4, 5], [5]]
    assert [skip.reason.split()[:2] for skip in skips] == [
        ["no", "linked"],
        ["malformed", "annotation"],
        ["offsets", "do"],
        ["no", ".txt"],
    ]


def test_agreement_always_includes_baselines(cli, tmp_path):
    assert "no .ann files" in cli("agreement", ".").error_message
    write_annotation(tmp_path, "a")
    write_annotation(tmp_path, "copy", separator="\n")
    result = json.loads(cli("agreement", ".", ".", "--aligner", "first", "--json").out)
    assert (result["abstracts"], len(result["skipped"])) == (1, 3)
    assert {row["name"]: row["value"] for row in result["aligners"] + result["baselines"]} == {
        "first": pytest.approx((1 / 5 + 2 / 6) / 2),
        "later first": pytest.approx((1 / 2 + 2 / 3) / 2),
        "chance": compute_chance_precision(7, 2),
    }
    assert "later first" in cli("agreement", ".", "--aligner", "rand").out


def test_agreement_tests_every_pair_and_writes_a_report(cli, tmp_path):
    directory = require_shared_path("data/abstrct")
    command = "agreement", directory, "--aligner", "overlap", "--aligner", "first"
    result = json.loads(cli(*command, "--out", "a", "--json").out)
    assert result == json.loads(cli(*command, "--json").out)
    values = {row["name"]: row["value"] for row in result["aligners"] + result["baselines"]}
    assert len(result["comparisons"]) == 6
    for pair in result["comparisons"]:
        assert pair["difference"] == pytest.approx(values[pair["name"]] - values[pair["against"]])
        assert pair["p"] >= 0.05 or pair["interval"][0] > 0
    assert result["comparisons"][0]["p"] < 0.05
    assert cli("report", "a").status == 0
    latex = (tmp_path / "a/report/tables/human-agreement.tex").read_text()
    assert f"overlap & {values['overlap']:.3f}" in latex
    assert 'id="human-comparisons"' in (tmp_path / "a/report/index.html").read_text()


@pytest.mark.slow
def test_support_beats_position_on_abstrct():
    (support,) = argalign_ray.agreement(
        require_shared_path("data/abstrct"), aligners="support"
    ).aligners
    assert support.value >= 0.9
    assert support.over_position > 0
    assert support.p < 0.05
