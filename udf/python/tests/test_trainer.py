"""The Trainer, the training examples, and what models make of separated documents."""

import itertools
import json
import os
import runpy
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny
import torch
import train_on_ranks
import transformers
from conftest import ROOT, TEXTS
from wordpiece_arrow import Loader, Tokenizer, encode_files, inspect
from wordpiece_arrow.transformers import Trainer

ROWS = 54


@pytest.fixture(scope="module")
def two_ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    table = pa.table({"text": TEXTS[:ROWS], "number": range(ROWS)})
    encode_files(table, folder / "shards", label_column="number", keep="text", padding="none", shard_size=1000)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    shared |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, train_on_ranks.__file__, folder / "shards", folder]
    ranks = [subprocess.Popen(command, env=os.environ | shared | {"RANK": rank, "LOCAL_RANK": rank}) for rank in "01"]
    try:
        assert [rank.wait(timeout=600) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    return folder, [json.loads((folder / f"rank-{rank}.json").read_text()) for rank in "01"]


def rows_of(batches):
    return [row for batch in batches for row in batch]


def test_two_processes_see_every_row_once_an_epoch(two_ranks):
    first, second = (rank["unbroken"]["seen"] for rank in two_ranks[1])
    epochs = [rows_of(first[:7] + second[:7]), rows_of(first[7:] + second[7:])]
    assert [sorted(rows) for rows in epochs] == [list(range(ROWS))] * 2
    assert epochs[0] != epochs[1]
    assert two_ranks[1][0]["unbroken"]["predicted_rows"] == list(range(ROWS))


@pytest.mark.parametrize(("step", "batches"), [(2, 4), (4, 7), (6, 11)])
def test_a_resumed_run_equals_an_unbroken_one(two_ranks, step, batches):
    for rank in two_ranks[1]:
        assert rank[f"from {step}"] == rank["unbroken"] | {"seen": rank["unbroken"]["seen"][batches:]}


def test_one_process_goes_on_from_the_checkpoint_of_two(two_ranks, tmp_path):
    folder, ranks = two_ranks
    resumed = train_on_ranks.train(folder / "shards", tmp_path, str(folder / "unbroken/checkpoint-2"), batch_size=3)
    rows = rows_of(batch for rank in ranks for batch in rank["unbroken"]["seen"][:4]) + rows_of(resumed["seen"])
    assert [sorted(rows[:ROWS]), sorted(rows[ROWS:])] == [list(range(ROWS))] * 2
    assert resumed["steps"] == [2 + 4 + 9] * 2


def test_accelerate_may_not_divide_a_ranks_share_again(two_ranks):
    for rank in two_ranks[1]:
        assert ["divide again" in message for message in rank["refusals"]] == [True, True]


def test_accelerates_own_ways_to_divide_batches_are_refused(two_ranks):
    for rank in two_ranks[1]:
        split, uneven = rank["disobeyed"]
        assert "split_batches" in split and "even_batches" in uneven


def arguments(folder, **settings):
    return transformers.TrainingArguments(folder, use_cpu=True, max_steps=2, disable_tqdm=True, **settings)


def test_multi_hot_labels_train_a_multi_label_classifier(tmp_path):
    encode_files(pa.table({"text": ["a", "b"], "labels": [[1, 0, 1], [0, 0, 1]]}), tmp_path / "shards", keep="labels")
    model = tiny.model("bert", "AutoModelForSequenceClassification", num_labels=3)
    loader = Loader(tmp_path / "shards", padding="longest")
    trainer = Trainer(model, arguments(tmp_path), train_dataset=loader, eval_dataset={"own": loader})
    trainer.train()
    assert model.config.problem_type == "multi_label_classification"
    assert trainer.evaluate()["eval_own_loss"] > 0


def test_lists_of_names_train_a_multi_label_classifier(tmp_path):
    rows = {"text": ["a", "b c d e"], "kinds": [["dog", "ant"], ["cat"]]}
    encode_files(rows, tmp_path / "shards", label_column="kinds", padding="none")
    expected = [[1, 0, 1], [0, 1, 0]]
    stored = datasets.load_dataset(str(tmp_path / "shards"), cache_dir=tmp_path / "cache")["train"]
    assert stored.to_dict()["labels"] == expected
    loader = Loader(tmp_path / "shards", batch_size=2, padding="longest")
    labels = next(iter(loader))["labels"]
    assert (labels.dtype, labels.tolist()) == (np.float32, expected)

    def trainer(**config):
        model = tiny.model("bert", "AutoModelForSequenceClassification", **config)
        return Trainer(model, arguments(tmp_path), train_dataset=loader)

    fitting = trainer(num_labels=3)
    fitting.train()
    assert fitting.model.config.problem_type == "multi_label_classification"
    assert fitting.model.config.id2label == {0: "ant", 1: "cat", 2: "dog"}
    with pytest.raises(ValueError, match="3 labels and the model 4"):
        trainer(num_labels=4).train()
    with pytest.raises(ValueError, match="multi_label_classification"):
        trainer(num_labels=3, problem_type="single_label_classification").train()


def test_what_cannot_train_is_refused_with_its_cause(tmp_path):
    encode_files(pa.table({"text": ["a"], "score": [0.5]}), tmp_path / "scores", label_column="score")
    encode_files(pa.table({"a": ["a"], "b": ["b"]}), tmp_path / "texts", column=["a", "b"])
    scores = Loader(tmp_path / "scores")
    roberta = transformers.AutoTokenizer.from_pretrained("FacebookAI/roberta-base")
    cases = [
        (transformers.Trainer, "bert", {"train_dataset": scores}, "needs wordpiece_arrow.transformers.Trainer"),
        (Trainer, "bert", {"train_dataset": scores}, "num_labels=1"),
        (Trainer, "bert", {"train_dataset": scores, "processing_class": roberta}, "another tokenizer"),
        (Trainer, "bert", {"train_dataset": Loader(tmp_path / "texts")}, "remove_unused_columns"),
        (Trainer, "convbert", {"train_dataset": Loader(tmp_path / "scores", separate_documents=True)}, "leave it out"),
    ]
    for trainer, kind, data, cause in cases:
        with pytest.raises(ValueError, match=cause):
            trainer(tiny.model(kind, "AutoModelForSequenceClassification"), arguments(tmp_path), **data).train()


def test_transformers_own_trainer_names_ours_whatever_it_does(shards, tok, tmp_path):
    tok.save(tmp_path)
    collator = transformers.DataCollatorForLanguageModeling(transformers.AutoTokenizer.from_pretrained(tmp_path))
    model = tiny.model("bert", "AutoModelForMaskedLM")
    trainer = transformers.Trainer(model, arguments(tmp_path), collator, Loader(shards))
    for call in (trainer.train, lambda: trainer.evaluate(Loader(shards)), lambda: trainer.predict(Loader(shards))):
        with pytest.raises(ValueError, match=r"needs wordpiece_arrow\.transformers\.Trainer"):
            call()


def test_a_subclass_that_gives_rows_suits_transformers_own_trainer(shards, tmp_path):
    class Rows(Loader):
        def __iter__(self):
            for batch in super().__iter__():
                yield from ({"input_ids": ids, "labels": ids} for ids in batch["input_ids"])

    model = tiny.model("bert", "AutoModelForMaskedLM")
    assert transformers.Trainer(model, arguments(tmp_path), train_dataset=Rows(shards)).train().global_step == 2


def test_the_arguments_on_batches_are_obeyed_or_refused(shards, tmp_path):
    model = tiny.model("bert", "AutoModelForMaskedLM")

    def trainer(loader, **settings):
        return Trainer(model, arguments(tmp_path, remove_unused_columns=False, **settings), train_dataset=loader)

    def first_ids(strategy):
        feed = trainer(Loader(shards, 4), train_sampling_strategy=strategy).get_train_dataloader()
        return next(iter(feed))["id"].tolist()

    assert first_ids("sequential") == [0, 1, 2, 3] != first_ids("random")
    assert len({len(TEXTS[row].split()) for row in first_ids("group_by_length")}) == 1
    with pytest.raises(ValueError, match="join its runs in a list"):
        trainer(None).evaluate(Loader({shards: 1}))
    evaluator = trainer(None, per_device_eval_batch_size=5)
    evaluator.evaluate(Loader(shards, 100, columns=[], mlm=True))
    assert len(evaluator.get_eval_dataloader(Loader(shards))) == 100


def test_tokens_are_counted_between_separated_documents(shards, tmp_path):
    def tokens_seen(**options):
        settings = arguments(tmp_path, include_num_input_tokens_seen="non_padding")
        loader = Loader(shards, 2, mlm=True, **options)
        trainer = Trainer(tiny.model("bert", "AutoModelForMaskedLM"), settings, train_dataset=loader)
        trainer.train()
        return trainer.state.num_input_tokens_seen

    assert tokens_seen(separate_documents=True) == tokens_seen() > 0


def test_a_mask_of_documents_takes_the_models_precision(shards, tmp_path):
    model = tiny.model("bert", "AutoModelForMaskedLM").to(torch.bfloat16)
    model.set_attn_implementation("eager")
    loader = Loader(shards, 2, mlm=True, mask_at_least_one=True, separate_documents=True)
    assert np.isfinite(Trainer(model, arguments(tmp_path), train_dataset=loader).train().training_loss)


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize(
    ("kind", "source", "settings"),
    [
        *((kind, None, {}) for kind in ("albert", "bert", "distilbert", "electra")),
        *((kind, "FacebookAI/roberta-base", {}) for kind in ("camembert", "xlm-roberta")),
        ("roberta", "FacebookAI/roberta-base", {}),
        ("modernbert", "answerdotai/ModernBERT-base", {"local_attention": 8}),
    ],
)
def test_a_packed_document_has_the_hidden_states_that_it_has_alone(tmp_path, kind, source, settings, attention):
    tokenizer = Tokenizer(source)
    model = tiny.model(kind, tokenizer=tokenizer, initializer_range=0.3, **settings).eval()
    model.set_attn_implementation(attention)
    texts = [text for text in TEXTS[:30] if len(text) < 100]
    encode_files(
        pa.table({"text": texts}), tmp_path / "out", tokenizer, pack=True, whole_documents=True, context_size=90
    )
    (plain,) = Loader(tmp_path / "out", separate_documents=True, sliding_window=4 if settings else None)
    (flat,) = Loader(tmp_path / "out", separate_documents="flat")
    trainer = Trainer(model, arguments(tmp_path))
    (inputs,) = trainer.get_eval_dataloader(Loader(tmp_path / "out", 32, separate_documents=True))
    np.testing.assert_equal(torch.utils._pytree.tree_map(np.asarray, inputs), {name: plain[name] for name in inputs})

    packed = model(**inputs).last_hidden_state[inputs["input_ids"] != tokenizer.pad_id]
    ends = flat["cu_seq_lens_q"]
    assert len(ends) - 1 == len(texts) > len(plain["input_ids"])
    assert flat["max_length_q"] == np.diff(ends).max()
    for start, end in itertools.pairwise(ends):
        alone = model(torch.from_numpy(flat["input_ids"][:, start:end])).last_hidden_state[0]
        torch.testing.assert_close(packed[start:end], alone, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("example", "data", "labels", "predicted"),
    [
        ("classification", "topics.csv", ["camping", "garden", "kitchen"], "predicted_class"),
        ("tagging", "places.conll", ["B-DATE", "B-LOC", "I-LOC", "O"], "predicted_tags"),
        ("question_answering", "squad.json", None, "predicted_answer"),
        ("retrieval", "search.jsonl", None, "predicted_row"),
        ("pretraining", "reviews.csv", None, None),
    ],
)
def test_an_example_trains_evaluates_and_predicts(tmp_path, monkeypatch, example, data, labels, predicted):
    tiny.model("distilbert").save_pretrained(tmp_path / "tiny")
    Tokenizer().save(tmp_path / "tiny")
    flags = f"--model {tmp_path}/tiny --output_dir {tmp_path}/out --use_cpu --disable_tqdm true"
    flags += " --max_steps 40 --logging_steps 10 --learning_rate 1e-2"
    monkeypatch.setattr(sys, "argv", [example, "--data", str(ROOT / "examples/data" / data), *flags.split()])
    monkeypatch.syspath_prepend(ROOT / "examples/training")
    trainer = runpy.run_path(str(ROOT / f"examples/training/{example}.py"))["trainer"]
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    assert losses[-1] < 0.7 * losses[0]
    saved = type(trainer.model).from_pretrained(tmp_path / "out")
    assert labels is None or list(saved.config.id2label.values()) == labels
    assert Path(tmp_path, "out/tokenizer.json").exists()
    assert json.loads(Path(tmp_path, "out/eval_results.json").read_text())
    if predicted is not None:
        rows = pq.read_table(tmp_path / "out/predictions.parquet")
        assert len(rows) == inspect(tmp_path / "out/shards/validation")["totals"]["input_rows"] > 0
        assert rows[predicted].null_count == 0


@pytest.mark.parametrize("name", ["google-bert/bert-base-uncased", "FacebookAI/roberta-base"])
def test_the_vectors_of_embedded_chunks_are_those_of_sentence_transformers(tmp_path, monkeypatch, name):
    tokenizer = Tokenizer(name, context_size=24)
    tiny.model("bert", tokenizer=tokenizer).save_pretrained(tmp_path / "tiny")
    tokenizer.save(tmp_path / "tiny")
    documents = [" Sunflowers doubled in height.\nUnaffable hens didn't mind. " * size for size in (1, 4, 9)]
    pq.write_table(pa.table({"text": documents}), tmp_path / "in.parquet")
    flags = f"{tmp_path}/in.parquet --model {tmp_path}/tiny --output {tmp_path}/out --prefix"
    for prefix in ("passage: ", ""):
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        monkeypatch.setattr(sys, "argv", ["embed_chunks", *flags.split(), prefix])
        model = runpy.run_path(str(ROOT / "examples/python/embed_chunks.py"))["model"]
        chunks = pq.read_table(tmp_path / "out/chunks.parquet").to_pylist()
        texts = [documents[chunk["source_row"]][chunk["char_start"] : chunk["char_end"]] for chunk in chunks]
        assert len(chunks) > 6 and texts == [chunk["window_text"] for chunk in chunks]
        expected = model.encode([prefix + text for text in texts])
        np.testing.assert_allclose([chunk["vector"] for chunk in chunks], expected, atol=1e-5)
