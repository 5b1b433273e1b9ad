import itertools
import json
import pickle
import subprocess
import sys
import time

import datasets
import numpy as np
import onnxruntime
import pyarrow as pa
import pytest
import tokenizers
import wordpiece_arrow
from conftest import TEXTS
from huggingface_hub import hf_hub_download
from torch.utils.data import DataLoader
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
    loader, first_epoch = ranks[0], ids(ranks[0])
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


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_under_pytorch_with_workers(shards, start_method):
    loader = Loader(shards, 32, seed=1, columns=["id"])

    def wrap(**options):
        return DataLoader(loader, batch_size=None, num_workers=2, multiprocessing_context=start_method, **options)

    persistent = wrap(persistent_workers=True)
    expected, second_epoch = ids(persistent), ids(persistent)
    assert sorted(row for batch in expected for row in batch) == list(range(500)) and len(
        expected
    ) == loader.num_batches(2)
    loader.load_state_dict(loader.state_dict(batches=5, num_workers=2))
    assert ids(wrap()) == expected[5:]
    loader.set_epoch(1)
    assert ids(wrap()) == second_epoch != expected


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


def workers_of(loader, count, **options):
    return DataLoader(loader, batch_size=None, num_workers=count, **options)


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_persistent_workers_hear_the_epoch_and_a_loaded_state(shards, start_method):
    loader = Loader(shards, 16, seed=1, columns=["id"])
    persistent = workers_of(loader, 2, persistent_workers=True, multiprocessing_context=start_method)
    next(iter(persistent))
    assert ids(itertools.islice(persistent, 12)) == ids(workers_of(loader, 2))[:12]
    assert ids(persistent) != ids(workers_of(loader, 2))
    for epoch in (5, 5, 2):
        loader.set_epoch(epoch)
        next(iter(persistent))
        expected = ids(workers_of(loader, 2))
        assert ids(persistent) == ids(persistent) == expected
    loader.load_state_dict(loader.state_dict(batches=3, num_workers=2))
    assert ids(persistent) == expected[3:]


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_a_look_uses_no_epoch_however_much_is_prefetched(shards, start_method):
    loader = Loader(shards, 8, seed=1, columns=["id"])
    options = {"persistent_workers": True, "prefetch_factor": 8, "multiprocessing_context": start_method}
    persistent = workers_of(loader, 2, **options)
    next(iter(persistent))
    # Time for the workers to give all that was asked of them. With less, the test only proves less.
    time.sleep(0.5)
    assert ids(persistent) == ids(workers_of(loader, 2))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("sets_epoch", [False, True])
def test_a_look_at_one_batch_keeps_a_loaded_state(shards, workers, sets_epoch):
    loader = Loader(shards, 8, seed=1, columns=["id"])
    epoch = ids(workers_of(loader, workers))
    batches = workers_of(loader, workers, persistent_workers=workers > 0)
    loader.load_state_dict(loader.state_dict(np.int64(5), workers))
    next(iter(batches))
    if sets_epoch:
        loader.set_epoch(0)
    assert ids(batches) == epoch[5:]


def test_the_last_batch_of_a_loaded_state_is_no_look(shards):
    loader = Loader(shards, 100, columns=["id"])
    loader.load_state_dict(loader.state_dict(4))
    assert next(iter(loader))["id"][0] == 400
    assert len(list(loader)) == 5


def test_an_epoch_goes_on_with_other_ranks_workers_and_batch_sizes(shards):
    seen = []
    state = None
    for ranks, workers, batch_size, count in [(2, 2, 10, 5), (1, 0, 8, 5), (3, 2, 5, 3), (1, 3, 7, None)]:
        before = state["batches"] if state else 0
        for rank in range(ranks):
            loader = Loader(shards, batch_size, seed=1, rank=rank, world_size=ranks, columns=["id"])
            if state:
                loader.load_state_dict(state, redistribute=True)
            total = loader.num_batches(workers)
            batches = ids(itertools.islice(workers_of(loader, workers), count))
            seen += [row for batch in batches for row in batch]
        state = json.loads(json.dumps(loader.state_dict(before + len(batches), workers)))
    assert state["batches"] == total
    assert sorted(seen) == list(range(500))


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
