"""From Arrow columns to the arrays that a model takes."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ._arrays import as_numpy
from .options import Tensors


def as_tensors(table: pa.Table, kind: Tensors) -> dict[str, Any]:
    return {name: as_tensor(name, table[name].combine_chunks(), kind) for name in table.column_names}


def as_tensor(name: str, column: pa.Array, kind: Tensors) -> Any:
    """Integers become int64, with -1 for null, as in the loader. Texts stay a list."""
    if kind not in ("np", "pt"):
        raise ValueError(f'return_tensors must be "np" or "pt", not {kind!r}')
    if pa.types.is_string(column.type):
        return column.to_pylist()
    shape = [len(column)]
    while pa.types.is_list(column.type):
        if column.null_count:
            raise ValueError(f"a tensor cannot hold the null row at index {pc.index(column.is_null(), True)}")
        lengths = pc.unique(pc.list_value_length(column)).to_pylist()
        if len(lengths) > 1:
            raise ValueError(f'the rows of {name} differ in length; pass padding="longest" or "max_length"')
        shape.append(lengths[0] if lengths else 0)
        column = column.flatten()
    array = as_numpy(column.fill_null(-1)).astype(np.int64).reshape(shape)
    if kind == "np":
        return array
    import torch

    return torch.from_numpy(array)
