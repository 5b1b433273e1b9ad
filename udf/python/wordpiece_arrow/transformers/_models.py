"""What a model of transformers needs of a Loader's batches."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from .._batches import FLASH_INPUTS, Arrays, BatchForm
from .._loader import Loader
from ._names import first_difference, folded

# Tests show that a mask and positions keep documents apart in these. Others let a convolution reach across documents,
# cannot take a ready mask, or lose their causal one.
SEPARABLE = ("albert", "bert", "camembert", "distilbert", "electra", "modernbert", "roberta", "xlm-roberta")


def batch_form(model: Any, asked: BatchForm) -> BatchForm:
    """Keeps documents apart in the way that the model's attention understands."""
    form = replace(asked, as_int64=True)
    config = getattr(model, "config", None)
    if not form.separate_documents or config is None:
        return form
    if config.model_type not in SEPARABLE or getattr(config, "is_decoder", False):
        known = ", ".join(SEPARABLE)
        raise ValueError(f"separate_documents works with the encoders {known}; leave it out for this model")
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


def _class_names(model: Any) -> list[str] | None:
    if "Classification" not in type(model).__name__ or not hasattr(model, "config"):
        return None
    return [str(model.config.id2label[index]) for index in range(model.config.num_labels)]


def check_labels(model: Any, names: list[str]) -> None:
    """Fails if a classifier lacks room for these classes, or knows them by other ids."""
    known = _class_names(model)
    if known is None:
        return
    if len(known) < len(names):
        raise ValueError(f"the data has {len(names)} labels and the model {len(known)}; pass num_labels")
    knows_all = set(map(folded, names)) <= set(map(folded, known))
    if knows_all and (difference := first_difference(names, "in the data", known, "in the model")):
        raise ValueError(f"{difference}; encode with its label_names")


def name_labels(model: Any, names: list[str]) -> None:
    """Gives a new classifier the names of its classes, so that they are saved with it."""
    if _class_names(model) == [f"LABEL_{index}" for index in range(len(names))]:
        model.config.id2label = dict(enumerate(names))
        model.config.label2id = {name: index for index, name in enumerate(names)}


def check_tokenizer(processing_class: Any, loader: Loader) -> None:
    """Fails if the shards' ids stand for other tokens to the model's tokenizer. Either may have added some."""
    if not hasattr(processing_class, "get_vocab") or (writer := loader._open().tokenizer()) is None:
        return
    known = {id: token for token, id in processing_class.get_vocab().items()}
    stored = writer.vocab().to_pydict()
    if any(known.get(id, token) != token for id, token in zip(stored["id"], stored["token"], strict=True)):
        raise ValueError(
            "the shards were written with another tokenizer than processing_class; encode with the model's"
        )


def model_inputs(model: Any, batch: Arrays, accepted: Collection[str] | None) -> dict[str, Any]:
    """The columns that are `accepted`, or all, as tensors."""
    if "input_ids" not in batch and accepted is not None and "input_ids" in accepted:
        raise ValueError("these rows have several texts, which need remove_unused_columns=False and a loss of your own")
    if "label" in batch and "labels" not in batch:
        batch["labels"] = batch.pop("label")
    if "labels" in batch and "SequenceClassification" in type(model).__name__:
        batch["labels"] = _for_classifier(batch["labels"], model.config)
    names = [name for name in batch if accepted is None or name in accepted or name in FLASH_INPUTS]
    inputs = {name: _as_tensor(name, batch[name]) for name in names}
    if "attention_mask" in inputs:
        inputs["attention_mask"] = _in_precision(inputs["attention_mask"], getattr(model, "dtype", torch.float32))
    return inputs


def _in_precision(mask: Any, dtype: torch.dtype) -> Any:
    if isinstance(mask, dict):
        return {layers: _in_precision(own, dtype) for layers, own in mask.items()}
    if not mask.is_floating_point() or mask.dtype == dtype:
        return mask
    return mask.clamp(min=torch.finfo(dtype).min).to(dtype)


def _check_multi_hot(labels: Any, config: Any) -> None:
    if labels.shape[1] != config.num_labels:
        raise ValueError(f"the data has {labels.shape[1]} labels and the model {config.num_labels}; pass num_labels")
    # Rows that each sum to 1 are soft labels of one class, which such a model takes.
    if config.problem_type == "single_label_classification" and not np.allclose(labels.sum(axis=1), 1, atol=0.05):
        raise ValueError('the rows have several labels, so the model needs problem_type="multi_label_classification"')


def _for_classifier(labels: Any, config: Any) -> Any:
    """A classifier tells multi-hot labels and scores from classes by their type."""
    if labels.dtype == object:
        raise ValueError("labels must be numbers, or lists of one length; write names with label_column")
    if labels.ndim == 2:
        _check_multi_hot(labels, config)
    if labels.ndim == 2 or config.num_labels == 1:
        return labels.astype(np.float32)
    if labels.dtype.kind == "f":
        raise ValueError("the labels are scores, so the model needs num_labels=1; for classes, encode them as integers")
    return labels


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
