"""What the benchmarks share."""

import argparse
import multiprocessing
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from huggingface_hub import hf_hub_download

T = TypeVar("T")
UNCASED = "google-bert/bert-base-uncased"
WHOLE = ["--truncation", "none", "--padding", "none"]


def tokenizer_file(model: str) -> str:
    return model if Path(model).is_file() else str(hf_hub_download(model, "tokenizer.json"))


def in_fresh_process(function: Callable[..., T], *arguments: Any) -> T:
    """A second pass over the same text would flatter any cache."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def timed(function: Callable[[], T]) -> tuple[float, T]:
    started = time.perf_counter()
    result = function()
    return time.perf_counter() - started, result


def seconds_of(command: Sequence[object], env: dict[str, str] | None = None) -> float:
    return timed(
        lambda: subprocess.run([str(word) for word in command], check=True, stdout=subprocess.DEVNULL, env=env)
    )[0]


def copies_of(source: Path, folder: Path, copies: int) -> Path:
    folder.mkdir()
    for copy in range(copies):
        (folder / f"{copy:03}.parquet").symlink_to(source.resolve())
    return folder


def print_table(rows: Sequence[Sequence[object]]) -> None:
    for cells in [rows[0], ["---"] * len(rows[0]), *rows[1:]]:
        print("|", " | ".join(map(str, cells)), "|")
    print(flush=True)


def run_chosen(description: str | None, benchmarks: Sequence[Callable[[Path, Path], None]]) -> None:
    """Runs those that the command line names. Each is given the corpus, and an empty folder."""
    by_name = {benchmark.__name__: benchmark for benchmark in benchmarks}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("source", type=Path)
    parser.add_argument("names", nargs="+", choices=by_name)
    arguments = parser.parse_args()
    for name in arguments.names:
        os.sync()
        with tempfile.TemporaryDirectory() as scratch:
            by_name[name](arguments.source, Path(scratch))
