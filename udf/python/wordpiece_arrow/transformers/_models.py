"""What a model of transformers needs of a Loader's batches."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from .._batches import FLASH_INPUTS, Arrays, BatchForm


def batch_form(model: Any, asked: BatchForm) -> BatchForm:
    """Keeps documents apart in the way that the model's attention understands."""
    form = replace(asked, as_int64=True)
    config = getattr(model, "config", None)
    if not form.separate_documents or config is None:
        return form
    uses_flash = "flash" in str(config._attn_implementation)
    if uses_flash:
        return replace(form, separate_documents="flat", sliding_window=None)
    if not form.has_mask:
        raise ValueError('separate_documents="flat" needs a model with flash attention; pass True')
    has_windows = "sliding_attention" in (getattr(config, "layer_types", None) or ())
    return replace(form, sliding_window=config.sliding_window if has_windows else None)


def first_position(model: Any) -> int | None:
    """None for a model that does not tell. RoBERTa and its kin count on from the padding id."""
    embeddings = getattr(getattr(model, "base_model", None), "embeddings", None)
    if embeddings is None:
        return None
    padding = getattr(embeddings, "padding_idx", None)
    return 0 if padding is None else int(padding) + 1


def name_labels(model: Any, names: list[str]) -> None:
    """Gives a new classifier the names of its classes, so that they are saved with it."""
    config = getattr(model, "config", None)
    if config is None or "Classification" not in type(model).__name__:
        return
    if config.num_labels < len(names):
        raise ValueError(f"the data has {len(names)} labels and the model {config.num_labels}; pass num_labels")
    known = [config.id2label[index] for index in range(config.num_labels)]
    if known == [f"LABEL_{index}" for index in range(len(names))]:
        config.id2label = dict(enumerate(names))
        config.label2id = {name: index for index, name in enumerate(names)}
    elif known[: len(names)] != names and set(names) <= set(known):
        raise ValueError(f"the data numbers its labels {names} and the model {known}; encode with its label_names")


def model_inputs(model: Any, batch: Arrays, accepted: Collection[str] | None) -> dict[str, Any]:
    """The columns that are `accepted`, or all, as tensors."""
    if "label" in batch and "labels" not in batch:
        batch["labels"] = batch.pop("label")
    if "labels" in batch and _takes_float_labels(model, batch["labels"]):
        batch["labels"] = batch["labels"].astype(np.float32)
    names = [name for name in batch if accepted is None or name in accepted or name in FLASH_INPUTS]
    return {name: _as_tensor(name, batch[name]) for name in names}


def _takes_float_labels(model: Any, labels: Any) -> bool:
    """A classifier tells multi-hot labels and scores from classes by their type."""
    is_classifier = "SequenceClassification" in type(model).__name__
    return is_classifier and labels.dtype != object and (labels.ndim == 2 or model.config.num_labels == 1)


def _as_tensor(name: str, values: Any) -> Any:
    if isinstance(values, dict):
        return {key: _as_tensor(name, value) for key, value in values.items()}
    if isinstance(values, np.ma.MaskedArray):
        raise ValueError(f"the column {name!r} has nulls, which a tensor cannot hold")
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf":
        return values
    if name == "labels" and values.dtype.kind != "f":
        values = values.astype(np.int64, copy=False)
    return torch.from_numpy(values.astype(np.float32, copy=False) if values.dtype.kind == "f" else values)
