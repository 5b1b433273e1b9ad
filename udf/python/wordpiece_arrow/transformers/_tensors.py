"""From a Loader's batch to the arguments of a model."""

from collections.abc import Collection
from typing import Any

import numpy as np
import torch

from .._batches import FLASH_INPUTS, Arrays


def model_inputs(model: Any, batch: Arrays, accepted: Collection[str] | None) -> dict[str, Any]:
    """The columns that are `accepted`, or all, as tensors."""
    if "input_ids" not in batch and accepted is not None and "input_ids" in accepted:
        raise ValueError("these rows have several texts, which need remove_unused_columns=False and a loss of your own")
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


def _as_tensor(name: str, values: Any) -> Any:
    if isinstance(values, dict):
        return {key: _as_tensor(name, value) for key, value in values.items()}
    if isinstance(values, np.ma.MaskedArray):
        raise ValueError(f"the column {name!r} has nulls, which a tensor cannot hold")
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf":
        return values
    if name in ("labels", "start_positions", "end_positions") and values.dtype.kind != "f":
        values = values.astype(np.int64, copy=False)
    return torch.from_numpy(values.astype(np.float32, copy=False) if values.dtype.kind == "f" else values)
