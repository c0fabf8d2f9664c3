import csv
import io
import json
import os
import subprocess

import pytest

from tests.support import ARGALIGN, CONCLUSION, PREMISE, ROWS, TEXT, write_jsonl

FIRST = ("--aligner", "first")


def test_stdin_abstract_is_printed_with_its_selection():
    result = subprocess.run(
        [*ARGALIGN, "align", "-", *FIRST, "--k", "2"], input=TEXT, text=True, capture_output=True
    )
    assert (result.returncode, result.stderr) == (0, "")
    selected_lines = [line for line in result.stdout.splitlines()[1:] if "*" in line]
    assert [line.split("*")[1].strip() for line in selected_lines] == PREMISE[:2]
    assert f"Conclusion: {CONCLUSION[0]}" in result.stdout


def test_markup_and_escape_codes_are_printed_literally(cli, tmp_path):
    row = {"id": "[red]x", "premise": ["A [/bold] :smile: \x1b[2J."], "conclusion": ["B."]}
    stdout = cli("align", write_jsonl(tmp_path / "a.jsonl", [row]), *FIRST).out
    assert "[red]x" in stdout
    assert r"A [/bold] :smile: \x1b[2J." in stdout


def test_export_has_the_documented_fields(cli, tiny):
    models = ("--scoring-model", tiny("gpt2"), "--workers", 0)
    assert cli("align", "sample:", "--aligner", "npmi", *FIRST, *models, "--out", "run").status == 0
    rows = cli("export", "run").rows
    assert [(row["id"], row["premise"], row["conclusion"]) for row in rows] == [
        (row["id"], row["premise"], row["conclusion"]) for row in ROWS
    ]
    for row in rows:
        scores = row["scores"]["npmi"]
        assert row["selected"]["first"] == [0, 1, 2, 3, 4]
        assert sorted(scores[index] for index in row["selected"]["npmi"]) == sorted(scores)[-5:]
    assert "add --aligner" in cli("export", "run", "--format", "arg-align").error_message
    arg_align_row = cli("export", "run", "--format", "arg-align", "--aligner", "first").rows[0]
    assert list(arg_align_row) == [
        "pubmed_id",
        "premise",
        "conclusion",
        "publication_year",
        "label",
    ]
    assert arg_align_row["label"] == [1, 1, 1, 1, 1, 0, 0]


@pytest.mark.parametrize(
    ("format_name", "suffix"), [("jsonl", "jsonl"), ("csv", "csv"), ("arg-align", "jsonl")]
)
def test_export_round_trips(cli, tmp_path, format_name, suffix):
    expected = {
        "id": "7",
        "premise": ['He said "no";\nthen 5 μg, a\\b.', "=1+1"],
        "conclusion": ["'Tis."],
    }
    cli("align", write_jsonl(tmp_path / "in.jsonl", [expected]), *FIRST, "--out", "first")
    (tmp_path / f"exported.{suffix}").write_text(
        cli("export", "first", "--format", format_name).out
    )
    cli("align", f"exported.{suffix}", *FIRST, "--out", "second")
    (row,) = cli("export", "second").rows
    assert {name: row[name] for name in expected} == expected


def test_csv_export_escapes_formulas(cli, tmp_path):
    rows = [{**ROWS[0], "id": f"{sign}1+1", "title": "@SUM(A1)"} for sign in "=+-@"]
    cli("align", write_jsonl(tmp_path / "=a.jsonl", rows + rows).name, *FIRST, "--out", "run")
    for options in ((), ("--skipped",)):
        table = list(csv.reader(io.StringIO(cli("export", "run", "--format", "csv", *options).out)))
        assert [row[0] for row in table[1:]] == [f"'{row['id']}" for row in rows]
        assert not any(cell.startswith(tuple("=+-@")) for row in table for cell in row)


