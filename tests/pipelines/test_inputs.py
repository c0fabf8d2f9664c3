"""In-memory input, user columns, and Parquet input that is read without a copy."""

import csv
import datetime
import gc
import io
import os
import tempfile

import datasets
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import argalign_ray
from argalign_ray import UserError
from argalign_ray.corpus.sources import parquet_parts
from argalign_ray.stages.align import AlignStage
from tests.support import ROWS, TEXT, write_jsonl

TABLE_TYPES = {
    "rows": list,
    "generator": iter,
    "pandas": pd.DataFrame,
    "indexed pandas": lambda rows: pd.DataFrame(rows).set_index("id"),
    "index and column": lambda rows: pd.DataFrame(rows).set_index("id", drop=False),
    "arrow": pa.Table.from_pylist,
    "hugging face": datasets.Dataset.from_list,
    "two tables": lambda rows: [pd.DataFrame(rows[:5]), pa.Table.from_pylist(rows[5:])],
}
USER_ROWS = [
    row
    | {"reviewer": f"r{index}", "score": index / 2, "tags": ["a"] * (index % 3), "label": "include"}
    for index, row in enumerate(ROWS)
]
USER_COLUMNS = ("reviewer", "score", "tags", "label")
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | st.text(min_size=1),
    lambda values: (
        st.lists(values, max_size=2) | st.dictionaries(st.text(max_size=2), values, max_size=2)
    ),
    max_leaves=3,
)


def get_user_values(rows):
    return {row["id"]: [row[name] for name in USER_COLUMNS] for row in rows}


@pytest.mark.parametrize("table_type", TABLE_TYPES)
def test_a_table_gives_the_same_run_as_a_file(tmp_path, table_type):
    source = write_jsonl(tmp_path / "in.jsonl", USER_ROWS)
    expected = argalign_ray.align_corpus(source, tmp_path / "file", aligners="overlap")
    run = argalign_ray.align_corpus(
        TABLE_TYPES[table_type](USER_ROWS), tmp_path / "table", aligners="overlap"
    )
    assert run.fingerprint == expected.fingerprint
    pd.testing.assert_frame_equal(run.to_pandas(), expected.to_pandas())


def test_every_function_accepts_a_table(tiny, tmp_path):
    frame, quick = pd.DataFrame(ROWS), {"max_steps": 1, "max_tokens": 2, "workers": 0}
    assert argalign_ray.build_corpus(frame, tmp_path / "corpus").count() == 60
    model = argalign_ray.train(
        frame[:9],
        tmp_path / "t5",
        validation=frame[50:].drop(columns="split"),
        model=tiny("t5"),
        **quick,
    )
    assert model.manifest["data"]["validation"] == 10
    generated = argalign_ray.generate(frame, tmp_path / "copy", model="copy", aligner="first")
    predictions = generated.to_pandas()[["id", "prediction"]]
    from_table, from_run = argalign_ray.evaluate([predictions, generated], references=frame)
    assert from_table.rouge1 == from_run.rouge1
    best = argalign_ray.oracle(frame, tmp_path / "best", model="copy", aligners=["first"])
    grid = argalign_ray.grid(
        frame, tmp_path / "grid", generators={"c": {"model": "copy"}}, aligners="first"
    )
    assert best.count() == generated.count() == argalign_ray.evaluate(grid)[0].abstracts
    abstracts = list(argalign_ray.read(frame))
    assert [item.premise for item in argalign_ray.read(abstracts)] == list(frame.premise)
    pair = argalign_ray.read_reasonings("sample:").pairs[0]
    row = {"claim": pair.claim, "premise": pair.premise, "reasoning": str(pair.reasonings[0])}
    assert (
        argalign_ray.read_reasonings(pd.DataFrame([row])).pairs[0].reasonings[0]
        == pair.reasonings[0]
    )


def test_missing_values_and_dates_in_a_data_frame(tmp_path):
    frame = pd.DataFrame({"abstract": [TEXT, None], "pmid": pd.array([123456, None], "Int64")})
    frame["screened"], frame["due"] = [pd.Timestamp("2024-03-01"), pd.NaT], pd.NaT
    run = argalign_ray.align_corpus(frame, tmp_path, aligners="first")
    (row,) = run.iterate_rows()
    assert (row["pmid"], row["screened"], row["due"]) == ("123456", "2024-03-01T00:00:00", None)
    assert [(skip.place, skip.reason) for skip in run.skips()] == [
        ("<DataFrame>.jsonl:2", "no abstract")
    ]


