"""Each format of `wordpiece export`, through the reader that its trainers use."""

import importlib.util
import shutil
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
import wordpiece_arrow
from conftest import ROOT, TEXTS


def import_without_its_init(package):
    """The readers need few of the libraries that their packages import at the top."""
    sys.modules.setdefault(package, importlib.util.module_from_spec(importlib.util.find_spec(package)))


def read_megatron(folder):
    import_without_its_init("megatron.core")
    # It and `utils` import each other, which works only from this end.
    importlib.import_module("megatron.core.parallel_state")
    from megatron.core.datasets.indexed_dataset import IndexedDataset

    dataset = IndexedDataset(str(folder / "input_ids"))
    assert dataset.document_indices.tolist() == list(range(len(dataset) + 1))
    return [np.array(dataset[row]) for row in range(len(dataset))]


def read_mds(folder):
    import_without_its_init("streaming")
    from streaming.base import LocalDataset

    dataset = LocalDataset(str(folder))
    for shard in dataset.shards:
        assert (folder / shard.raw_data.basename).stat().st_size == shard.raw_data.bytes
    return [dataset[row]["input_ids"] for row in range(len(dataset))]


def read_npy(folder):
    ids, offsets = (np.load(folder / name, mmap_mode="r") for name in ("input_ids.npy", "offsets.npy"))
    assert (offsets[0], offsets[-1]) == (0, len(ids))
    return np.split(ids, offsets[1:-1])


READERS = {"megatron": read_megatron, "mds": read_mds, "npy": read_npy}
each_format = pytest.mark.parametrize("form", READERS)


def export(run, form, output, code=0):
    done = subprocess.run(["wordpiece", "export", run, "--format", form, "-o", output], capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    return done.stderr


def exported(run, form, output):
    export(run, form, output)
    return READERS[form](output)


def unpadded(run):
    rows = pq.read_table(run).to_pylist()
    return [np.compress(row["attention_mask"], row["input_ids"]).tolist() for row in rows]


@each_format
@pytest.mark.parametrize(
    "options",
    [
        {"padding_side": "left", "add_special_tokens": False},
        {"overlap": 3},
        {"pack": True},
        {"pack": True, "whole_documents": True},
    ],
)
def test_the_reader_gets_the_rows_without_padding(tmp_path, form, options):
    run = tmp_path / "run"
    wordpiece_arrow.encode_files({"text": ["", *TEXTS, "[PAD]"]}, run, context_size=24, shard_size="4kB", **options)
    assert [row.tolist() for row in exported(run, form, tmp_path / "out")] == unpadded(run)


@each_format
@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_run_of_an_earlier_release(tmp_path, form, version):
    run = ROOT / "tests/fixtures" / version / "run"
    assert [row.tolist() for row in exported(run, form, tmp_path / "out")] == unpadded(run)


@each_format
@pytest.mark.parametrize(("entries", "narrowest"), [(65_536, np.uint16), (65_537, np.int32)])
def test_ids_have_16_bits_only_if_all_fit(tmp_path, form, entries, narrowest):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *(f"w{number}" for number in range(4, entries))]
    wordpiece_arrow.encode_files({"text": [words[-1]]}, tmp_path / "run", wordpiece_arrow.Tokenizer(words))
    [row] = exported(tmp_path / "run", form, tmp_path / "out")
    assert row.tolist() == [2, entries - 1, 3]
    assert row.dtype == (np.int64 if form == "mds" else narrowest)


@pytest.fixture(scope="module")
def large_run(tmp_path_factory):
    """More rows than one block of Megatron's index, and more tokens than one shard of MDS."""
    run = tmp_path_factory.mktemp("large") / "run"
    texts = ["." * (80 + row % 71) for row in range(70_000)]
    wordpiece_arrow.encode_files({"text": texts}, run, padding="none", shard_size="1MB")
    return run


@each_format
def test_a_large_run(tmp_path, large_run, form):
    rows = exported(large_run, form, tmp_path / "out")
    assert [len(row) for row in rows] == [82 + row % 71 for row in range(70_000)]
    assert {(row[0], row[-1]) for row in rows} == {(101, 102)}
    assert len(list((tmp_path / "out").iterdir())) == (3 if form == "mds" else 2)


@each_format
def test_a_damaged_shard_leaves_no_file(tmp_path, large_run, form):
    shutil.copytree(large_run, tmp_path / "run")
    last = max((tmp_path / "run").glob("*.parquet"))
    content = bytearray(last.read_bytes())
    content[100] ^= 1
    last.write_bytes(content)
    assert last.name in export(tmp_path / "run", form, tmp_path / "out", code=1)
    assert not list(tmp_path.glob("out/*"))


def test_nothing_is_overwritten(tmp_path, shards):
    (tmp_path / "input_ids.npy").write_text("mine")
    assert "new or empty folder" in export(shards, "npy", tmp_path, code=1)
    assert (tmp_path / "input_ids.npy").read_text() == "mine"
    assert "beside it" in export(shards, "npy", shards / "npy", code=2)


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ({"pair_column": "b", "label_column": "label"}, 0, "token_type_ids, labels"),
        ({"column": ["text", "b"]}, 1, "several texts"),
        ({"hold_out": "test=0.5"}, 1, "name one"),
    ],
)
def test_what_the_formats_cannot_hold_is_named(tmp_path, options, code, message):
    wordpiece_arrow.encode_files({"text": TEXTS, "b": TEXTS, "label": [1] * len(TEXTS)}, tmp_path / "run", **options)
    assert message in export(tmp_path / "run", "npy", tmp_path / "out", code)
