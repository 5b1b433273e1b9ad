import multiprocessing
import os
import pickle
import signal
import threading
import time

import datafusion
import duckdb
import numpy as np
import polars
import pyarrow as pa
import pytest
import tokenizers
import transformers
import wordpiece_arrow
from conftest import TEXTS
from huggingface_hub import hf_hub_download
from wordpiece_arrow import Tokenizer

MODELS = [
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-multilingual-cased",
    "sentence-transformers/all-mpnet-base-v2",
    "openai-community/gpt2",
    "FacebookAI/roberta-base",
    "answerdotai/ModernBERT-base",
    "google-t5/t5-small",
    "FacebookAI/xlm-roberta-base",
]
AWKWARD = [*TEXTS[:9], "", "  a <mask>b [SEP] </s>", "İstanbul ΟΔΟΣ 학생들은 su\u00adn e\u0301 🫨", "x" * 101]


@pytest.mark.parametrize("model", MODELS)
def test_real_models_agree_with_the_reference(model):
    ours, theirs = Tokenizer(model), tokenizers.Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    theirs.no_padding()
    theirs.enable_truncation(33)
    expected = theirs.encode_batch(list(zip(AWKWARD, AWKWARD[::-1], strict=True)))
    found = ours.encode(
        AWKWARD, AWKWARD[::-1], context_size=33, offset_mapping=True, word_ids=True, sequence_ids=True
    ).to_pydict()
    for column, attribute in [
        ("input_ids", "ids"),
        ("token_type_ids", "type_ids"),
        ("word_ids",) * 2,
        ("sequence_ids",) * 2,
    ]:
        assert found[column] == [getattr(row, attribute) for row in expected], column
    assert found["offset_mapping"] == [list(map(list, row.offsets)) for row in expected]
    assert ours.decode(found["input_ids"]).to_pylist() == theirs.decode_batch(found["input_ids"])
    assert pickle.loads(pickle.dumps(ours)) == ours
    assert ours.engine.startswith("native")


def test_sentencepieces_real_table_on_every_code_point_of_the_basic_plane():
    model = "FacebookAI/xlm-roberta-base"
    ours, theirs = Tokenizer(model), tokenizers.Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    texts = [f"a{chr(point)}b \ufc87{chr(point)}" for point in [*range(0xD800), *range(0xE000, 0x10000)]]
    assert ours.ids(texts).to_pylist() == [row.ids for row in theirs.encode_batch_fast(texts)]
    assert ours.ids("\ufc87\u05c9").to_pylist() == [[0, 7312, 3, 2]]


def test_the_embedded_tokenizer_is_googles(tok):
    assert tok == Tokenizer(MODELS[0]) == Tokenizer(hf_hub_download(MODELS[0], "vocab.txt"))


def test_any_kind_of_column(tok):
    texts = ["A red fox", None, "ran"]
    expected = [[101, 1037, 2417, 4419, 102], None, [101, 2743, 102]]
    for column in [
        texts,
        np.array(texts),
        pa.chunked_array([texts[:1], texts[1:]]),
        polars.Series(texts),
        pa.array(texts).dictionary_encode(),
    ]:
        assert tok.ids(column).to_pylist() == tok.encode(column)["input_ids"].to_pylist() == expected
    assert tok.encode(pa.chunked_array([["a"], ["a b"]]), padding="longest")["attention_mask"].to_pylist() == [
        [1, 1, 1, 0],
        [1] * 4,
    ]
    assert tok.encode([]).num_rows == 0
    many = TEXTS * 30
    assert tok.ids(many, threads=3).equals(tok.ids(many, threads=1))


