"""One call of a transformers tokenizer, in the terms of our kernels."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from transformers.tokenization_utils_base import TruncationStrategy
from transformers.utils.generic import PaddingStrategy

from .. import _native

ALL_EXTRAS = "offset_mapping,word_ids,sequence_ids,special_tokens_mask"
SEQUENCES = (list, tuple)


class Texts(NamedTuple):
    first: Sequence[Any]
    second: Sequence[Any] | None
    is_batch: bool


@dataclass
class Call:
    """The arguments of `_encode_plus`, in their order and with their defaults."""

    text: Any
    text_pair: Any = None
    add_special_tokens: bool = True
    padding_strategy: PaddingStrategy = PaddingStrategy.DO_NOT_PAD
    truncation_strategy: TruncationStrategy = TruncationStrategy.DO_NOT_TRUNCATE
    max_length: int | None = None
    stride: int = 0
    is_split_into_words: bool = False
    pad_to_multiple_of: int | None = None
    padding_side: str | None = None
    return_tensors: Any = None
    return_token_type_ids: bool | None = None
    return_attention_mask: bool | None = None
    return_overflowing_tokens: bool = False
    return_special_tokens_mask: bool = False
    return_offsets_mapping: bool = False
    return_length: bool = False
    verbose: bool = True
    split_special_tokens: bool | None = None

    def texts(self) -> Texts:
        """Copies of the lists, which the caller may change before it asks for word ids."""
        text, pair = self.text, self.text_pair
        is_batch = isinstance(text, SEQUENCES)
        if is_batch and not text:
            raise ValueError("the batch is empty")
        if self.is_split_into_words:
            is_batch = is_batch and isinstance(text[0], SEQUENCES)
        if not is_batch:
            return Texts(self._copied([text]), self._copied([pair]) if pair else None, is_batch)
        if pair is None and self._is_pair(text[0]):
            if not all(map(self._is_pair, text)):
                raise ValueError("only some rows are pairs")
            text, pair = zip(*text, strict=True)
        if pair is not None and not isinstance(pair, SEQUENCES):
            raise TypeError("a batch needs a batch of pairs")
        return Texts(self._copied(text), None if pair is None else self._copied(pair), is_batch)

    def _is_pair(self, row: Any) -> bool:
        is_two = isinstance(row, SEQUENCES) and len(row) == 2
        return is_two and (not self.is_split_into_words or isinstance(row[0], SEQUENCES))

    def _copied(self, rows: Sequence[Any]) -> Sequence[Any]:
        return [row[:] for row in rows] if self.is_split_into_words else rows[:]

    def options(self, tokenizer: Any) -> dict[str, str]:
        splits = tokenizer.split_special_tokens if self.split_special_tokens is None else self.split_special_tokens
        options = {
            "add_special_tokens": str(self.add_special_tokens),
            "split_special_tokens": str(splits),
            "truncation": "none",
        }
        if self.truncation_strategy != TruncationStrategy.DO_NOT_TRUNCATE:
            options["truncation"] = self.truncation_strategy.value
            options["truncation_side"] = tokenizer.truncation_side
            options["context_size"] = str(self.max_length)
            if self.return_overflowing_tokens:
                options["overlap"] = str(self.stride)
        if self.padding_strategy != PaddingStrategy.DO_NOT_PAD:
            if tokenizer.pad_token_type_id != 0:
                raise ValueError("padding has a segment of its own")
            options["padding"] = self.padding_strategy.value
            options["padding_side"] = self.padding_side or tokenizer.padding_side
            multiple = self.pad_to_multiple_of or 1
            if self.padding_strategy == PaddingStrategy.LONGEST:
                options["pad_to_multiple_of"] = str(multiple)
            elif self.max_length is not None:
                # transformers rounds this length up, and not that of a longer row.
                options["context_size"] = str(self.max_length + -self.max_length % multiple)
        return options

    def columns(self, tokenizer: Any) -> list[str]:
        """Those with a value at each token, in transformers' order."""
        names = ["input_ids"]
        asked = {"token_type_ids": self.return_token_type_ids, "attention_mask": self.return_attention_mask}
        for name, is_asked in asked.items():
            if is_asked or (is_asked is None and name in tokenizer.model_input_names):
                names.append(name)
        return names + self.extras()

    def extras(self) -> list[str]:
        asked = {"special_tokens_mask": self.return_special_tokens_mask, "offset_mapping": self.return_offsets_mapping}
        return [name for name, is_asked in asked.items() if is_asked]

    def run(self, encoder: _native.ListEncoder, texts: Texts, options: dict[str, str], extras: str) -> _native.Rows:
        may_use_threads = texts.is_batch and os.environ.get("TOKENIZERS_PARALLELISM", "").lower() not in ("false", "0")
        are_split = bool(self.is_split_into_words)
        return encoder.encode(texts.first, texts.second, are_split, options | {"with": extras}, may_use_threads)

    def data(self, tokenizer: Any, texts: Texts, rows: _native.Rows, lengths: list[int]) -> dict[str, Any]:
        """The items of the call's BatchEncoding."""
        longest = max(lengths)
        tokenizer._eventual_warn_about_too_long_sequence(range(longest), self.max_length, self.verbose)
        columns = self.columns(tokenizer)
        data: dict[str, Any]
        if self.return_tensors in ("np", "pt") and min(lengths) == longest > 0:
            data = {name: _tensor(rows.matrix(name, longest), self.return_tensors) for name in columns}
        elif texts.is_batch or self.return_tensors is not None or self.return_overflowing_tokens:
            data = {name: rows.lists(name) for name in columns}
        else:
            data = {name: rows.lists(name)[0] for name in columns}
        if self.return_length:
            data["length"] = lengths
        if self.return_overflowing_tokens:
            data["overflow_to_sample_mapping"] = rows.sources or list(range(len(lengths)))
        return data


def _tensor(matrix: Any, kind: Any) -> Any:
    if kind == "np":
        return matrix
    import torch

    return torch.from_numpy(matrix)