def test_temporary_input_files_are_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    records = argalign_ray.read(ROWS)
    assert (len(os.listdir(tmp_path)), len(list(records))) == (1, 60)
    del records
    gc.collect()
    assert os.listdir(tmp_path) == []


def test_user_columns_pass_through_every_command(cli, tmp_path):
    write_jsonl(tmp_path / "in.jsonl", USER_ROWS)
    cli("corpus", "in.jsonl", "--out", "corpus")
    cli("align", "corpus", "--aligner", "overlap", "--out", "align")
    cli("generate", "align", "--model", "copy", "--out", "generate")
    cli("oracle", "align", "--model", "copy", "--aligner", "overlap", "--out", "oracle")
    argalign_ray.grid("in.jsonl", "grid", generators={"c": {"model": "copy"}}, aligners="first")
    expected = get_user_values(USER_ROWS).items()
    for directory in ("corpus", "align", "generate", "oracle", "grid/generators/c/cells/first"):
        actual = get_user_values(cli("export", directory).rows).items()
        assert len(actual) >= 6
        assert all(item in expected for item in actual), directory
    table = csv.DictReader(io.StringIO(cli("export", "align", "--format", "csv").out))
    assert [row["reviewer"] for row in table] == [row["reviewer"] for row in USER_ROWS]
    assert pd.read_parquet("align/records").score.tolist() == [row["score"] for row in USER_ROWS]


def test_repeating_a_command_updates_user_columns(tmp_path):
    argalign_ray.align_corpus([row | {"old": 1} for row in ROWS], tmp_path, aligners="first")
    run = argalign_ray.align_corpus(USER_ROWS, tmp_path, aligners="first")
    assert get_user_values(run.iterate_rows()) == get_user_values(USER_ROWS)
    assert "old" not in run.to_pandas()


@settings(max_examples=30)
@given(
    st.lists(JSON_VALUES, min_size=1, max_size=3),
    st.sampled_from(["note", "place", "selected", "version"]),
)
def test_any_json_value_round_trips_under_any_name(tmp_path_factory, values, name):
    rows = [{"id": str(index), "abstract": TEXT, name: value} for index, value in enumerate(values)]
    run = argalign_ray.align_corpus(rows, tmp_path_factory.mktemp("run"), aligners="first")
    assert [
        row.get(name if name == "note" else f"input_{name}") for row in run.iterate_rows()
    ] == values


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (
            {"Year": "in press", "doi": "pending", "#": 7},
            {"Year": "in press", "input_doi": "pending", "#": 7},
        ),
        (
            {"abstract": "Raw.", "label": ["a"], "sections": ["b"]},
            {"abstract": "Raw.", "label": ["a"], "input_sections": ["b"]},
        ),
        (
            {"omitted": [], "prediction": "y", "place": "NY"},
            {"input_prediction": "y", "input_place": "NY"},
        ),
        ({"Year": "2020", "PMID": "NA", "Unnamed: 0": 1, "__index_level_0__": 1}, {}),
    ],
)
def test_exactly_the_unused_cells_become_user_columns(columns, expected):
    (abstract,) = argalign_ray.read(ROWS[0] | columns)
    assert abstract.user_columns == expected


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (pd.DataFrame([[TEXT, 1, 2]], columns=["abstract", "a", "a"]), "several columns named a"),
        ([{"abstract": TEXT.encode()}], "holds bytes"),
        ([{"abstract": TEXT}, {"abstract": TEXT, "pdf": "x" * 25_000_000}], "row 2 of <rows>"),
        ([TEXT], "a string input is a path"),
        (7, "must be a path, a table or a list of rows"),
    ],
    ids=range(5),
)
def test_an_invalid_table_is_rejected_with_its_cause(inputs, message):
    with pytest.raises(UserError, match=message):
        argalign_ray.read(inputs)


def test_a_dataset_dictionary_gives_splits():
    part = datasets.Dataset.from_list([ROWS[0] | {"split": None}])
    table = datasets.DatasetDict(test=part).with_format("pandas")
    assert [abstract.split for abstract in argalign_ray.read(table)] == ["test"]


