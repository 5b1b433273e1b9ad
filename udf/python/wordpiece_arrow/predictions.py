"""The way back from a model's logits to classes, tags and answers.

Each function takes the folder of a run, and the logits of all its rows in their order, as `Trainer.predict` gives them.
It returns a table with a row for each row of the input, whose windows it joins again. The table starts with the run's
kept columns, and its `source_file` and `source_row` if it has them.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from ._jobs import inspect
from ._loader import Loader
from ._options import PathOrUrl

__all__ = ["answers", "classes", "tags"]

Floats: TypeAlias = npt.NDArray[np.floating[Any]]
Names: TypeAlias = Mapping[int, str] | Sequence[str]
"""The name of each of the model's outputs, such as `model.config.id2label`."""

ROWS_A_BATCH = 256
# The Trainer widens the logits of a batch with this, to the width of the widest.
FILLER = -100


class _Run:
    """The rows of a run, without their padding."""

    def __init__(self, path: PathOrUrl, *needed: str) -> None:
        self.settings: dict[str, Any] = inspect(path, rows=0)["settings"]
        if missing := [name for name in needed if name not in self.settings["with"]]:
            raise ValueError(f"the run lacks columns; encode it with {', '.join(f'{name}=True' for name in missing)}")
        if self.settings["pack"]:
            raise ValueError("the rows of a packed run are not those of its input")
        loader = Loader(path, ROWS_A_BATCH, world_size=1)._open()
        if loader.rows() == 0:
            raise ValueError("the run has no rows")
        batches = loader.resume(loader.start_of(0), False)
        self._tokens: dict[str, list[npt.NDArray[np.int32]]] = {}
        others = []
        while batch := batches.next():
            others += [] if batch.others is None else [batch.others]
            for name in set(needed) & set(batch.tokens):
                rows = zip(batch.tokens[name], batch.tokens["attention_mask"], strict=True)
                self._tokens.setdefault(name, []).extend(values[mask != 0] for values, mask in rows)
        self.others = pa.Table.from_batches(others) if others else pa.table({})
        self.length = loader.rows()
        starts = np.arange(self.length)
        if self.settings["overlap"] is not None:
            starts = np.flatnonzero(self.others["window_index"].to_numpy() == 0)
        self.windows = [range(start, end) for start, end in pairwise([*starts, self.length])]
        """For each row of the input, its rows in the run."""

    def checked(self, logits: npt.ArrayLike, *axes: str) -> Floats:
        values = np.asarray(logits, dtype=np.float32)
        if values.ndim != 1 + len(axes) or len(values) != self.length:
            expected = ", ".join([str(self.length), *axes])
            raise ValueError(f"the logits of this run have the shape ({expected}), not {values.shape}")
        return values

    def tokens(self, name: str, row: int) -> npt.NDArray[np.int32]:
        return self._tokens[name][row]

    def unpadded(self, logits: Floats, length: int) -> Floats:
        """Of one row's logits, those of its `length` tokens."""
        end = length
        if self.settings["padding_side"] == "left":
            end = int(np.flatnonzero((logits != FILLER).reshape(len(logits), -1).any(axis=1))[-1]) + 1
        if not length <= end <= len(logits):
            raise ValueError(f"a row has {length} tokens, and fewer logits; were they predicted for another run?")
        return logits[end - length : end]

    def joined(self, **predicted: pa.Array) -> pa.Table:
        sources = [name for name in ("source_file", "source_row") if name in self.settings["with"]]
        firsts = [rows.start for rows in self.windows]
        kept = {name: self.others[name].take(firsts) for name in [*self.settings["keep"], *sources]}
        if taken := kept.keys() & predicted.keys():
            raise ValueError(f"the run keeps a column {taken.pop()!r}, which the predictions would replace")
        return pa.table(kept | predicted)


def _listed(names: Names, logits: Floats) -> list[str]:
    if len(names) != logits.shape[-1]:
        raise ValueError(f"there are {len(names)} names for {logits.shape[-1]} outputs")
    return [names[index] for index in range(len(names))]


def classes(run: PathOrUrl, logits: npt.ArrayLike, names: Names, *, multi_label: bool = False) -> pa.Table:
    """Adds the columns `predicted_class` and its `probability`. The windows of a text have their logits averaged.

    With `multi_label`, it adds `predicted_classes`, which lists each class whose probability is above a half.
    """
    rows = _Run(run)
    values = rows.checked(logits, "classes")
    listed = np.array(_listed(names, values), dtype=object)
    sums = np.add.reduceat(values, [windows.start for windows in rows.windows])
    means = sums / np.array([[len(windows)] for windows in rows.windows])
    if multi_label:
        return rows.joined(predicted_classes=pa.array([listed[row > 0] for row in means], pa.list_(pa.string())))
    if len(listed) == 1:
        raise ValueError("a single output is a score, and names no class")
    probabilities = 1 / np.exp(means - means.max(axis=1, keepdims=True)).sum(axis=1)
    return rows.joined(predicted_class=pa.array(listed[means.argmax(axis=1)]), probability=pa.array(probabilities))