def test_the_rest_of_the_tokenizer(tok):
    assert (tok.tokenize("Sunflowers")[0].as_py(), tok.words("Café!")[0].as_py()) == (
        ["sun", "##flower", "##s"],
        ["Café", "!"],
    )
    assert (tok.count(["a b"]).to_pylist(), tok.token_to_id("[CLS]"), tok.id_to_token(np.int64(102))) == (
        [2],
        101,
        "[SEP]",
    )
    assert tok.decode(np.array([[101, 3103]]), skip_special_tokens=False).to_pylist() == ["[CLS] sun"]
    windows = tok.windows(pa.chunked_array([["a b c", None], ["d"]]), context_size=4, overlap=1)
    assert (windows["source_row"].to_pylist(), windows["text"].to_pylist()) == ([0, 0, 2], ["a b", "b c", "d"])
    assert tok.encode([["a", "sunflower"]], labels=[[1, 2]])["labels"].to_pylist() == [[-100, 1, 2, -100, -100]]
    small = Tokenizer(["math", "science", "engineering", "[PAD]", "[CLS]", "[UNK]", "[SEP]"], added_tokens=["art"])
    assert (small.pad_id, small.start_id, small.unknown_id, small.separator_id, small.vocab().num_rows) == (
        3,
        4,
        5,
        6,
        8,
    )


def test_failures_are_ordinary_exceptions(tok, tmp_path):
    for call, message in [
        (lambda: tok.encode(["a"], contextsize=3), "no option"),
        (lambda: tok.count(["a"], context_size=3), "no option"),
        (lambda: tok.ids([1]), "Int64"),
        (lambda: tok.decode(pa.chunked_array([[[1]], [[2], [99999]]])), "index 2: id 99999"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(FileNotFoundError, match="absent"):
        wordpiece_arrow.encode_files(tmp_path / "absent", tmp_path / "out")


def test_fork_after_use(tok, shards):
    loader = wordpiece_arrow.Loader(shards)
    expected = tok.ids(TEXTS * 30), len(list(loader))
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit((tok.ids(TEXTS * 30), len(list(loader))) != expected)
    )
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_ctrl_c_stops_a_job_and_the_gil_is_free_meanwhile(tmp_path):
    (tmp_path / "in.txt").write_text("a red fox\n" * 3_000_000)

    def interrupt_once_a_shard_exists():
        while not list(tmp_path.glob("out/*.parquet")):
            time.sleep(0.005)
        os.kill(os.getpid(), signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt_once_a_shard_exists, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        wordpiece_arrow.encode_files(tmp_path / "in.txt", tmp_path / "out", shard_size="100kB")
    signal.signal(signal.SIGINT, previous)
    with pytest.raises(ValueError, match="not finished"):
        wordpiece_arrow.Loader(tmp_path / "out")


def test_duckdb_and_datafusion_get_the_functions():
    query = """SELECT wordpiece_encode(t)['attention_mask'], wordpiece_count(t), wordpiece_tokenize(t),
                      wordpiece_decode(wordpiece_ids(t))
               FROM (VALUES ('Sunflowers'), (NULL)) AS v(t)"""
    expected = [([1] * 4, 3, ["sun", "##flower", "##s"], "sunflower"), (None,) * 4]
    duck, fusion = duckdb.connect(), datafusion.SessionContext()
    for connection in (duck, fusion):
        wordpiece_arrow.register(connection, None, context_size=4)
    assert duck.sql(query).fetchall() == [tuple(row.values()) for row in fusion.sql(query).to_pylist()] == expected


@pytest.mark.filterwarnings("ignore:the input yields only")
@pytest.mark.parametrize("algorithm", ["wordpiece", "bpe", "unigram", "word", "char"])
@pytest.mark.parametrize("ignore_case", [True, False])
def test_auto_tokenizer_loads_what_training_writes(tmp_path, algorithm, ignore_case):
    (tmp_path / "in.txt").write_text("\n".join(TEXTS))
    ours = wordpiece_arrow.train(
        tmp_path / "in.txt", 90, algorithm=algorithm, ignore_case=ignore_case, special_tokens=["<doc>"]
    )
    ours.save(tmp_path / "model")
    texts = [*AWKWARD, "<doc> Review"]
    assert (
        transformers.AutoTokenizer.from_pretrained(tmp_path / "model")(texts)["input_ids"]
        == ours.ids(texts).to_pylist()
    )
