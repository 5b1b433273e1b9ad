"""Jobs over files."""

import json
import os
import warnings
from collections.abc import Iterable
from typing import Any

from . import _native
from ._options import Option, PathOrUrl, as_list, as_text
from ._tokenizer import Tokenizer, as_tokenizer


def encode_files(
    inputs: PathOrUrl | Iterable[PathOrUrl],
    output: PathOrUrl,
    tokenizer: Tokenizer | PathOrUrl | None = None,
    *,
    keep: str | Iterable[str] = (),
    **options: Option,
) -> dict[str, Any]:
    """Runs `wordpiece encode`, and returns its summary. The same call resumes a job that was cut short.

    The options are its flags, with `_` for `-`: `column="body"`, `context_size=128`, `pack=True`.
    `--no-header` is `header=False`, `--no-special-tokens` is `add_special_tokens=False`, and
    `--with length` is `length=True`.
    """
    native = as_tokenizer(tokenizer, options)._native
    summary: dict[str, Any] = json.loads(
        _native.encode_files(as_list(inputs), os.fspath(output), native, as_list(keep), as_text(options))
    )
    # The tokenizer gave its own warnings when it was made.
    for warning in summary["warnings"]:
        if warning not in native.warnings():
            warnings.warn(warning, stacklevel=2)
    return summary


def verify(folder: PathOrUrl) -> list[dict[str, str]]:
    """Checks a run's shards against its manifest. Returns the `file` and `cause` of each problem."""
    problems: list[dict[str, str]] = json.loads(_native.verify(os.fspath(folder)))
    return problems


def train(
    inputs: PathOrUrl | Iterable[PathOrUrl],
    vocab_size: int = 30_000,
    *,
    special_tokens: Iterable[str] = (),
    extend: Tokenizer | PathOrUrl | None = None,
    **options: Option,
) -> Tokenizer:
    """Runs `wordpiece train`, whose flags are the options. `Tokenizer.save` writes the result."""
    base = None if extend is None else as_tokenizer(extend, {})._native
    native, notes = _native.train(as_list(inputs), vocab_size, as_list(special_tokens), base, as_text(options))
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return Tokenizer.__new__(Tokenizer)._adopt(native, "trained")
