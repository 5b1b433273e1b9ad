"""Jobs on the tables and streams of other libraries, and on files that only they can write."""

import datasets
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import wordpiece_arrow
from conftest import TEXTS

TABLE = pa.table({"id": range(len(TEXTS)), "text": TEXTS})
BACKWARDS = TABLE.take(list(reversed(range(len(TEXTS)))))
SOURCES = {
    "table": lambda: TABLE,
    "dict": TABLE.to_pydict,
    "reader": lambda: TABLE.to_reader(max_chunksize=7),
    "arrow data set": lambda: pyarrow.dataset.dataset(TABLE),
    "polars": lambda: pl.from_arrow(TABLE).with_columns(pl.col("text").cast(pl.Categorical)),
    "lazy polars": lambda: pl.from_arrow(BACKWARDS).lazy().sort("id"),
    "duckdb": lambda: duckdb.from_arrow(BACKWARDS).order("id"),
    "pandas": lambda: TABLE.to_pandas().set_index("id"),
    "datasets": lambda: datasets.Dataset(BACKWARDS).sort("id"),
    "streamed datasets": lambda: datasets.Dataset(TABLE).to_iterable_dataset(),
}


def assert_has_the_texts(folder, tok):
    shards = pq.read_table(folder)
    assert shards["id"].to_pylist() == TABLE["id"].to_pylist()
    assert shards["input_ids"].to_pylist() == tok.ids(TEXTS).to_pylist()


@pytest.mark.parametrize("source", SOURCES)
def test_rows_from_any_library_give_an_ordinary_run(tmp_path, tok, source):
    wordpiece_arrow.encode_files(SOURCES[source](), tmp_path, keep="id", padding="none", shard_size="8kB")
    assert_has_the_texts(tmp_path, tok)
    assert wordpiece_arrow.verify(tmp_path) == []
    assert wordpiece_arrow.Loader(tmp_path).num_rows == len(TEXTS)
    with pytest.raises(ValueError, match="cannot resume"):
        wordpiece_arrow.encode_files(SOURCES[source](), tmp_path, keep="id", padding="none", shard_size="8kB")


WRITERS = {
    "saved": lambda path: datasets.Dataset(TABLE).save_to_disk(path, num_shards=3),
    "a.feather": lambda path: pyarrow.feather.write_feather(TABLE, path, chunksize=50),
    "a.ipc": lambda path: SOURCES["polars"]().lazy().sink_ipc(path),
    "a.json": lambda path: TABLE.to_pandas().to_json(path, orient="records", indent=2),
    "a.csv.xz": lambda path: TABLE.to_pandas().to_csv(path, index=False, quoting=1),
}


@pytest.mark.parametrize("name", WRITERS)
def test_files_that_other_libraries_save(tmp_path, tok, name):
    WRITERS[name](str(tmp_path / name))
    wordpiece_arrow.encode_files(tmp_path / name, tmp_path / "out", keep="id", types={"id": "int"}, padding="none")
    assert_has_the_texts(tmp_path / "out", tok)


def test_a_parquet_file_may_have_over_32768_row_groups(tmp_path):
    pq.write_table(pa.table({"text": ["a"] * 33_000, "id": range(33_000)}), tmp_path / "a.parquet", row_group_size=1)
    wordpiece_arrow.encode_files(tmp_path / "a.parquet", tmp_path / "out", keep="id", padding="none")
    assert pq.read_table(tmp_path / "out")["id"].to_pylist() == list(range(33_000))


