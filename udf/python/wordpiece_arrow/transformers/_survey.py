"""One pass over a Loader's rows, so that what a model cannot take is known before the first step."""

import copy
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._batches import Arrays
from .._jobs import inspect
from .._loader import Loader
from .._options import Option
from .._tokenizer import IGNORED

ROWS_A_BATCH = 64
SECRET = -1
"""How `datasets` marks a row whose class is not given."""
ANSWER_COLUMNS = ("start_positions", "end_positions")
IN_ORDER: dict[str, Option] = {"rank": 0, "world_size": 1, "seed": None, "group_by_length": None, "drop_last": None}
"""The options with which a Loader gives each row once, in the order of the data."""


def with_labels(batch: Arrays) -> Arrays:
    """Like transformers' collators, takes a column `label` for `labels`."""
    if "label" in batch and "labels" not in batch:
        batch["labels"] = batch.pop("label")
    return batch


def is_masked(loader: Loader) -> bool:
    """Whether the Loader makes labels of its own."""
    return loader._options.get("mlm", "true" if "mlm_probability" in loader._options else "false") == "true"


@dataclass
class Values:
    """Those of a column of labels. The range leaves out -100."""

    are_numbers: bool = True
    are_floats: bool = False
    are_lists: bool = False
    widths: set[int] = field(default_factory=set)
    low: float = math.inf
    high: float = -math.inf
    has_nulls: bool = False
    has_secrets: bool = False
    has_ignored: bool = False
    each_sums_to_one: bool = True

    def add(self, values: Any) -> None:
        if values.dtype.kind not in "biuf":
            self.are_numbers = False
            return
        self.are_floats = values.dtype.kind == "f"
        self.are_lists = values.ndim > 1
        numbers = np.ma.filled(values.astype(np.float64), np.nan)
        is_given = np.isfinite(numbers)
        self.has_nulls |= not is_given.all()
        self.has_secrets |= bool((numbers == SECRET).any())
        self.has_ignored |= bool((numbers == IGNORED).any())
        counted = numbers[is_given & (numbers != IGNORED)]
        self.low = min(self.low, counted.min(initial=math.inf))
        self.high = max(self.high, counted.max(initial=-math.inf))
        if self.are_lists:
            self.widths.add(values.shape[1])
            self.each_sums_to_one &= bool((abs(numbers.sum(axis=1) - 1) <= 0.05).all())


@dataclass
class Survey:
    highest_id: int = 0
    longest_row: int = 0
    """With its padding. Where rows have `position_ids`, it is `highest_position` that counts."""
    longest_text: int = 0
    highest_position: int | None = None
    labels: dict[str, Values] = field(default_factory=dict)
    stray_answer: tuple[int, int] | None = None
    """The first that is no span of its row's tokens."""

    @classmethod
    def of(cls, loader: Loader) -> "Survey":
        survey = cls()
        for batch in _each_row_once(loader):
            survey._add(with_labels(batch))
        return survey

    def _add(self, batch: Arrays) -> None:
        for text in (name.removesuffix("input_ids") for name in batch if name.endswith("input_ids")):
            # A column from `keep` may have such a name.
            if text == "" or f"{text}attention_mask" in batch:
                self._add_text(*(batch.get(text + name) for name in ("input_ids", "attention_mask", "position_ids")))
        for name in batch.keys() & {"labels", *ANSWER_COLUMNS}:
            self.labels.setdefault(name, Values()).add(batch[name])
        if self.stray_answer is None and {"attention_mask", *ANSWER_COLUMNS} <= batch.keys():
            self.stray_answer = _stray_answer(batch["attention_mask"], *(batch[name] for name in ANSWER_COLUMNS))

    def _add_text(self, ids: Any, mask: Any, positions: Any) -> None:
        self.highest_id = max(self.highest_id, int(ids.max(initial=0)))
        if positions is not None:
            self.highest_position = max(self.highest_position or 0, int(positions.max(initial=0)))
            return
        self.longest_row = max(self.longest_row, ids.shape[1])
        self.longest_text = max(self.longest_text, int(mask.sum(axis=1).max()))


def _stray_answer(mask: Any, starts: Any, ends: Any) -> tuple[int, int] | None:
    if any(own.ndim > 1 or own.dtype.kind not in "iu" or np.ma.is_masked(own) for own in (starts, ends)):
        return None
    places = np.arange(mask.shape[1])
    tokens_within = (mask * ((places >= starts[:, None]) & (places <= ends[:, None]))).sum(axis=1)
    strays = np.flatnonzero((starts > ends) | (tokens_within != ends - starts + 1))
    return (int(starts[strays[0]]), int(ends[strays[0]])) if len(strays) else None


def _each_row_once(loader: Loader, rows_a_batch: int = ROWS_A_BATCH) -> Loader:
    joined = copy.copy(loader)
    joined._weights = None
    form = loader._form
    # The masks that keep documents apart would take most of the time.
    if form.separate_documents:
        form = replace(form, separate_documents="flat", sliding_window=None)
    return joined._changed(rows_a_batch, form, IN_ORDER)


def has_stored_labels(loader: Loader) -> bool:
    columns = with_labels(next(iter(_each_row_once(loader, 1)), {})).keys()
    return not is_masked(loader) and not columns.isdisjoint({"labels", *ANSWER_COLUMNS})


def stated_length(loader: Loader) -> int | None:
    """A length that no batch exceeds, by the runs' manifests. None if only the rows can tell."""
    try:
        runs = [inspect(path, rows=0)["settings"] for path in loader._paths]
    # A glob, a folder of runs, or files from other tools.
    except (OSError, ValueError):
        return None
    if any(run["truncation"] == "none" or run.get("pad_to_multiple_of") for run in runs):
        return None
    multiple = int(loader._options.get("pad_to_multiple_of", "1"))
    return math.ceil(max(int(run["context_size"]) for run in runs) / multiple) * multiple