def tags(run: PathOrUrl, logits: npt.ArrayLike, names: Names) -> pa.Table:
    """Adds the column `predicted_tags`, which has the tag of each word's first token.

    The run needs `word_ids`, and must keep its column of words. A word that has no token, or that truncation has cut
    off, gets null.
    """
    rows = _Run(run, "word_ids")
    values = rows.checked(logits, "tokens", "tags")
    listed = _listed(names, values)
    column = rows.settings["column"]
    if column not in rows.settings["keep"] or not pa.types.is_list(rows.others[column].type):
        raise ValueError(f"the run must be of lists of words, and keep them; encode it with keep={column!r}")
    if rows.settings["pair_column"] is not None:
        raise ValueError("the run has pairs, and tags belong to the words of one text")
    predicted = []
    for windows in rows.windows:
        own: list[str | None] = [None] * len(rows.others[column][windows.start].values or [])
        # Going backwards leaves each word with its first token.
        for row in reversed(windows):
            words = rows.tokens("word_ids", row)
            for word, tag in zip(words[::-1], rows.unpadded(values[row], len(words))[::-1].argmax(axis=1), strict=True):
                if word >= 0:
                    own[word] = listed[tag]
        predicted.append(own)
    return rows.joined(predicted_tags=pa.array(predicted, pa.list_(pa.string())))


class _Answer(NamedTuple):
    score: float
    text: str
    start: int | None


def _best_answer(rows: _Run, row: int, starts: Floats, ends: Floats, most_tokens: int) -> Iterator[_Answer]:
    """The best span within the context of one window, unless that has no token."""
    context = int(rows.settings["pair_column"] is not None and rows.settings["truncation"] != "only_first")
    window = rows.others["window_text"][row].as_py()
    origin = rows.others["char_start"][row].as_py()
    # A window's text leaves out the space that its first token may have.
    offsets = np.maximum(rows.tokens("offset_mapping", row) - origin, 0).tolist()
    in_context = np.flatnonzero(rows.tokens("sequence_ids", row) == context)
    tokens = np.array([token for token in in_context if window[slice(*offsets[token])].strip()])
    if len(tokens) == 0:
        return
    distances = tokens[None, :] - tokens[:, None]
    scores = np.where((distances >= 0) & (distances < most_tokens), starts[tokens, None] + ends[None, tokens], -np.inf)
    first, last = np.unravel_index(scores.argmax(), scores.shape)
    end = offsets[tokens[last]][1]
    text = window[offsets[tokens[first]][0] : end].lstrip()
    yield _Answer(float(scores[first, last]), text.rstrip(), origin + min(end, len(window)) - len(text))


def answers(
    run: PathOrUrl,
    start_logits: npt.ArrayLike,
    end_logits: npt.ArrayLike,
    *,
    may_be_unanswerable: bool = True,
    margin: float = 0.0,
    most_tokens: int = 30,
) -> pa.Table:
    """Adds the columns `predicted_answer`, its `predicted_start` in the context, and its `logit`.

    The run needs `offset_mapping`, `sequence_ids`, `window_text` and `char_start`. An answer has `most_tokens` at most.
    As in SQuAD v2, the answer is "" and has no start if, in every window, the start token outscores the best span by
    more than `margin`. For a model that knows answerable questions alone, pass `may_be_unanswerable=False`.
    """
    rows = _Run(run, "offset_mapping", "sequence_ids", "window_text", "char_start")
    if rows.settings["offset_unit"] != "code_points":
        raise ValueError("the run's offsets count bytes; encode it with the default offset_unit")
    all_starts, all_ends = rows.checked(start_logits, "tokens"), rows.checked(end_logits, "tokens")
    predicted = []
    for windows in rows.windows:
        spans: list[_Answer] = []
        abstentions = []
        for row in windows:
            length = len(rows.tokens("sequence_ids", row))
            starts, ends = rows.unpadded(all_starts[row], length), rows.unpadded(all_ends[row], length)
            spans += _best_answer(rows, row, starts, ends, most_tokens)
            abstentions.append(float(starts[0] + ends[0]))
        nothing = _Answer(min(abstentions), "", None)
        best = max(spans, key=lambda answer: answer.score, default=nothing)
        predicted.append(nothing if may_be_unanswerable and nothing.score - best.score > margin else best)
    return rows.joined(
        predicted_answer=pa.array([answer.text for answer in predicted], pa.string()),
        predicted_start=pa.array([answer.start for answer in predicted], pa.int32()),
        logit=pa.array([answer.score for answer in predicted], pa.float32()),
    )
