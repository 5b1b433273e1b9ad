"""What a BatchEncoding's `word_ids()`, `tokens()` and their like read. Nothing is worked out until it is asked for."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from .. import _native
from ._twins import Twin

COLUMNS = {
    "ids": "input_ids",
    "attention_mask": "attention_mask",
    "special_tokens_mask": "special_tokens_mask",
    "offsets": "offset_mapping",
    "word_ids": "word_ids",
    "sequence_ids": "sequence_ids",
}

CHANGING_METHODS = ("pad", "truncate", "set_sequence_id")


@dataclass
class Origin:
    """How to encode a batch again."""

    twin: Twin
    with_all_columns: Callable[[], _native.Rows]
    by_transformers: Callable[[], Sequence[Any]]
    has_odd_segments: bool


class Encodings(Sequence["Encoding"]):
    def __init__(self, origin: Origin, count: int, n_sequences: int) -> None:
        self.n_sequences = n_sequences
        self._origin: Origin | None = origin
        self._count = count
        self._rows: _native.Rows | None = None
        self._columns: dict[str, list[list[Any]]] = {}
        self._references: Sequence[Any] | None = None

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        rows = range(self._count)[index]
        return Encoding(self, rows) if isinstance(rows, int) else [Encoding(self, row) for row in rows]

    def __add__(self, other: Iterable[Any]) -> list[Any]:
        return [*self, *other]

    def __radd__(self, other: Iterable[Any]) -> list[Any]:
        return [*other, *self]

    def __getstate__(self) -> dict[str, Any]:
        """The columns themselves, since a tokenizer is too large to travel with each batch."""
        columns = {name: self.column(name) for name in (*COLUMNS.values(), "token_type_ids")}
        columns["tokens"] = [self.tokens(row) for row in range(self._count)]
        return self.__dict__ | {"_origin": None, "_rows": None, "_references": None, "_columns": columns}

    def column(self, name: str) -> list[list[Any]]:
        if name not in self._columns and self._origin is not None:
            self._rows = self._rows or self._origin.with_all_columns()
            self._columns[name] = self._rows.lists(name)
        return self._columns[name]

    def tokens(self, row: int) -> list[Any]:
        if self._origin is None:
            return list(self._columns["tokens"][row])
        twin = self._origin.twin
        ids = self.column("input_ids")[row]
        is_special = self.column("special_tokens_mask")[row]
        if any(id in twin.respelled and not special for id, special in zip(ids, is_special, strict=True)):
            return list(self.reference(row).tokens)
        return list(map(twin.tokenizer.id_to_token, ids))

    def type_ids(self, row: int) -> list[int]:
        is_odd = self._origin is not None and self._origin.has_odd_segments
        return list(self.reference(row).type_ids if is_odd else self.column("token_type_ids")[row])

    def reference(self, row: int) -> Any:
        """transformers' own encoding."""
        if self._origin is None:
            raise AttributeError("this part of an encoding does not survive pickling")
        self._references = self._references or self._origin.by_transformers()
        return self._references[row]


class Encoding:
    """Stands in for `tokenizers.Encoding`."""

    def __init__(self, batch: Encodings, row: int) -> None:
        self._batch = batch
        self._row = row

    def _column(self, name: str) -> list[Any]:
        return self._batch.column(name)[self._row]

    def __getattr__(self, name: str) -> Any:
        if name in COLUMNS:
            return list(self._column(COLUMNS[name]))
        if name.startswith("_") or name in CHANGING_METHODS:
            raise AttributeError(f"this encoding can only be read, so it has no {name}")
        return getattr(self._batch.reference(self._row), name)

    def __len__(self) -> int:
        return len(self._column("input_ids"))

    @property
    def n_sequences(self) -> int:
        return self._batch.n_sequences

    @property
    def tokens(self) -> list[str]:
        return self._batch.tokens(self._row)

    @property
    def type_ids(self) -> list[int]:
        return self._batch.type_ids(self._row)

    def _tokens_of(self, sequence: int) -> Sequence[int]:
        if sequence >= self.n_sequences:
            return range(len(self))
        return [token for token, own in enumerate(self._column("sequence_ids")) if own == sequence]

    def token_to_sequence(self, token_index: int) -> int | None:
        return self._column("sequence_ids")[token_index] if 0 <= token_index < len(self) else None

    def token_to_word(self, token_index: int) -> int | None:
        return None if self.token_to_sequence(token_index) is None else self._column("word_ids")[token_index]

    def token_to_chars(self, token_index: int) -> tuple[int, int] | None:
        return None if self.token_to_sequence(token_index) is None else self._column("offset_mapping")[token_index]

    def word_to_tokens(self, word_index: int, sequence_index: int = 0) -> tuple[int, int] | None:
        words = self._column("word_ids")
        tokens = [token for token in self._tokens_of(sequence_index) if words[token] == word_index]
        return (tokens[0], tokens[-1] + 1) if tokens else None

    def word_to_chars(self, word_index: int, sequence_index: int = 0) -> tuple[int, int] | None:
        tokens = self.word_to_tokens(word_index, sequence_index)
        offsets = self._column("offset_mapping")
        return None if tokens is None else (offsets[tokens[0]][0], offsets[tokens[1] - 1][1])

    def char_to_token(self, char_pos: int, sequence_index: int = 0) -> int | None:
        offsets = self._column("offset_mapping")
        holding = (at for at in self._tokens_of(sequence_index) if offsets[at][0] <= char_pos < offsets[at][1])
        return next(holding, None)

    def char_to_word(self, char_pos: int, sequence_index: int = 0) -> int | None:
        token = self.char_to_token(char_pos, sequence_index)
        return None if token is None else self.token_to_word(token)
