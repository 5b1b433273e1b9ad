"""Holds a Loader's data against a model: its tokenizer, its lengths and its classes."""

import warnings
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

from .._loader import Loader
from .._tokenizer import Tokenizer
from . import _classes, _labels, _models, _survey, _vocabularies
from ._classes import Names
from ._labels import Labelling
from ._models import Head
from ._survey import Survey
from ._vocabularies import Vocabulary


class Use(Enum):
    TRAINING = auto()
    EVALUATION = auto()
    PREDICTION = auto()


class Data:
    """What is known of a Loader's rows. Each fact is found once, since evaluations come back to it."""

    def __init__(self, loader: Loader) -> None:
        self.loader = loader
        self.suits_tokenizer = False

    @cached_property
    def writer(self) -> Tokenizer | None:
        return _vocabularies.writer_of(self.loader)

    @cached_property
    def has_labels(self) -> bool:
        return _survey.has_stored_labels(self.loader)

    @cached_property
    def names(self) -> Names | None:
        return self.loader.label_names if self.has_labels else None

    @cached_property
    def stated_length(self) -> int | None:
        return _survey.stated_length(self.loader)

    @cached_property
    def survey(self) -> Survey:
        return Survey.of(self.loader)


@dataclass(frozen=True)
class Lesson:
    """What training data makes a model's ids mean."""

    writer: Tokenizer | None
    has_labels: bool
    names: Names | None

    @classmethod
    def of(cls, data: Data) -> "Lesson":
        return cls(data.writer, data.has_labels, data.names)


# Outside the Trainers, since one may evaluate what another has trained.
_lessons: WeakKeyDictionary[Any, Lesson] = WeakKeyDictionary()


def teach(model: Any, data: Data) -> None:
    """Notes that the model is trained on this data, and gives a classifier the names to be saved with."""
    lesson = Lesson.of(data)
    if data.names is not None:
        names = _classes_after(model, data.names)
        if _models.class_names(model) is None:
            lesson = replace(lesson, names=names)
        else:
            _models.name_classes(model, names)
    _lessons[model] = lesson


def _classes_after(model: Any, names: Names) -> Names:
    """Those of the model once it has been trained on these. A module of the user's has only what it was taught."""
    if (outputs := _models.class_names(model)) is not None:
        return _classes.after_training(outputs, names)
    taught = _lessons[model].names if model in _lessons else None
    return taught if taught is not None and _classes.are_among(names, taught) else names


def taught_tokenizer(model: Any) -> Tokenizer | None:
    return _lessons[model].writer if model in _lessons else None


