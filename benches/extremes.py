"""Speed and memory on awkward input. `wordpiece` must be on the PATH.

python benches/extremes.py FILE.parquet {speed,long_rows,memory}...
"""

import random
import string
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import wordpiece_arrow

from common import WHOLE, copies_of, print_table, run_chosen, timed

MB = 1_000_000
OFFSETS = ["--with", "offset_mapping"]


def repeated(unit: str, size: int) -> str:
    return unit * (size // len(unit.encode()))


def drawn(alphabet: str, size: int) -> str:
    return "".join(random.Random(1).choices(alphabet, k=size // len(alphabet[0].encode())))


def prose(source: Path, size: int) -> str:
    return " ".join(" ".join(pq.read_table(source, columns=["text"])["text"].to_pylist())[:size].split())


def peak(source: Path, *flags: object) -> str:
    """A job's peak memory in MB, by GNU time."""
    with tempfile.TemporaryDirectory() as output:
        job = ["wordpiece", "encode", source, "-o", output, "--threads", 2, "--quiet", *flags]
        timing = ["/usr/bin/time", "--format", "%M", *map(str, job)]
        result = subprocess.run(timing, check=True, capture_output=True, text=True)
    return f"{int(result.stderr.split()[-1]) / 1000:.0f}"


def written(path: Path, *parts: str) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(parts)
    return path


def speed(source: Path, scratch: Path) -> None:
    texts: dict[str, Callable[[int], str]] = {
        "one word": partial(repeated, "a"),
        "punctuation": partial(repeated, "!?,."),
        "combining marks": partial(repeated, "\u0301"),
        "[": partial(repeated, "["),
        "no word repeated": partial(drawn, string.ascii_lowercase + "   "),
    }
    rows = [["MB/s", *texts]]
    for size in (5, 50):
        calls = (partial(wordpiece_arrow.Tokenizer().ids, pa.array([make(size * MB)])) for make in texts.values())
        rows.append([f"{size} MB", *(f"{size / timed(partial(call, truncation='none'))[0]:.0f}" for call in calls)])
    print_table(rows)


def long_rows(source: Path, scratch: Path) -> None:
    texts = {
        "prose": prose(source, 20 * MB),
        "one word of Latin letters": drawn(string.ascii_lowercase, 20 * MB),
        "Japanese without a space": drawn("あいうえおかきくけこ東京大学日本語", 20 * MB),
    }
    rows = [["one row of 20 MB", "RoBERTa", "with offsets", "XLM-R", "with offsets"]]
    for name, text in texts.items():
        file = written(scratch / "row.txt", text)
        models = ("FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base")
        rows.append([name, *(peak(file, "-t", model, *extra) for model in models for extra in ([], OFFSETS))])
    print_table(rows)


def memory(source: Path, scratch: Path) -> None:
    windows = written(scratch / "windows.txt", prose(source, 2 * MB)), "--overlap", 509
    lines = scratch / "lines.txt"
    skip = "--on-bad-row", "skip", "--context-size", 8
    unclosed = written(scratch / "quote.csv", 'text\n"open\n', repeated("a red fox " * 20 + "\n", 400 * MB))
    rows = [
        ["input", "MB"],
        ["whole texts", peak(source, *WHOLE)],
        ["ten copies", peak(copies_of(source, scratch / "in", 10), *WHOLE)],
        ["2 MB in windows", peak(*windows)],
        ["with offsets", peak(*windows, *OFFSETS)],
        ["70 MB, then short lines", peak(written(lines, repeated("fox ", 70 * MB), "\na" * 5 * MB), *skip)],
        ["100 MB of commas", peak(written(lines, repeated(",", 100 * MB)))],
        ["an unclosed quote", peak(unclosed, *skip)],
        ["280 MB, skipped", peak(written(lines, "a\n", repeated("fox ", 280 * MB), "\nb\n"), *skip)],
    ]
    print_table(rows)


if __name__ == "__main__":
    run_chosen(__doc__, [speed, long_rows, memory])
