"""The tokenizer."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any, overload

import pyarrow as pa
import pyarrow.compute as pc

from ._arrays import PIECE_BYTES, Column, as_chunked, cut, holds_pairs, joined
from ._native import Tokenizer as Native
from ._native import cores
from ._options import PathOrUrl, as_list, as_text, depends_on_other_rows, warn
from ._tensors import as_tensor, as_tensors
from .options import EncodeOptions, IdOptions, LoadSettings, Tensors, TextOptions, TokenizerSettings, WindowOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

SETTINGS = tuple(LoadSettings.__annotations__)
IGNORED = -100
IDS = pa.list_(pa.int64())
TAKES_WORDS = ("encode", "ids", "windows", "count", "tokenize")


class Tokenizer:
    """An immutable tokenizer, which threads may share and which survives pickling and `fork`.

    `source` is a hub id, a model folder, a tokenizer.json, a vocab.txt, a URL, or a list of tokens.
    The default is bert-base-uncased, which is embedded. The `settings` are `ignore_case`,
    `strip_accents`, `add_prefix_space`, `context_size`, `pad_token`, `start_token`, `unknown_token`,
    `separator_token` and `mask_token`.

    The methods take a column: a list, or any Arrow array. A list of strings in place of a text means
    words that are already split. None gives null. They run on each core that the process may use, unless
    `threads` says otherwise.
    """

    name: str
    engine: str
    fingerprint: str
    vocab_size: int
    context_size: int
    first_position: int
    ignore_case: bool | None
    strip_accents: bool | None
    add_prefix_space: bool | None
    spaces_split_words: bool
    padding_side: str
    truncation_side: str
    split_special_tokens: bool
    pad_id: int | None
    start_id: int | None
    unknown_id: int | None
    separator_id: int | None
    mask_id: int | None
    pad_token: str | None
    start_token: str | None
    unknown_token: str | None
    separator_token: str | None
    mask_token: str | None
    _native: Native

    def __init__(
        self,
        source: PathOrUrl | Iterable[str] | None = None,
        *,
        added_tokens: Iterable[str] = (),
        special_tokens: Iterable[str] = (),
        **settings: Unpack[TokenizerSettings],
    ) -> None:
        rest = as_text(settings), as_list(added_tokens), as_list(special_tokens)
        if source is None or isinstance(source, str | os.PathLike):
            native = Native.load(None if source is None else os.fspath(source), *rest)
        elif isinstance(source, Mapping | set | frozenset):
            raise TypeError("pass the tokens as a list, in the order of their ids")
        else:
            native = Native.from_tokens(list(source), *rest)
        self._adopt(native)

    def _adopt(self, native: Native, name: str | None = None) -> Tokenizer:
        description = json.loads(native.describe())
        warn(native.warnings(), stacklevel=3)
        self.__dict__.update(description, _native=native, name=name or description["name"])
        return self

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a Tokenizer cannot be changed; make another with the {name} that you want")

    def __getstate__(self) -> tuple[str, str, str, list[str]]:
        return self.name, *self._native.to_json(), self._native.class_names()

    def __setstate__(self, state: tuple[str, str, str, list[str]]) -> None:
        self._adopt(Native.from_json(*state[1:]), state[0])

    def __repr__(self) -> str:
        return f"Tokenizer({self.name!r}, vocab_size={self.vocab_size}, context_size={self.context_size})"

    def _identity(self) -> tuple[object, ...]:
        defaults = self.padding_side, self.truncation_side, self.split_special_tokens
        return self.fingerprint, self.context_size, self.pad_id, self.first_position, self.spaces_split_words, *defaults

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tokenizer) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _run(
        self, kernel: str, columns: list[Column], threads: int | None, options: Mapping[str, object]
    ) -> list[pa.Array]:
        _check_threads(threads)
        texts = list(columns[0]) if isinstance(columns[0], Iterator) else columns[0]
        # Beside second texts or labels, a tuple can only be words.
        if kernel in TAKES_WORDS and all(column is None for column in columns[1:]) and holds_pairs(texts):
            raise TypeError(
                "a tuple of two texts could be a pair or two words; "
                "pass the second texts as pair=[...], or give split words as lists"
            )
        chunked = [as_chunked(texts), *(None if column is None else as_chunked(column) for column in columns[1:])]
        size = sum(column.nbytes for column in chunked if column is not None)
        is_long = size > PIECE_BYTES
        threads = min(threads or cores(), size // PIECE_BYTES + 1) if is_long else 1
        pieces_wanted = 1 if threads == 1 else 4 * threads
        pieces = cut(chunked, None if depends_on_other_rows(options) else pieces_wanted)
        return self._native.run(kernel, pieces, as_text(options), threads, is_long)

    def _run_on_texts(
        self, kernel: str, texts: Column, pair: Column, threads: int | None, options: Mapping[str, object]
    ) -> pa.Array:
        _check_threads(threads)
        if pair is None and (few := self._native.run_on_few(kernel, texts, as_text(options))) is not None:
            return few
        return joined(self._run(kernel, [texts, pair], threads, options))

    @overload
    def encode(
        self,
        texts: Column,
        pair: Column = None,
        *,
        labels: Column = None,
        return_tensors: None = None,
        threads: int | None = None,
        **options: Unpack[EncodeOptions],
    ) -> pa.Table: ...
    @overload
    def encode(
        self,
        texts: Column,
        pair: Column = None,
        *,
        labels: Column = None,
        return_tensors: Tensors,
        threads: int | None = None,
        **options: Unpack[EncodeOptions],
    ) -> dict[str, Any]: ...
    def encode(
        self,
        texts: Column,
        pair: Column = None,
        *,
        labels: Column = None,
        return_tensors: Tensors | None = None,
        threads: int | None = None,
        **options: Unpack[EncodeOptions],
    ) -> Any:
        """A table of `input_ids`, `attention_mask` and `token_type_ids`, truncated and not padded.

        The options are `context_size`, `padding`, `truncation` and the others of docs/tokenizer.md. An extra
        column is asked for by name, as in `offset_mapping=True`. For texts that are lists of words, `labels` has
        an integer for each word, and becomes the column `labels`.

        With `return_tensors`, it is a dict of NumPy arrays or PyTorch tensors, padded to the longest row by default.
        """
        structs = self._run("encode", [texts, pair, labels], threads, _padded_for(return_tensors, options))
        batches = [pa.RecordBatch.from_arrays(rows.flatten(), schema=pa.schema(rows.type)) for rows in structs]
        table = pa.Table.from_batches(batches)
        return table if return_tensors is None else as_tensors(table, return_tensors)

    @overload
    def ids(
        self,
        texts: Column,
        pair: Column = None,
        *,
        return_tensors: None = None,
        threads: int | None = None,
        **options: Unpack[IdOptions],
    ) -> pa.ListArray: ...
    @overload
    def ids(
        self,
        texts: Column,
        pair: Column = None,
        *,
        return_tensors: Tensors,
        threads: int | None = None,
        **options: Unpack[IdOptions],
    ) -> Any: ...
    def ids(
        self,
        texts: Column,
        pair: Column = None,
        *,
        return_tensors: Tensors | None = None,
        threads: int | None = None,
        **options: Unpack[IdOptions],
    ) -> Any:
        """The `input_ids` of `encode` alone."""
        ids = self._run_on_texts("ids", texts, pair, threads, _padded_for(return_tensors, options))
        return ids if return_tensors is None else as_tensor("input_ids", ids, return_tensors)

    @overload
    def windows(
        self,
        texts: Column,
        pair: Column = None,
        *,
        labels: Column = None,
        return_tensors: None = None,
        threads: int | None = None,
        **options: Unpack[WindowOptions],
    ) -> pa.Table: ...
    @overload
    def windows(
        self,
        texts: Column,
        pair: Column = None,
        *,
        labels: Column = None,
        return_tensors: Tensors,
        threads: int | None = None,
        **options: Unpack[WindowOptions],
    ) -> dict[str, Any]: ...
    def windows(
        self,
        texts: Column,
        pair: Column = None,
        *,
        labels: Column = None,
        return_tensors: Tensors | None = None,
        threads: int | None = None,
        **options: Unpack[WindowOptions],
    ) -> Any:
        """A row for each window of the context size, sharing `overlap` tokens with the one before.

        The columns are `source_row`, `window_index`, `text`, `char_start`, `char_end` and those of `encode`.
        For chunks to embed, pass `whole_sentences=True`, and any `prefix` that the model needs.
        """
        shape = {**_padded_for(return_tensors, options), "source_row": None}
        lists = pa.chunked_array(self._run("windows", [texts, pair, labels], threads, shape))
        windows = pc.list_flatten(lists)
        table = pa.Table.from_arrays(windows.flatten(), schema=pa.schema(windows.type))
        table = table.add_column(0, "source_row", pc.list_parent_indices(lists))
        return table if return_tensors is None else as_tensors(table, return_tensors)

    def count(
        self, texts: Column, pair: Column = None, *, threads: int | None = None, **options: Unpack[TextOptions]
    ) -> pa.Int64Array:
        """The tokens in each whole text, without special ones unless `add_special_tokens=True`."""
        return self._run_on_texts("count", texts, pair, threads, options)

    def tokenize(
        self, texts: Column, pair: Column = None, *, threads: int | None = None, **options: Unpack[TextOptions]
    ) -> pa.ListArray:
        """The subwords of each whole text, without special tokens unless `add_special_tokens=True`."""
        return self._run_on_texts("tokenize", texts, pair, threads, options)

    def words(self, texts: Column, *, threads: int | None = None, **options: Unpack[TextOptions]) -> pa.ListArray:
        """The words and punctuation marks of each text, with their case."""
        return self._run_on_texts("words", texts, None, threads, options)

    def decode(
        self, ids: Column, *, skip_special_tokens: bool = True, skip_ignored: bool = False, threads: int | None = None
    ) -> pa.StringArray:
        """The text of each row of ids, in lists, arrays or tensors. A flat sequence of ids is one row.

        `skip_ignored` leaves out -100, which labels have where no token counts.
        """
        _check_threads(threads)
        if (text := self._native.decode_few(ids, bool(skip_special_tokens))) is not None:
            return text
        rows = as_chunked(ids)
        if pa.types.is_integer(rows.type):
            rows = pa.chunked_array([pa.array([rows.to_pylist()], pa.list_(rows.type))])
        if skip_ignored and pa.types.is_nested(rows.type):
            rows = pa.array([row and [id for id in row if id != IGNORED] for row in rows.to_pylist()], IDS)
        return joined(self._run("decode", [rows], threads, {"skip_special_tokens": bool(skip_special_tokens)}))

    def token_to_id(self, tokens: str | Column) -> Any:
        """The id of a token, or None. For a column of tokens, or of lists of them, an Arrow array."""
        if isinstance(tokens, str):
            return self._native.token_to_id(tokens)
        return joined(self._run("token_to_id", [tokens], 1, {}))

    def id_to_token(self, ids: int | Column) -> Any:
        """The token of an id. For a column of ids, or of lists of them, an Arrow array."""
        if (token := self._native.id_to_token(ids)) is not None:
            return token
        is_one = isinstance(ids, Integral) or getattr(ids, "ndim", None) == 0
        tokens = joined(self._run("id_to_token", [[ids] if isinstance(ids, Integral) else ids], 1, {}))
        return tokens[0].as_py() if is_one else tokens

    def vocab(self) -> pa.Table:
        """A table of `id`, `token` and `kind`."""
        return pa.Table.from_batches([self._native.vocab()])

    def save(self, folder: PathOrUrl) -> None:
        """Writes the files from which this class, and Hugging Face's `AutoTokenizer`, load the tokenizer."""
        self._native.save(folder)


def _padded_for(return_tensors: Tensors | None, options: Mapping[str, object]) -> Mapping[str, object]:
    if return_tensors is None or options.get("padding") is not None:
        return options
    return {**options, "padding": "longest"}


def _check_threads(threads: int | None) -> None:
    if threads is not None and threads < 1:
        raise ValueError(f"threads must be at least 1, not {threads}")


def as_tokenizer(tokenizer: Tokenizer | PathOrUrl | None, options: dict[str, Any]) -> Tokenizer:
    """Loads a tokenizer if need be, with the settings that it takes out of `options`."""
    settings: dict[str, Any] = {name: options.pop(name) for name in SETTINGS if name in options}
    if not isinstance(tokenizer, Tokenizer):
        return Tokenizer(tokenizer, **settings)
    if settings:
        raise ValueError(f"{', '.join(settings)} must be set when the Tokenizer is made")
    return tokenizer
