"""Shards are ordinary Parquet to other tools, and the manifest is as its schema says."""

import json

import datasets
import duckdb
import jsonschema
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import wordpiece_arrow
from conftest import ROOT

WORDS = [f"w{number}" for number in range(70_000)]
TEXTS = ["", "w1", "", " ".join(WORDS * 9), *(" ".join(WORDS[row * 99 :][: row % 40]) for row in range(700)), ""]


@pytest.mark.parametrize("compression", ["snappy", "zstd", "none"])
@pytest.mark.parametrize(
    "options",
    [{"truncation": "none", "padding": "none"}, {"context_size": 33, "padding": "max_length", "word_ids": True}],
)
def test_each_reader_gets_the_kernels_rows(tmp_path, compression, options):
    tokenizer = wordpiece_arrow.Tokenizer([*WORDS, "[PAD]", "[UNK]", "[CLS]", "[SEP]"])
    pq.write_table(pa.table({"text": TEXTS}), tmp_path / "in.parquet")
    out = tmp_path / "out"
    wordpiece_arrow.encode_files(
        tmp_path / "in.parquet", out, tokenizer, compression=compression, add_special_tokens=False, **options
    )
    expected = tokenizer.encode(TEXTS, add_special_tokens=False, **options).to_pydict()
    assert pq.read_table(out).to_pydict() == expected
    assert polars.read_parquet(out / "*.parquet").to_dict(as_series=False) == expected
    assert duckdb.read_parquet(str(out / "*.parquet")).fetchall() == list(zip(*expected.values(), strict=True))
    assert datasets.load_dataset(str(out), split="train", cache_dir=str(tmp_path / "cache")).to_dict() == expected
    assert wordpiece_arrow.verify(out) == []


def test_the_manifest_follows_its_schema(tmp_path):
    (tmp_path / "in.csv").write_text("id,text\n1,a\n2\n3,b\n")
    assert (
        wordpiece_arrow.encode_files(tmp_path / "in.csv", tmp_path / "out", on_bad_row="skip", shard_size=1)["bad_rows"]
        == 1
    )
    schema = json.loads((ROOT / "schemas/manifest.schema.json").read_text())
    for run in (tmp_path / "out", ROOT / "tests/fixtures/v1/run", ROOT / "tests/fixtures/v2/run"):
        jsonschema.validate(json.loads((run / ".wordpiece/manifest.json").read_text()), schema)


def test_other_readers_see_the_old_run_after_a_failed_replacement(tmp_path):
    out = tmp_path / "out"
    wordpiece_arrow.encode_files({"text": ["old"]}, out, keep="text")
    (tmp_path / "new.csv").write_text("text\n" + "a red fox\n" * 600_000 + "one,too many\n")
    with pytest.raises(ValueError, match="row 600001"):
        wordpiece_arrow.encode_files(tmp_path / "new.csv", out, context_size=4, shard_size="100kB", overwrite=True)
    assert list(out.rglob("*.waiting"))
    assert pq.read_table(out)["text"].to_pylist() == ["old"]
    assert polars.read_parquet(out / "**/*.parquet")["text"].to_list() == ["old"]
    assert duckdb.read_parquet(str(out / "**/*.parquet")).select("text").fetchall() == [("old",)]
    assert list(datasets.load_dataset(str(out), split="train", cache_dir=str(tmp_path / "cache"))["text"]) == ["old"]


def test_datasets_reads_a_folder_of_splits_and_a_job_may_be_like_it(tmp_path):
    def rows(*kinds):
        return datasets.Dataset.from_dict({"text": list(kinds), "kind": list(kinds)})

    saved, out = tmp_path / "saved", tmp_path / "out"
    splits = {"train": rows("tea", "milk", "tea"), "validation": rows("tea"), "test": rows("milk", "tea")}
    datasets.DatasetDict(splits).save_to_disk(saved)
    summary = wordpiece_arrow.encode_files(saved, out, label_column="kind", context_size=8)
    assert [split["rows"] for split in summary["splits"]] == [3, 1, 2]
    assert wordpiece_arrow.verify(out) == []
    loaded = datasets.load_dataset(str(out), cache_dir=str(tmp_path / "cache"))
    labels = {name: list(split["labels"]) for name, split in loaded.items()}
    assert labels == {"train": [1, 0, 1], "validation": [1], "test": [0, 1]}

    wordpiece_arrow.encode_files(saved / "validation", tmp_path / "like", like=out)
    assert pq.read_table(tmp_path / "like").to_pydict() == pq.read_table(out / "validation").to_pydict()
    pooled = wordpiece_arrow.encode_files(saved, tmp_path / "pooled", splits="none")
    assert (pooled["rows"], pooled["splits"]) == (6, [])
