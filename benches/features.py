"""The figures that have one yardstick each. The binaries must be on the PATH.

python benches/features.py FILE.parquet {scaling,codecs,offsets,sql,loader,short_loader,train,korean,startup}...
"""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import pyarrow.compute as pc
import pyarrow.parquet as pq
import wordpiece_arrow

from common import WHOLE, copies_of, in_fresh_process, print_table, run_chosen, seconds_of, timed

ROUNDS = 5
MODEL_INPUTS = ["input_ids", "attention_mask", "token_type_ids"]


def encode_seconds(source: Path, scratch: Path, *flags: object) -> float:
    with tempfile.TemporaryDirectory(dir=scratch) as output:
        return seconds_of(["wordpiece", "encode", source, "-o", output, "--quiet", *flags])


def startup(source: Path, scratch: Path) -> None:
    times = [seconds_of(["wordpiece", "tokenize", "One short sentence."]) for _ in range(21)]
    print(f"wordpiece tokenize, the whole process: {1000 * median(times):.1f} ms\n")


def scaling(source: Path, scratch: Path) -> None:
    """One thread still has the system's writes done on a second core, unless it is pinned to one."""
    folder, cores = copies_of(source, scratch / "in", 11), sorted(os.sched_getaffinity(0))

    def seconds(threads: int, allowed: int) -> float:
        os.sched_setaffinity(0, cores[:allowed])
        return encode_seconds(folder, scratch, "--threads", threads, *WHOLE)

    times = [[seconds(1, 1), seconds(1, len(cores)), seconds(2, len(cores))] for _ in range(ROUNDS)]
    pinned, one, two = (median(column) for column in zip(*times, strict=True))
    rows = [("1 thread on 1 core", pinned), ("1 thread", one), ("2 threads", two)]
    print_table(
        [["job", "seconds", "2 threads are"], *([name, f"{took:.2f}", f"{took / two:.2f}x"] for name, took in rows)]
    )


def codecs(source: Path, scratch: Path) -> None:
    rows: list[list[object]] = [["codec", "job, s", "MB", "pyarrow reads, s"]]

    def add(name: str, job: str) -> None:
        size = sum(file.stat().st_size for file in (scratch / name).glob("*.parquet"))
        read = median(
            timed(lambda: pq.read_table(scratch / name, use_threads=False).num_rows)[0] for _ in range(ROUNDS)
        )
        rows.append([name, job, f"{size / 1e6:.1f}", f"{read:.2f}"])

    for codec in ("none", "snappy", "zstd"):
        wordpiece_arrow.encode_files(source, scratch / codec, compression=codec, truncation="none", padding="none")
        add(
            codec,
            f"{median(encode_seconds(source, scratch, '--compression', codec, *WHOLE) for _ in range(ROUNDS)):.2f}",
        )
    (scratch / "pyarrow's default").mkdir()
    pq.write_table(pq.read_table(scratch / "none"), scratch / "pyarrow's default/all.parquet")
    add("pyarrow's default", "")
    print_table(rows)


def kernel_seconds(source: Path, with_offsets: bool = False) -> float:
    """`encode` on one thread, in batches of about 4 MB."""
    tokenizer = wordpiece_arrow.Tokenizer()
    texts = pq.read_table(source, columns=["text"])["text"].combine_chunks()
    step = len(texts) * 4_000_000 // texts.nbytes + 1
    encode = partial(tokenizer.encode, truncation="none", threads=1, offset_mapping=with_offsets, word_ids=with_offsets)
    return timed(lambda: [encode(texts[start : start + step]).num_rows for start in range(0, len(texts), step)])[0]


def offsets(source: Path, scratch: Path) -> None:
    megabytes = pq.read_table(source, columns=["text"]).nbytes / 1e6
    rounds = [
        [megabytes / in_fresh_process(kernel_seconds, source, with_offsets) for with_offsets in (False, True)]
        for _ in range(2 * ROUNDS + 1)
    ]
    speeds = [f"{median(column):.0f}" for column in zip(*rounds, strict=True)]
    share = median(with_offsets / plain for plain, with_offsets in rounds)
    print_table([["encode, MB/s", "with offsets and word ids, MB/s", "share"], [*speeds, f"{share:.0%}"]])


