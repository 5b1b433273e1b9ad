import itertools
import json
import pickle
import subprocess
import sys

import datasets
import numpy as np
import onnxruntime
import pyarrow as pa
import pytest
import tokenizers
import wordpiece_arrow
from conftest import TEXTS
from huggingface_hub import hf_hub_download
from wordpiece_arrow import Loader


def ids(batches):
    return [batch["id"].tolist() for batch in batches]


def test_batches_are_dicts_of_arrays(shards, tok):
    batch = next(iter(Loader(shards, 8)))
    assert (batch["input_ids"].shape, batch["input_ids"].dtype, batch["text"].tolist()) == (
        (8, 48),
        np.int64,
        TEXTS[:8],
    )
    assert batch["input_ids"].tolist() == tok.ids(TEXTS[:8], context_size=48, padding="max_length").to_pylist()
    masked = next(iter(Loader(shards, 2, mlm=True, padding="longest", columns=[], dtype="int32")))
    assert list(masked) == ["input_ids", "attention_mask", "token_type_ids", "labels"]
    assert (masked["labels"].shape, masked["labels"].dtype) == ((2, 15), np.int32)


def test_ranks_epochs_and_resuming(shards):
    ranks = [Loader(shards, batch_size=32, seed=1, rank=rank, world_size=2) for rank in (0, 1)]
    assert sorted(row for loader in ranks for batch in ids(loader) for row in batch) == list(range(500))
    loader = ranks[0]
    loader.set_epoch(0)
    first_epoch = ids(loader)
    loader.set_epoch(1)
    expected, batches = ids(loader), iter(loader)
    assert expected != first_epoch and len(expected) == len(loader)
    next(batches), next(batches)
    resumed = pickle.loads(pickle.dumps(loader))
    resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    resumed.set_epoch(1)
    assert (ids(resumed), ids(resumed)) == (expected[2:], expected)
    with pytest.raises(ValueError, match="seed 1"):
        Loader(shards, 32, seed=2, world_size=2).load_state_dict(loader.state_dict())


def test_a_real_model_gives_the_references_embeddings(shards, tmp_path):
    model = "sentence-transformers/all-MiniLM-L6-v2"
    session = onnxruntime.InferenceSession(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))

    def embed(batch):
        states = session.run(None, {feed.name: np.asarray(batch[feed.name]) for feed in session.get_inputs()})[0]
        mask = np.asarray(batch["attention_mask"])[..., None]
        return (states * mask).sum(1) / mask.sum(1)

    wordpiece_arrow.encode_files(shards.parent / "in.parquet", tmp_path, model, keep="id", context_size=64)
    batch = next(iter(Loader(tmp_path, 16, seed=1, padding="longest", tokenizer=model)))
    reference = tokenizers.Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    reference.enable_truncation(64)
    reference.enable_padding()
    rows = reference.encode_batch([TEXTS[row] for row in batch["id"]])
    names = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    np.testing.assert_array_equal(
        embed(batch), embed({name: [getattr(row, field) for row in rows] for name, field in names.items()})
    )


def test_a_list_joins_runs_and_a_dict_mixes_them(shards, tmp_path):
    wordpiece_arrow.encode_files(pa.table({"id": [-1] * 100, "text": ["a"] * 100}), tmp_path, keep="id")
    for runs, expected in [([shards, tmp_path], 100), ({shards: 1, tmp_path: 3}, 450)]:
        rows = np.concatenate(ids(Loader(runs, columns=["id"], padding="longest")))
        assert (len(rows), (rows == -1).sum()) == (600, expected)


def test_torch_may_be_imported_last_and_is_not_needed(shards):
    script = f"""
import sys, wordpiece_arrow, wordpiece_arrow.transformers
loader = wordpiece_arrow.Loader({str(shards)!r}, 100, columns=[])
assert len(list(loader)) == 5 and not {{"torch", "transformers"}} & set(sys.modules)
from torch.utils.data import DataLoader
assert len(list(DataLoader(loader, batch_size=None))) == 5
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_missing_dependency_names_its_extra():
    script = "import sys; sys.modules['transformers'] = None; from wordpiece_arrow.transformers import Trainer"
    assert (
        "wordpiece-arrow[trainer]"
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )


def test_datasets_and_the_loader_agree_on_class_labels(tmp_path):
    kinds = datasets.ClassLabel(names=["tea", "coffee"])
    features = datasets.Features(text=datasets.List(datasets.Value("string")), kind=kinds, tags=datasets.List(kinds))
    data = datasets.Dataset.from_dict({"text": [["a"], ["b"]], "kind": [1, 0], "tags": [[0], [1]]}, features)
    data.to_parquet(tmp_path / "in.parquet")
    for index, (source, column) in enumerate(
        itertools.product([data.shuffle(), tmp_path / "in.parquet"], ["kind", "tags"])
    ):
        out = tmp_path / str(index)
        wordpiece_arrow.encode_files(source, out, label_column=column)
        assert Loader(out).label_names == kinds.names
        assert (
            datasets.load_dataset(str(out), cache_dir=tmp_path / "cache")["train"].features["labels"]
            == features[column]
        )


def test_positions_start_where_the_models_do(tmp_path):
    texts = {"text": ["red fox runs", "fox"]}
    wordpiece_arrow.encode_files(texts, tmp_path, "FacebookAI/roberta-base", position_ids=True, padding="none")
    assert next(iter(Loader(tmp_path)))["position_ids"].tolist() == [[2, 3, 4, 5, 6], [2, 3, 4, 1, 1]]