def test_what_cannot_be_read_is_named(tmp_path):
    def failing():
        yield from TABLE.to_batches()
        raise RuntimeError("the database went away")

    with pytest.raises(ValueError, match=r"row 501.*the database went away"):
        wordpiece_arrow.encode_files(pa.RecordBatchReader.from_batches(TABLE.schema, failing()), tmp_path / "a")
    with pytest.raises(TypeError, match="one split"):
        wordpiece_arrow.encode_files(datasets.DatasetDict(train=datasets.Dataset(TABLE)), tmp_path / "b")
    with pytest.warns(UserWarning, match="'odd' is left out"):
        summary = wordpiece_arrow.encode_files(pd.DataFrame({"text": ["a", None], "odd": [1, "x"]}), tmp_path / "c")
    assert (summary["rows"], summary["null_rows"]) == (2, 1)
    with pytest.raises(ValueError, match="'Text' could be taken for it"):
        wordpiece_arrow.encode_files(pd.DataFrame({"text": ["a", 1], "Text": ["b", "c"]}), tmp_path / "d")


def test_a_series_still_holds_paths_and_a_callback_hears_of_the_end(tmp_path):
    (tmp_path / "a.txt").write_text("a fox\n")
    heard = []
    paths = pd.Series([str(tmp_path / "a.txt")])
    wordpiece_arrow.encode_files(paths, tmp_path / "out", progress=lambda done, total: heard.append((done, total)))
    assert heard[-1] == (6, 6)


def test_inspect_compare_and_train(tmp_path, shards, tok):
    report = wordpiece_arrow.inspect(shards, sample=2, seed=1)
    assert (report["state"], report["totals"]["rows"]) == ("finished", len(TEXTS))
    assert all(row["kept"]["text"] == TEXTS[row["row_index"]] for row in report["random_rows"])
    trained = wordpiece_arrow.train(TABLE, 60, progress=True)
    report = wordpiece_arrow.compare(TABLE, [tok, trained], context_size=8, html=tmp_path / "report.html")
    assert [entry["context_size"] for entry in report["tokenizers"]] == [8, 8]
    assert "<table" in (tmp_path / "report.html").read_text()


def test_a_loaders_state_sees_appended_rows_from_the_next_epoch(tmp_path):
    wordpiece_arrow.encode_files(TABLE[:10], tmp_path, keep="id")
    before = wordpiece_arrow.Loader(tmp_path, 2, seed=1)
    batches = iter(before)
    next(batches)
    state = before.state_dict()
    rest = [batch["id"].tolist() for batch in batches]
    wordpiece_arrow.encode_files(TABLE[10:20], tmp_path, keep="id", append=True)
    after = wordpiece_arrow.Loader(tmp_path, 2, seed=1)
    after.load_state_dict(state)
    after.set_epoch(0)
    assert (len(after), [batch["id"].tolist() for batch in after]) == (5, rest)
    after.set_epoch(1)
    assert sorted(row for batch in after for row in batch["id"]) == list(range(20))


def test_registered_decode_can_keep_special_tokens():
    connection = duckdb.connect()
    wordpiece_arrow.register(connection, skip_special_tokens=False)
    assert connection.sql("SELECT wordpiece_decode([101, 1037])").fetchall() == [("[CLS] a",)]


@pytest.mark.filterwarnings("error")
def test_packed_documents_end_with_the_models_end_token(tmp_path):
    options = {"tokenizer": "openai-community/gpt2", "pack": True, "padding": "none", "overwrite": True}
    for given, end in [({}, 50256), ({"template": "{text}<|endoftext|>"}, 50256), ({"end_token": "Ċ"}, 198)]:
        summary = wordpiece_arrow.encode_files({"text": ["one fox"] * 2}, tmp_path, **options, **given)
        assert pq.read_table(tmp_path)["input_ids"].to_pylist() == [[505, 21831, end] * 2]
        assert summary["unknown_tokens"] == 0


def test_a_text_column_of_pairs_is_refused(tmp_path):
    rows = {"text": [("why", "because")]}
    with pytest.raises(TypeError, match="pair_column"):
        wordpiece_arrow.encode_files(rows, tmp_path)
    assert wordpiece_arrow.encode_files(rows, tmp_path, lists="words")["rows"] == 1