def sql(source: Path, scratch: Path) -> None:
    def query(expression: str) -> float:
        quoted = str(source).replace("'", "''")
        return seconds_of(
            [
                "wordpiece-sql",
                "-c",
                f"SET datafusion.execution.target_partitions = 1; SELECT sum({expression}) FROM '{quoted}'",
            ]
        )

    encode = "cardinality(wordpiece_encode(text, {truncation: 'none'})['input_ids'])"
    times = [
        (query("octet_length(text)"), in_fresh_process(kernel_seconds, source), query(encode))
        for _ in range(2 * ROUNDS + 1)
    ]
    scan, kernel, whole = (median(column) for column in zip(*times, strict=True))
    print_table(
        [
            ["scan, s", "kernel, s", "query, s", "query / (scan + kernel)"],
            [f"{value:.2f}" for value in (scan, kernel, whole, whole / (scan + kernel))],
        ]
    )


def epoch(folder: Path, batch_size: int, is_ours: bool) -> tuple[float, float]:
    """Rows a second, and the peak memory in MB."""

    def with_pyarrow() -> int:
        rows = 0
        for shard in sorted(folder.glob("*.parquet")):
            for batch in pq.ParquetFile(shard).iter_batches(batch_size, columns=MODEL_INPUTS):
                arrays = [column.values.to_numpy().reshape(len(batch), -1) for column in batch.columns]
                rows += len(arrays[0])
        return rows

    def with_loader() -> int:
        return sum(len(batch["input_ids"]) for batch in wordpiece_arrow.Loader(folder, batch_size, seed=1, columns=[]))

    seconds, rows = timed(with_loader if is_ours else with_pyarrow)
    return rows / seconds, int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def race_loaders(source: Path, scratch: Path, batch_size: int, **options: Any) -> None:
    rows: list[list[object]] = [["copies", "Loader, rows/s", "iter_batches, rows/s", "ratio", "Loader's peak, MB"]]
    for copies in (1, 10):
        shards = scratch / f"shards{copies}"
        wordpiece_arrow.encode_files(copies_of(source, scratch / f"in{copies}", copies), shards, **options)
        run = partial(in_fresh_process, epoch, shards, batch_size)
        runs = [(*run(True), run(False)[0]) for _ in range(ROUNDS)]
        ours, peak, theirs = (median(column) for column in zip(*runs, strict=True))
        rows.append([copies, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}x", f"{peak:.0f}"])
    print_table(rows)


def loader(source: Path, scratch: Path) -> None:
    race_loaders(source, scratch, 32, overlap=0)


def short_loader(source: Path, scratch: Path) -> None:
    race_loaders(source, scratch, 256, context_size=128)


def train(source: Path, scratch: Path) -> None:
    from tokenizers import BertWordPieceTokenizer

    table = pq.read_table(source, columns=["text"])
    split = table.num_rows * 9 // 10
    pq.write_table(table[:split], scratch / "train.parquet", row_group_size=1024)
    theirs, texts = BertWordPieceTokenizer(), table["text"][:split].to_pylist()
    seconds, _ = timed(
        lambda: theirs.train_from_iterator(texts, 30_000, min_frequency=0, limit_alphabet=10**6, show_progress=False)
    )
    theirs.save(str(scratch / "theirs.json"))
    results = {"WordPieceTrainer": (seconds, wordpiece_arrow.Tokenizer(scratch / "theirs.json"))}
    for score in ("frequency", "likelihood"):
        results[f"ours, {score}"] = timed(
            partial(wordpiece_arrow.train, scratch / "train.parquet", 30_000, score=score)
        )
    tokens = {name: pc.sum(tokenizer.count(table["text"][split:])).as_py() for name, (_, tokenizer) in results.items()}
    rows = [
        [
            name,
            f"{took:.1f}",
            f"{took / seconds:.2f}",
            f"{tokens[name]:,}",
            f"{tokens[name] / tokens['WordPieceTrainer']:.3f}",
        ]
        for name, (took, _) in results.items()
    ]
    print_table([["trainer", "seconds", "ratio", "held-out tokens", "ratio"], *rows])


def korean(source: Path, scratch: Path) -> None:
    """The file needs a column `lang`."""
    table = pq.read_table(source, filters=[("lang", "=", "ko")])
    pq.write_table(table[: table.num_rows * 9 // 10], scratch / "train.parquet")
    pq.write_table(table[table.num_rows * 9 // 10 :], scratch / "held-out.parquet")
    wordpiece_arrow.train(scratch / "train.parquet", 30_000, ignore_case=False).save(scratch / "korean")
    tokenizers = ["-t", "korean", "-t", "google-bert/bert-base-multilingual-cased"]
    subprocess.run(["wordpiece", "compare", "held-out.parquet", *tokenizers], cwd=scratch, check=True)


if __name__ == "__main__":
    run_chosen(__doc__, [scaling, codecs, offsets, sql, loader, short_loader, train, korean, startup])
