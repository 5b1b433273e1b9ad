"""Importing this gives every Polars expression the namespace `wordpiece`, as in `pl.col("text").wordpiece.ids()`."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

import polars as pl
import pyarrow as pa

from ._options import PathOrUrl, depends_on_other_rows
from ._tokenizer import IDS, Tokenizer
from ._versions import require
from .options import EncodeOptions, IdOptions, TextOptions, WindowOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

require("polars")

__all__ = ["Wordpiece"]

Source: TypeAlias = Tokenizer | PathOrUrl | None
Pair: TypeAlias = pl.Expr | str | None

_load = functools.lru_cache(maxsize=16)(Tokenizer)


@pl.api.register_expr_namespace("wordpiece")
class Wordpiece:
    """The methods of `Tokenizer`, as expressions that work in lazy and streaming queries.

    `tokenizer` is a Tokenizer, or its source. `pair` is an expression, or the name of a column.
    A type checker does not know the namespace, but does know `Wordpiece(pl.col("text")).ids()`.
    """

    def __init__(self, expression: pl.Expr) -> None:
        self._expression = expression

    def ids(self, tokenizer: Source = None, *, pair: Pair = None, **options: Unpack[IdOptions]) -> pl.Expr:
        """The ids of each text, truncated and not padded."""
        return self._map("ids", tokenizer, pair, options)

    def encode(self, tokenizer: Source = None, *, pair: Pair = None, **options: Unpack[EncodeOptions]) -> pl.Expr:
        """A struct of `input_ids`, `attention_mask`, `token_type_ids`, and the extra columns that are asked for."""
        return self._map("encode", tokenizer, pair, options)

    def count(self, tokenizer: Source = None, *, pair: Pair = None, **options: Unpack[TextOptions]) -> pl.Expr:
        """The tokens in each whole text, without special ones."""
        return self._map("count", tokenizer, pair, options)

    def tokenize(self, tokenizer: Source = None, *, pair: Pair = None, **options: Unpack[TextOptions]) -> pl.Expr:
        """The subwords of each whole text."""
        return self._map("tokenize", tokenizer, pair, options)

    def windows(self, tokenizer: Source = None, *, pair: Pair = None, **options: Unpack[WindowOptions]) -> pl.Expr:
        """A list, to explode, of structs: `window_index`, `text`, `char_start`, `char_end` and those of `encode`."""
        return self._map("windows", tokenizer, pair, options)

    def decode(self, tokenizer: Source = None, *, skip_special_tokens: bool = True) -> pl.Expr:
        """The text of each list of ids."""
        return self._map("decode", tokenizer, None, {"skip_special_tokens": bool(skip_special_tokens)})

    def _map(self, kernel: str, source: Source, pair: Pair, options: Mapping[str, object]) -> pl.Expr:
        if depends_on_other_rows(options):
            raise ValueError('padding="longest" and source_row would depend on how Polars batches rows')
        tokenizer = source if isinstance(source, Tokenizer) else _load(None if source is None else os.fspath(source))
        call = functools.partial(_run, tokenizer, kernel, options)
        # A call on no rows gives the type, and finds any fault in the options.
        no_rows = pa.nulls(0, IDS if kernel == "decode" else pa.string())
        (result,) = tokenizer._run(kernel, [no_rows, None if pair is None else no_rows], 1, options)
        seconds = [] if pair is None else [pl.col(pair) if isinstance(pair, str) else pair]
        return pl.map_batches([self._expression, *seconds], call, pl.Series(result).dtype, is_elementwise=True)


def _run(
    tokenizer: Tokenizer, kernel: str, options: Mapping[str, object], columns: Sequence[pl.Series], **_: object
) -> pl.Series:
    """Older releases of Polars also pass the type that they expect."""
    # A literal comes as one row, and stands for all.
    rows = next((len(column) for column in columns if len(column) != 1), 1)
    whole = [column if len(column) == rows else column.new_from_index(0, rows) for column in columns]
    return pl.Series(pa.chunked_array(tokenizer._run(kernel, [*whole, None][:2], None, options)))