@dataclass(frozen=True)
class Fit:
    model: Any
    processing_class: Any
    has_own_loss: bool
    """Whether the labels go to a function of the user's, and not to the model."""
    training: Data | None

    def labelling(self, data: Data, use: Use) -> Labelling:
        """Fails, with the way out, unless the model can take every row."""
        if not data.suits_tokenizer:
            self._check_tokenizer(data)
            data.suits_tokenizer = True
        if _survey.is_masked(data.loader):
            self._check_masking(data)
        if self._needs_no_survey(data):
            return Labelling()
        self._check_id(data.survey.highest_id)
        self._check_lengths(data.survey)
        if use is Use.PREDICTION and self._lacks_labels(data.survey):
            return Labelling(are_left_out=True)
        try:
            return self._checked_labelling(data, use)
        except ValueError as error:
            if use is not Use.PREDICTION:
                raise
            raise ValueError(f"{error}. To predict without the labels, give the Loader columns=[]") from None

    def _check_tokenizer(self, data: Data) -> None:
        if data.writer is None:
            return
        if stated := _vocabularies.stated_by(self.processing_class):
            _vocabularies.check_against(data.writer, stated)
            return
        taught = taught_tokenizer(self.model)
        if taught is None:
            _vocabularies.check_against_model(data.writer, self.model)
        trained = taught or (self.training and self.training.writer)
        if trained and trained.fingerprint != data.writer.fingerprint:
            _vocabularies.check_against(data.writer, Vocabulary.of_ours(trained, "that of the model's training data"))

    def _check_masking(self, data: Data) -> None:
        if _models.class_names(self.model) is not None and not self.has_own_loss:
            raise ValueError("mlm makes labels of tokens, which a classifier cannot take; leave it out of the Loader")
        # Any token may stand in for a masked one.
        if data.writer is not None:
            self._check_id(data.writer.vocab_size - 1)

    def _needs_no_survey(self, data: Data) -> bool:
        """A corpus for pre-training may be too large to read first, and its manifests say enough."""
        if data.has_labels:
            return False
        embedded = _models.embedded_ids(self.model)
        longest = _models.longest_row(self.model)
        ids_fit = embedded is None or (data.writer is not None and data.writer.vocab_size <= embedded)
        return ids_fit and (longest is None or (data.stated_length is not None and data.stated_length <= longest))

    def _check_id(self, highest: int) -> None:
        embedded = _models.embedded_ids(self.model)
        if embedded is not None and highest >= embedded:
            raise ValueError(
                f"the batches can hold the id {highest}, and the model has {embedded} tokens; encode with its "
                "tokenizer, or after adding tokens call model.resize_token_embeddings"
            )

    def _check_lengths(self, survey: Survey) -> None:
        longest = _models.longest_row(self.model)
        if longest is None:
            return
        by_positions = (survey.highest_position or 0) + 1 - (_models.first_position(self.model) or 0)
        if (tokens := max(survey.longest_text, by_positions)) > longest:
            raise ValueError(
                f"a row has {tokens} tokens, and the model positions for {longest}; encode with context_size={longest}"
            )
        if survey.longest_row > longest:
            raise ValueError(
                f"rows are padded to {survey.longest_row} tokens, and the model has positions for {longest}; give the "
                'Loader padding="longest", and no pad_to_multiple_of that goes beyond them'
            )

    def _lacks_labels(self, survey: Survey) -> bool:
        """Metrics would count a row without a label as a mistake, so one such row leaves all labels out."""
        gapped = [own for own in _labels.taken_by(self.model, survey) if _labels.is_partly_missing(self.model, own)]
        if not all(map(_labels.is_all_missing, gapped)):
            warnings.warn("some rows have no label, so the predictions come without labels and metrics", stacklevel=1)
        return bool(gapped)

    def _checked_labelling(self, data: Data, use: Use) -> Labelling:
        head = Head.of(self.model)
        values = data.survey.labels.get("labels")
        known = self._known_classes(data, use) if data.has_labels and values and head is not Head.ANSWERS else None
        ids = None if known is None or data.names is None else _classes.ids_among(data.names, known)
        if not self.has_own_loss:
            present = _models.class_names(self.model) if use is Use.TRAINING else known
            _labels.check(self.model, data.survey, _classes.are_among(data.names, present))
        if values is None:
            return Labelling()
        is_multi_hot = values.are_lists and values.are_floats
        if ids is not None and not is_multi_hot and values.high >= len(ids):
            raise ValueError(f"the label {values.high:.0f} is none of the {len(ids)} that have names; encode it again")
        # A classifier tells multi-hot labels and scores from classes by their type.
        as_floats = head is Head.TEXT_CLASSES and (values.are_lists or self.model.config.num_labels == 1)
        width = len(known) if known is not None and is_multi_hot else None
        return Labelling(as_floats=as_floats and values.are_numbers, ids=ids, multi_hot_width=width)

    def _known_classes(self, data: Data, use: Use) -> Names | None:
        """The classes by the ids that the model has for them, or will have when it is trained."""
        if Head.of(self.model) is Head.TOKENS and data.names is not None:
            raise ValueError(
                f"{type(self.model).__name__} predicts tokens, and the labels are classes; load a classifier, or give "
                "the Loader columns=[] and mlm=True"
            )
        outputs = _models.class_names(self.model)
        learned = _lessons.get(self.model)
        planned = None if self.training is None else Lesson.of(self.training)
        lesson = learned if use is Use.TRAINING else planned or learned
        if lesson is not None and lesson.has_labels:
            _check_numbering(data.names, lesson.names, outputs, use)
        if planned is not None and planned.names is not None:
            is_yet_to_learn = use is Use.TRAINING or learned is None or learned.names != planned.names
            if is_yet_to_learn:
                return _classes_after(self.model, planned.names)
        return outputs or (None if learned is None else learned.names)


def _check_numbering(names: Names | None, trained: Names | None, outputs: Names | None, use: Use) -> None:
    """Nothing ties plain integers to names, so data of one kind cannot follow training on the other."""
    if _classes.are_ids(names) == _classes.are_ids(trained) or _classes.are_among(names, trained):
        return
    if trained is not None and _classes.are_ids(names):
        raise ValueError(
            f"these labels have no names, and the model's training data has the classes {_classes.shown(trained)}; "
            "encode this data with like= the training data's run, or with the label_names that its integers stand for"
        )
    if use is not Use.TRAINING and (outputs is None or _classes.are_placeholders(outputs)):
        raise ValueError(
            "these labels have names, and those of the model's training data have none; encode both with the same "
            "label_names"
        )
