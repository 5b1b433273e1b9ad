"""Keyword arguments, as the native code takes them."""

import json
import os
import warnings
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from . import _native

Option: TypeAlias = str | int | float | bool | None
PathOrUrl: TypeAlias = str | os.PathLike[str]

EXTRAS = tuple(_native.extras())


def _spelled(value: object) -> str:
    return json.dumps(value) if isinstance(value, bool | list) else str(value)


def as_text(options: Mapping[str, object]) -> dict[str, str]:
    """Spells each value, leaves out None, and gathers the extra columns that are asked for."""
    if not options:
        return {}
    given = {name: value for name, value in options.items() if value is not None}
    text = {name: _spelled(value) for name, value in given.items()}
    extras = [name for name in given if name in EXTRAS and text.pop(name) and given[name]]
    return {**text, "with": ",".join(extras)} if extras else text


def as_list(values: PathOrUrl | Iterable[PathOrUrl]) -> list[str]:
    """One name or path, or several."""
    return [os.fspath(value) for value in ([values] if isinstance(values, str | os.PathLike) else values)]


def warn(notes: Iterable[str], stacklevel: int) -> None:
    """Passes on the native code's warnings. `stacklevel` counts from the caller."""
    for note in notes:
        warnings.warn(note, stacklevel=stacklevel + 1)


def depends_on_other_rows(options: Mapping[str, object]) -> bool:
    """Whether a row's result changes with the rows that share its call."""
    return str(options.get("padding")).lower() == "longest" or bool(options.get("source_row"))
