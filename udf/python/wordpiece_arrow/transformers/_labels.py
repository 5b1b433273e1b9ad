"""Whether a model can take the labels that a survey has found, and how they are handed to it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._batches import Arrays
from .._tokenizer import IGNORED
from . import _models
from ._models import Head
from ._survey import ANSWER_COLUMNS, SECRET, Survey, Values, with_labels

MOST_NAMES_TO_SPELL = 12


@dataclass(frozen=True)
class Labelling:
    """What becomes of each batch's labels."""

    are_left_out: bool = False
    as_floats: bool = False
    ids: list[int] | None = None
    """The model's id for each class of the data."""
    multi_hot_width: int | None = None

    def applied(self, batch: Arrays) -> Arrays:
        batch = with_labels(batch)
        if self.are_left_out:
            return {name: values for name, values in batch.items() if name not in ("labels", *ANSWER_COLUMNS)}
        if self.ids is not None:
            batch["labels"] = self._renumbered(batch["labels"], np.array(self.ids))
        if self.as_floats:
            batch["labels"] = batch["labels"].astype(np.float32)
        return batch

    def _renumbered(self, labels: Any, ids: Any) -> Any:
        if self.multi_hot_width is None:
            return np.where(labels < 0, labels, ids[np.maximum(labels, 0)])
        renumbered = np.zeros((len(labels), self.multi_hot_width), labels.dtype)
        renumbered[:, ids] = labels
        return renumbered


def taken_by(model: Any, survey: Survey) -> list[Values]:
    """The columns of labels that the model's head reads."""
    names = ANSWER_COLUMNS if Head.of(model) is Head.ANSWERS else ("labels",)
    return [survey.labels[name] for name in names if name in survey.labels]


def is_partly_missing(model: Any, values: Values) -> bool:
    """-1 is a score like any other, and only a model of your own knows what it means to that model."""
    head = Head.of(model)
    takes_scores = head is Head.TEXT_CLASSES and _is_regression(model.config)
    return values.has_nulls or (values.has_secrets and head is not Head.OTHER and not takes_scores)


def is_all_missing(values: Values) -> bool:
    return values.high <= SECRET and values.low >= SECRET


def _is_regression(config: Any) -> bool:
    return bool(config.num_labels == 1 or config.problem_type == "regression")


def check(model: Any, survey: Survey, knows_classes: bool) -> None:
    """Fails unless the model's own loss can take every label. It `knows_classes` if it names all of the data's."""
    head = Head.of(model)
    columns = taken_by(model, survey)
    if head is Head.OTHER or not columns:
        return
    for values in columns:
        _check_presence(model, values)
    values = columns[0]
    if head is Head.ANSWERS:
        _check_answers(columns, survey)
    elif head is Head.TEXT_CLASSES:
        _check_of_texts(model.config, values, knows_classes)
    elif not values.are_lists or values.are_floats:
        raise ValueError(
            f"{type(model).__name__} needs a label for each token, and these are of whole texts; load the model with "
            "AutoModelForSequenceClassification"
        )
    elif head is Head.TOKEN_CLASSES:
        _check_classes(values, model.config.num_labels)
    else:
        _check_tokens(values, _models.embedded_ids(model))


def _check_presence(model: Any, values: Values) -> None:
    if not values.are_numbers:
        raise ValueError("labels must be numbers, or lists of one length; write names with label_column")
    if is_partly_missing(model, values):
        mark = "null or not finite" if values.has_nulls else "-1, which marks a row without a label"
        raise ValueError(
            f"some labels are {mark}, and the model cannot learn or be judged by those; leave their rows out when you "
            "encode, or call predict. If such a value is a class, list it in label_names"
        )
    if values.low > values.high:
        raise ValueError(f"every label is {IGNORED}, which the loss ignores; encode rows that have labels")


def _check_answers(columns: list[Values], survey: Survey) -> None:
    if len(columns) < len(ANSWER_COLUMNS) or any(values.are_lists or values.are_floats for values in columns):
        raise ValueError("each row needs one integer in start_positions and one in end_positions; use answer_column")
    if survey.stray_answer is not None:
        start, end = survey.stray_answer
        raise ValueError(
            f"an answer has the positions {start} to {end}, which are no tokens of its row; encode with answer_column, "
            "which counts positions in tokens"
        )


def _check_of_texts(config: Any, values: Values, knows_classes: bool) -> None:
    if values.are_lists:
        _check_lists(config, values, knows_classes)
    elif config.num_labels == 1:
        return
    elif values.are_floats:
        raise ValueError("the labels are scores, so the model needs num_labels=1; for classes, encode them as integers")
    elif config.problem_type not in (None, "single_label_classification"):
        raise ValueError(
            f'each row has one class, and the model is for "{config.problem_type}"; load it with '
            'problem_type="single_label_classification"'
        )
    else:
        _check_classes(values, config.num_labels)


def _check_lists(config: Any, values: Values, knows_classes: bool) -> None:
    are_shares = values.low >= 0 and values.high <= 1 and not values.has_ignored
    if not are_shares and not _is_regression(config):
        raise ValueError(
            f"the labels are lists with values beyond 0 and 1, which {config.num_labels} outputs for a whole text "
            "cannot take; for the tags of words load the model with AutoModelForTokenClassification, and for scores "
            'with problem_type="regression"'
        )
    if not knows_classes and values.widths != {config.num_labels}:
        width = min(values.widths - {config.num_labels})
        raise ValueError(f"the data has {width} labels and the model {config.num_labels}; pass num_labels={width}")
    # Rows that each sum to 1 are soft labels of one class, which such a model takes.
    if config.problem_type == "single_label_classification" and not values.each_sums_to_one:
        raise ValueError('the rows have several labels, so the model needs problem_type="multi_label_classification"')


def _check_classes(values: Values, outputs: int) -> None:
    if values.low >= 0 and values.high < outputs:
        return
    classes = range(int(values.low), int(values.high) + 1)
    if values.low == 0:
        advice = f"pass num_labels={len(classes)}"
    elif len(classes) <= MOST_NAMES_TO_SPELL:
        advice = f'encode with label_names="{",".join(map(str, classes))}", which numbers them from 0'
    else:
        advice = "list the classes in label_names when you encode, which numbers them from 0"
    raise ValueError(f"{_range_of(values)}, and the model's {outputs} classes from 0 to {outputs - 1}; {advice}")


def _check_tokens(values: Values, embedded: int | None) -> None:
    if embedded is not None and (values.low < 0 or values.high >= embedded):
        raise ValueError(
            f"{_range_of(values)}, and the model's tokens from 0 to {embedded - 1}; mark what does not count {IGNORED}"
        )


def _range_of(values: Values) -> str:
    return f"the labels go from {values.low:.0f} to {values.high:.0f}"