def test_invalid_rows_are_skipped_with_reasons(cli, tiny, tmp_path):
    rows = [
        ROWS[0],
        {**ROWS[1], "conclusion": []},
        ROWS[0],
        {**ROWS[2], "premise": ["word " * 400]},
        {**ROWS[3], "premise": [1, 2]},
        ["a list"],
    ]
    lines = [*map(json.dumps, rows), "{broken", json.dumps(ROWS[4])]
    (tmp_path / "in.jsonl").write_text("\n".join(lines))
    outcome = cli("align", "in.jsonl", "--scoring-model", tiny("gpt2"), "--out", "run")
    assert "2 abstracts aligned" in outcome.out
    assert [row["id"] for row in cli("export", "run").rows] == [ROWS[0]["id"], ROWS[4]["id"]]
    assert {row["place"]: row["reason"] for row in cli("export", "run", "--skipped").rows} == {
        "in.jsonl:2": "empty conclusion",
        "in.jsonl:3": "duplicate id",
        "in.jsonl:4": "longer than the model's context",
        **{f"in.jsonl:{line}": "malformed row" for line in (5, 6, 7)},
    }


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("align", "absent.jsonl"), "no such file or directory: absent.jsonl"),
        (("align", "empty.txt", "--out", "run"), "nothing usable"),
        (("align", "sample:", "--aligner", "pmi"), "unknown aligner 'pmi'; choose from npmi"),
        (("align", "sample:", "--k", "0"), "setting k"),
        (("align", "sample:", "--k", "many"), "--k"),
        (("align", "sample:", "--set", "scoring_modle=x"), "did you mean scoring_model?"),
        (
            ("align", "sample:", "--scoring-model", "./none", "--out", "run"),
            "no such model directory",
        ),
        (("align", "sample:", "--scoring-model", "not a name", "--out", "run"), "cannot get model"),
        (("align", "sample:", "--scoring-model", "google-t5/t5-small"), "not a causal"),
        (("align", "sample:", "--split", "dev"), "unknown split"),
        (("align", "sample:", *FIRST, "--out", "."), "not a run directory"),
        (("align", "sample:", "--colour"), "No such option"),
        (("export", "."), "not a run directory"),
        (("export", ".", "--format", "xls"), "unknown format"),
        (("data", "get", "nothing"), "unknown data set"),
        (("dance",), "No such command"),
    ],
)
def test_usage_error_prints_one_line_and_writes_nothing(cli, tmp_path, arguments, cause):
    (tmp_path / "empty.txt").touch()
    outcome = cli(*arguments)
    assert cause in outcome.error_message
    assert len(outcome.err.splitlines()) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["empty.txt"]


def test_imports_load_no_heavy_library():
    script = (
        "import sys, argalign_ray.cli.main, argalign_ray.api, argalign_ray.cli.output.summaries;"
        "print({'torch', 'ray', 'transformers', 'ctranslate2'} & set(sys.modules))"
    )
    assert subprocess.check_output([ARGALIGN[0], "-c", script], text=True) == "set()\n"


def test_closed_pipe_prints_no_error(cli):
    cli("align", "sample:", *FIRST, "--out", "run")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*ARGALIGN, "export", "run"], **pipes) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_closed_stdout_fails_only_an_unfinished_run(cli):
    cli("align", "sample:", "--aligner", "rand", "--out", "run")
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    for arguments in (["export", "run"], ["presets"], ["align", "sample:", "--aligner", "rand"]):
        result = subprocess.run(
            [*ARGALIGN, *arguments], stdout=write_descriptor, stderr=subprocess.PIPE
        )
        assert (result.returncode, result.stderr) == (0, b""), arguments
    command = [*ARGALIGN, "align", "sample:", "--aligner", "rand", "--out", "other"]
    assert subprocess.run(command, stdout=write_descriptor, stderr=write_descriptor).returncode
    os.close(write_descriptor)


def test_model_libraries_print_nothing_to_stderr(tiny):
    command = [*ARGALIGN, "align", "-", "--scoring-model", tiny("gpt2")]
    result = subprocess.run(command, input=TEXT, text=True, capture_output=True)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("command", ["align", "generate --model copy"])
def test_empty_split_is_named_even_if_the_input_has_skips(cli, tmp_path, command):
    row = {"premise": ["Pain fell."], "conclusion": ["It helps."], "split": "train"}
    write_jsonl(tmp_path / "in.jsonl", [row, {"id": "empty"}])
    options = ("--aligner", "first", "--split", "test", "--out", "run")
    message = cli(*command.split(), "in.jsonl", *options).error_message
    assert "no abstracts in the split test, only in train; use --split all" in message
