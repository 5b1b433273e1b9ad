"""From logits back to classes, tags and answers. The logits are made from the rows' own labels."""

import json

import numpy as np
import pytest
from conftest import ROOT
from wordpiece_arrow import Loader, encode_files, predictions

FILLER = -100


def as_the_trainer_gives(run, logits_of):
    """Batches of two, each padded to its longest row, and then all widened with the filler."""
    batches = [logits_of(batch) for batch in Loader(run, 2, padding="longest")]
    width = max(batch.shape[1] for batch in batches)
    widen = [[(0, 0), (0, width - batch.shape[1]), *[(0, 0)] * (batch.ndim - 2)] for batch in batches]
    return np.concatenate([np.pad(*each, constant_values=FILLER) for each in zip(batches, widen, strict=True)])


def test_the_windows_of_a_text_decide_its_class_together(tmp_path):
    rows = {"id": ["a", "b"], "text": ["one two three four five", "six"]}
    encode_files(rows, tmp_path, keep="id", source_row=True, context_size=5, overlap=0)
    logits = [[1, 0, -9], [-3, 0, -9], [2, 2, -9]]
    found = predictions.classes(tmp_path, logits, {0: "bad", 1: "good", 2: "odd"}).to_pydict()
    assert found.pop("probability") == pytest.approx([0.731, 0.5], abs=1e-3)
    assert found == {"id": ["a", "b"], "source_row": [0, 1], "predicted_class": ["good", "bad"]}
    several = predictions.classes(tmp_path, logits, ["bad", "good", "odd"], multi_label=True)
    assert several["predicted_classes"].to_pylist() == [[], ["bad", "good"]]
    with pytest.raises(ValueError, match=r"\(3, classes\), not \(2, 3\)"):
        predictions.classes(tmp_path, logits[:2], ["bad", "good", "odd"])
    with pytest.raises(ValueError, match="2 names for 3"):
        predictions.classes(tmp_path, logits, ["bad", "good"])


@pytest.mark.parametrize("options", [{}, {"padding_side": "left"}, {"context_size": 5, "overlap": 1}])
def test_each_word_gets_the_tag_of_its_first_token(tmp_path, options):
    words = [["Sunflowers", "in", "Ullapool", "\u200b"], ["Rain"], ["New", "Haven"]]
    given = {"text": words, "tags": [["O", "O", "B", "O"], ["O"], ["B", "I"]]}
    summary = encode_files(given, tmp_path, label_column="tags", keep="text", word_ids=True, padding="none", **options)
    logits = as_the_trainer_gives(tmp_path, lambda batch: np.eye(3)[np.where(batch["labels"] < 0, 1, batch["labels"])])
    found = predictions.tags(tmp_path, logits, summary["label_names"])
    assert found["predicted_tags"].to_pylist() == [["O", "O", "B", None], ["O"], ["B", "I"]]


@pytest.mark.parametrize("tokenizer", [None, "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"])
@pytest.mark.parametrize(("side", "padding"), [("right", "none"), ("left", "none"), ("left", "max_length")])
def test_answers_come_back_as_their_texts(tmp_path, tokenizer, side, padding):
    encode_files(
        ROOT / "examples/data/squad.json",
        tmp_path,
        tokenizer,
        **dict(input_format="squad", column="question", pair_column="context", answer_column="answers"),
        **dict(context_size=30, truncation="only_second", overlap=6, padding_side=side, padding=padding),
        **dict(keep=["id", "answers"], offset_mapping=True, sequence_ids=True, window_text=True, char_start=True),
    )
    starts, ends = (
        as_the_trainer_gives(tmp_path, lambda batch, name=name: np.eye(batch["input_ids"].shape[1])[batch[name]])
        for name in ("start_positions", "end_positions")
    )
    found = predictions.answers(tmp_path, starts, ends).to_pylist()
    right = [json.loads(row["answers"]) for row in found]
    assert len(found) == 5 and [] in [answers["text"] for answers in right]
    for row, answers in zip(found, right, strict=True):
        assert row["predicted_answer"] == (answers["text"] or [""])[0]
        assert row["predicted_start"] == (answers["answer_start"] or [None])[0]
    assert all(predictions.answers(tmp_path, starts, ends, may_be_unanswerable=False)["predicted_answer"].to_pylist())


def test_a_run_without_the_needed_columns_is_refused(tmp_path):
    encode_files({"text": [["a"]]}, tmp_path, word_ids=True)
    with pytest.raises(ValueError, match="offset_mapping=True, sequence_ids=True"):
        predictions.answers(tmp_path, [[0.0]], [[0.0]])
    with pytest.raises(ValueError, match="keep='text'"):
        predictions.tags(tmp_path, np.zeros((1, 512, 2)), ["B", "O"])
