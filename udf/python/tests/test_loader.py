import json
import pickle

import numpy as np
import onnxruntime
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