def test_a_corpus_from_an_updated_run_is_not_stale(tmp_path):
    run = argalign_ray.align_corpus(ROWS, tmp_path / "run", aligners="first")
    argalign_ray.build_corpus(run, tmp_path / "corpus")
    argalign_ray.align_corpus(USER_ROWS, tmp_path / "run", aligners="first")
    with pytest.raises(UserError, match="input was"):
        argalign_ray.build_corpus(run, tmp_path / "corpus")


def build_parquet_rows():
    """Rows with duplicates, colliding ids, splits, a retraction and a typed user column."""
    rows = [
        {"pmid": str(100000 + index), "retracted": index == 1, **ROWS[index % 60]}
        | {"id": str(index % 70), "added": datetime.date(2024, 1, 1 + index % 28)}
        for index in range(150)
    ]
    return [*rows[:90], rows[3], rows[1] | {"retracted": False}, *rows[90:]]


@pytest.mark.parametrize("split", ["all", "train"])
@pytest.mark.parametrize("row_group_size", [7, 1000])
def test_parquet_input_is_read_by_reference(tmp_path, monkeypatch, row_group_size, split):
    rows, source = build_parquet_rows(), tmp_path / "in.parquet"
    pq.write_table(pa.Table.from_pylist(rows), source, row_group_size=row_group_size)
    expected = argalign_ray.align_corpus(rows, tmp_path / "copy", aligners="overlap", split=split)
    process_records, staged_columns = AlignStage.process_records, set()

    def record_staged_columns(*arguments):
        for file in tmp_path.glob("*/work/scratch/*.parquet"):
            staged_columns.update(pq.read_schema(file).names)
        return process_records(*arguments)

    monkeypatch.setattr(AlignStage, "process_records", record_staged_columns)
    monkeypatch.setattr(parquet_parts, "BATCH_SIZE", 16)
    run = argalign_ray.align_corpus(source, tmp_path / "direct", aligners="overlap", split=split)
    again = argalign_ray.align_corpus(run, tmp_path / "again", aligners="overlap")
    assert staged_columns == {"part", "row", "id", "split"}
    assert run.fingerprint == expected.fingerprint
    assert list(run.iterate_rows()) == list(again.iterate_rows()) == list(expected.iterate_rows())
    assert [skip.reason for skip in run.skips()] == [skip.reason for skip in expected.skips()]


def test_finished_parquet_parts_are_closed_without_garbage_collection(tmp_path, monkeypatch):
    (source := tmp_path / "parts").mkdir()
    for index, row in enumerate(ROWS[:20]):
        pq.write_table(pa.Table.from_pylist([row]), source / f"{index}.parquet")
    process_records, open_counts = AlignStage.process_records, []

    def count_open_parts(*arguments):
        paths = [file.path for file in psutil.Process().open_files()]
        open_counts.append(sum(path.startswith(str(source)) for path in paths))
        return process_records(*arguments)

    monkeypatch.setattr(AlignStage, "process_records", count_open_parts)
    gc.disable()
    try:
        argalign_ray.align_corpus(source, tmp_path / "run", aligners="first")
    finally:
        gc.enable()
    assert max(open_counts) == 1


def test_parquet_input_that_changes_during_a_run_is_rejected(tmp_path, monkeypatch):
    source, process_records = tmp_path / "in.parquet", AlignStage.process_records
    pq.write_table(pa.Table.from_pylist(ROWS), source)

    def replace_input(*arguments):
        pq.write_table(pa.Table.from_pylist(ROWS[::-1]), source)
        return process_records(*arguments)

    monkeypatch.setattr(AlignStage, "process_records", replace_input)
    with pytest.raises(UserError, match="parquet changed while it was read"):
        argalign_ray.align_corpus(source, tmp_path / "run", aligners="first")


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (argalign_ray.align_corpus, {"aligners": "npmi", "embedding_model": "any"}),
        (
            argalign_ray.align_corpus,
            {"aligners": "first", "roles_model": "any", "infer_conclusions": False},
        ),
        (argalign_ray.generate, {"model": "copy", "aligner": "first", "scoring_model": "any"}),
        (argalign_ray.oracle, {"model": "copy", "aligners": "first", "scoring_model": "any"}),
        (argalign_ray.train, {"model": "any", "embedding_model": "any"}),
    ],
)
def test_a_model_that_no_aligner_uses_is_rejected(tmp_path, function, options):
    with pytest.raises(UserError, match="_model has no effect on"):
        function("sample:", tmp_path / "run", **options)
