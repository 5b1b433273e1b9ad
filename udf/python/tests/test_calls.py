"""Small calls and chunked columns take short cuts, which must change nothing."""

import os
import random

import numpy as np
import pandas
import pyarrow as pa
import pytest
import torch
from conftest import TEXTS
from wordpiece_arrow import _arrays, _native


@pytest.mark.parametrize("method", ["ids", "count", "tokenize", "words"])
@pytest.mark.parametrize("texts", [["A red fox"], [""], TEXTS[:20], ["one", None], ["long " * 9000]])
def test_a_few_texts_give_what_an_array_of_them_gives(tok, method, texts):
    call = getattr(tok, method)
    for options in ({}, {"add_special_tokens": True}):
        assert call(texts, **options).equals(call(pa.array(texts), **options))
    assert call(texts[0]).equals(call(pa.array(texts[:1])))


def test_a_few_ids_give_what_an_array_of_them_gives(tok):
    ids = [101, 1037, 2417, 4419, 102]
    for skip in (True, False):
        assert tok.decode(ids, skip_special_tokens=skip).equals(tok.decode(pa.array([ids]), skip_special_tokens=skip))
    assert [tok.id_to_token(4419), tok.id_to_token(np.int64(4419))] == ["fox", "fox"]
    assert [tok.token_to_id("fox"), tok.token_to_id("no such token")] == [4419, None]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tok: tok.ids("a", threads=0), "threads must be at least 1"),
        (lambda tok: tok.ids("a", word_ids=True), "no option 'word_ids'"),
        (lambda tok: tok.ids("a", pad_token="[MASK]"), "pad_token must be set when the Tokenizer is made"),
        (lambda tok: tok.ids("\ud800"), "surrogates"),
        (lambda tok: tok.decode([1, -100]), "id -100 is not in the vocabulary"),
        (lambda tok: tok.decode([1, 40_000]), "id 40000 is not in the vocabulary"),
        (lambda tok: tok.id_to_token(40_000), "id 40000 is not in the vocabulary"),
    ],
)
def test_a_small_call_still_says_what_is_wrong(tok, call, message):
    with pytest.raises(ValueError, match=message):
        call(tok)


def in_random_chunks(array, seed):
    cuts = sorted(random.Random(seed).choices(range(len(array)), k=300))
    return pa.chunked_array(array[start:end] for start, end in zip([0, *cuts], [*cuts, len(array)], strict=True))


@pytest.mark.parametrize("kind", [pa.string(), pa.string_view(), pa.dictionary(pa.int16(), pa.string())])
@pytest.mark.parametrize("padding", ["none", "longest"])
def test_chunks_change_no_row(tok, kind, padding):
    texts = pa.array([text * 30 for text in TEXTS], kind)
    chunked = tok.encode(in_random_chunks(texts, 1), in_random_chunks(texts, 2), padding=padding, threads=3)
    assert chunked.equals(tok.encode(texts, texts, padding=padding, threads=1))


def test_tiny_chunks_are_handed_over_together():
    [piece] = _arrays.cut([pa.chunked_array([["a"]] * 5000)], 1)
    assert len(piece.main) == 5000


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="only Linux has an affinity")
def test_threads_follow_the_cores_that_the_process_may_use():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert _native.cores() == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_tensors_go_in_and_out(tok):
    batch = tok.encode(["a red fox", "a"], word_ids=True, offset_mapping=True, return_tensors="pt")
    assert batch["input_ids"].tolist() == [[101, 1037, 2417, 4419, 102], [101, 1037, 102, 0, 0]]
    assert (batch["input_ids"].dtype, batch["offset_mapping"].shape) == (torch.int64, (2, 5, 2))
    assert batch["word_ids"][1].tolist() == [-1, 0, -1, -1, -1]
    assert tok.windows("a red fox", context_size=4, return_tensors="np")["text"] == ["a red", "fox"]
    ids = tok.ids(["a red fox", "a"], return_tensors="np")
    for rows in (ids, batch["input_ids"], list(batch["input_ids"]), tuple(batch["input_ids"])):
        assert tok.decode(rows).to_pylist() == ["a red fox", "a"]
    assert tok.decode(batch["input_ids"][0]).to_pylist() == tok.decode(ids[0]).to_pylist() == ["a red fox"]
    assert tok.decode([None, batch["input_ids"][1]]).to_pylist() == [None, "a"]
    assert tok.decode(torch.tensor(2417)).to_pylist() == [tok.id_to_token(torch.tensor(2417))] == ["red"]
    for texts, options, cause in [
        (["a", "a b"], {"padding": "none"}, "differ in length"),
        (["a", None], {}, "index 1"),
    ]:
        with pytest.raises(ValueError, match=cause):
            tok.ids(texts, return_tensors="np", **options)


def test_decoding_can_skip_the_ignored_label(tok):
    labels = torch.tensor([[-100, 2417, -100], [-100, -100, -100]])
    assert tok.decode(labels, skip_ignored=True).to_pylist() == ["red", ""]
    assert tok.decode([-100, 2417], skip_ignored=True).to_pylist() == ["red"]
    with pytest.raises(ValueError, match="-100"):
        tok.decode(labels)


@pytest.mark.parametrize("method", ["encode", "ids", "count", "tokenize", "windows"])
@pytest.mark.parametrize("column", [list, tuple, iter, lambda rows: (row for row in rows), pandas.Series])
@pytest.mark.parametrize("other", [("c", "d"), None, "a text", (["c"], ["d"])])
def test_a_tuple_of_two_texts_is_refused_with_the_way_to_pass_a_pair(tok, method, column, other):
    with pytest.raises(TypeError, match="pair="):
        getattr(tok, method)(column([other, ("a question", "its answer")]))


def test_tuples_that_cannot_be_pairs_are_words(tok):
    assert tok.tokenize([("a", "b"), ("c", "d", "e")]).to_pylist() == [["a", "b"], ["c", "d", "e"]]
    assert tok.encode([("a", "b")], labels=[[3, 4]])["labels"].to_pylist() == [[-100, 3, 4, -100]]
