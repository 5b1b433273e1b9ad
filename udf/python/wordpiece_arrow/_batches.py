"""From a native batch to the dict of arrays that a model takes."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from . import _native
from ._arrays import as_numpy

Arrays: TypeAlias = dict[str, Any]
Separation: TypeAlias = bool | Literal["mask", "flat"] | None

FLASH_INPUTS = ("cu_seq_lens_q", "cu_seq_lens_k", "max_length_q", "max_length_k")


@dataclass(frozen=True)
class BatchForm:
    as_int64: bool
    separate_documents: Separation
    sliding_window: int | None

    def __post_init__(self) -> None:
        if self.separate_documents not in (None, False, True, "mask", "flat"):
            raise ValueError(f'separate_documents must be True, "mask" or "flat", not {self.separate_documents!r}')
        if self.sliding_window is not None and not self.has_mask:
            raise ValueError('sliding_window needs separate_documents="mask"')
        if self.sliding_window is not None and self.sliding_window < 0:
            raise ValueError(f"sliding_window must be 0 or more, not {self.sliding_window}")

    @property
    def has_mask(self) -> bool:
        return self.separate_documents in (True, "mask")

    def arrays(self, batch: _native.Batch) -> Arrays:
        arrays = batch.tokens
        if batch.documents is not None and self.has_mask:
            arrays["attention_mask"] = self._masks(batch.documents, *arrays["input_ids"].shape)
        elif batch.documents is not None:
            arrays = _flattened(arrays, batch.documents)
        if batch.others is not None:
            names = batch.others.schema.names
            for name, column, length in zip(names, batch.others.columns, batch.list_lengths, strict=True):
                arrays[name] = as_numpy(column) if length is None else as_numpy(column.flatten()).reshape(-1, length)
        return arrays

    def _masks(self, documents: _native.Documents, rows: int, length: int) -> Any:
        full = documents.mask(None).reshape(rows, 1, length, length)
        if self.sliding_window is None:
            return full
        # transformers uses a ready mask as it is, so the layers with a window need one of their own.
        return {"full_attention": full, "sliding_attention": documents.mask(self.sliding_window).reshape(full.shape)}


def _flattened(tokens: Arrays, documents: _native.Documents) -> Arrays:
    """One row without padding, as flash attention takes it."""
    is_token = tokens.pop("attention_mask") != 0
    arrays = {name: values[is_token][None] for name, values in tokens.items()}
    ends = documents.cu_seqlens()
    longest = documents.max_length()
    return arrays | dict(zip(FLASH_INPUTS, (ends, ends, longest, longest), strict=True))
