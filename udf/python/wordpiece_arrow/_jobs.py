"""Jobs over files, tables and streams."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _native
from ._arrays import holds_pairs
from ._inputs import Inputs, as_inputs, python_column
from ._options import PathOrUrl, as_list, as_text, warn
from ._tokenizer import Tokenizer, as_tokenizer
from .options import CompareOptions, JobOptions, TrainOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

Progress: TypeAlias = bool | Callable[[int, int | None], object]
"""True shows a bar. A function gets the bytes that are done, and their total unless the input is a stream."""


def encode_files(
    inputs: Inputs,
    output: PathOrUrl,
    tokenizer: Tokenizer | PathOrUrl | None = None,
    *,
    column: str | Iterable[str] | None = None,
    prefix: str | Iterable[str] | None = None,
    context_size: int | Iterable[int] | None = None,
    max_length: int | Iterable[int] | None = None,
    hold_out: Mapping[str, float] | str | None = None,
    label_names: str | Iterable[str] | None = None,
    keep: str | Iterable[str] | None = None,
    like: PathOrUrl | None = None,
    types: Mapping[str, str] | str | None = None,
    progress: Progress = False,
    **options: Unpack[JobOptions],
) -> dict[str, Any]:
    """Runs `wordpiece encode`, and returns its summary. The same call resumes a job over files that was cut short.

    `inputs` are paths and URLs, or rows: a dict of lists, a pyarrow table or reader, a Polars or pandas frame,
    a DuckDB relation, a `datasets.Dataset`, or anything else with Arrow's C stream interface.

    The options are the command's flags, with `_` for `-`: `column="body"`, `context_size=128`, `pack=True`.
    `--no-header` is `header=False`, `--no-special-tokens` is `add_special_tokens=False`, and
    `--with length` is `length=True`. `types` is written like `{"score": "float"}`, and `hold_out` like
    `{"validation": 0.1}`. A flag with several values takes a list: `column=["query", "passage"]`, `keep=["id", "url"]`.
    `like` names a run whose tokenizer, options and label
    names are taken, except where others are given.
    """
    if options.get("lists") is None and holds_pairs(python_column(inputs, "text" if column is None else column)):
        raise TypeError(
            "a tuple of two texts could be a pair or two words; "
            'give the second texts a column of their own and name it as pair_column, or pass lists="words"'
        )
    given: dict[str, Any] = dict(options)
    native = as_tokenizer(like if tokenizer is None else tokenizer, given)._native
    given["like"] = None if like is None else os.fspath(like)
    given["keep"] = _as_json_list(keep)
    given["types"] = _as_pairs(types)
    given["hold_out"] = _as_pairs(hold_out)
    sizes = context_size if max_length is None else max_length
    given["context_size"] = (
        ",".join(map(str, sizes)) if isinstance(sizes, Iterable) and not isinstance(sizes, str) else sizes
    )
    given["columns"] = _as_json_list(column)
    given["prefixes"] = _as_json_list(prefix)
    given["label_names"] = label_names if isinstance(label_names, str | None) else _as_json_list(label_names)
    summary: dict[str, Any] = json.loads(
        _native.encode_files(as_inputs(inputs), os.fspath(output), native, as_text(given), progress)
    )
    # The tokenizer gave its own warnings when it was made.
    warn([warning for warning in summary["warnings"] if warning not in native.warnings()], stacklevel=2)
    return summary


def _as_pairs(values: Mapping[str, object] | str | None) -> str | None:
    return ",".join(f"{name}={values[name]}" for name in values) if isinstance(values, Mapping) else values


def _as_json_list(values: object) -> str | None:
    """One value or several. A pandas frame may name its columns with numbers."""
    if values is None:
        return None
    if isinstance(values, str) or not isinstance(values, Iterable):
        return json.dumps([str(values)])
    return json.dumps([str(value) for value in values])


def verify(folder: PathOrUrl) -> list[dict[str, str]]:
    """Checks the shards of a run, or of each split in a folder. Returns the `file` and `cause` of each problem."""
    problems: list[dict[str, str]] = json.loads(_native.verify(os.fspath(folder)))
    return problems


def inspect(folder: PathOrUrl, *, rows: int = 3, sample: int = 0, seed: int | None = None) -> dict[str, Any]:
    """Describes a run, finished or not, as `wordpiece inspect --json` does.

    Its `samples` are the first `rows` rows as text, and its `random_rows` are `sample` rows as tokens.
    """
    description: dict[str, Any] = json.loads(_native.inspect(os.fspath(folder), rows, sample, seed))
    return description


def train(
    inputs: Inputs,
    vocab_size: int = 30_000,
    *,
    special_tokens: Iterable[str] = (),
    extend: Tokenizer | PathOrUrl | None = None,
    progress: Progress = False,
    **options: Unpack[TrainOptions],
) -> Tokenizer:
    """Runs `wordpiece train`, whose flags are the options. `special_tokens` is a list.

    `Tokenizer.save` writes the result.
    """
    base = None if extend is None else as_tokenizer(extend, {})._native
    special = as_list(special_tokens)
    native, notes = _native.train(as_inputs(inputs), vocab_size, special, base, as_text(options), progress)
    warn(notes, stacklevel=2)
    return Tokenizer.__new__(Tokenizer)._adopt(native, "trained")


def compare(
    inputs: Inputs,
    tokenizers: Tokenizer | PathOrUrl | Iterable[Tokenizer | PathOrUrl] = (),
    *,
    context_size: int | None = None,
    html: PathOrUrl | None = None,
    progress: Progress = False,
    **options: Unpack[CompareOptions],
) -> dict[str, Any]:
    """Measures how well each tokenizer suits the input, as `wordpiece compare --json` does.

    `html` names a file for a report with charts. The options are `by`, `threads` and those of the input.
    """
    given = [tokenizers] if isinstance(tokenizers, Tokenizer | str | os.PathLike) else list(tokenizers)
    natives = [as_tokenizer(tokenizer, {})._native for tokenizer in given or [Tokenizer()]]
    if context_size is not None:
        natives = [native.with_context_size(context_size) for native in natives]
    text, page = _native.compare(as_inputs(inputs), natives, as_text(options), progress)
    report: dict[str, Any] = json.loads(text)
    warn(report["warnings"], stacklevel=2)
    if html is not None:
        Path(html).write_text(page, encoding="utf-8")
    return report
