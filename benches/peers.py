"""The kernel and the whole job beside their peers, in one run, with the ids checked equal.

python benches/peers.py FILE.parquet [--model ID] [--rounds N] [--warm] [--only kernel|offsets|job]
"""

import argparse
import os
import tempfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, product
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import engines
from common import UNCASED, WHOLE, in_fresh_process, print_table, seconds_of, timed, tokenizer_file

KERNELS = {
    "kernel": ["wordpiece-arrow", "nanotoken", "tokie", "splintr", "tokenizers 1.0", "tokenizers 0.23"],
    "offsets": ["wordpiece-arrow, offsets", "tokenizers 0.23, offsets"],
}
BATCH_BYTES = 4_000_000


def digest(ids: engines.Ids, so_far: int = 0) -> int:
    return zlib.crc32(ids.astype(np.int32).tobytes(), so_far)


def first_pass(name: str, source: Path, file: str, is_batched: bool, is_warm: bool) -> tuple[float, int]:
    """MB/s, and a digest of the ids. Each engine gets its input ready made. A warm pass times only the last third."""
    texts = pq.read_table(source, columns=["text"])["text"].combine_chunks()
    step = max(1, len(texts) * BATCH_BYTES // texts.nbytes) if is_batched else len(texts)
    encode, flatten = engines.load(name, file)
    untimed = len(texts) * 2 // 3 if is_warm else 0
    checksum = 0
    for part in (texts[:untimed], texts[untimed:]):
        seconds = 0.0
        for start in range(0, len(part), step):
            elapsed, result = timed(partial(encode, engines.prepare(name, part[start : start + step])))
            seconds, checksum = seconds + elapsed, digest(flatten(result), checksum)
    return pc.sum(pc.binary_length(texts[untimed:])).as_py() / 1e6 / seconds, checksum


def compare_kernels(names: list[str], source: Path, file: str, rounds: int, is_warm: bool) -> None:
    """The libraries take turns, so that a busy machine slows them alike. Ours is first, and the reference last."""
    speeds: dict[str, dict[bool, list[float]]] = {name: {} for name in names}
    digests = {}
    for turn, name, is_batched in product(range(rounds), names, (True, False)):
        # The reference is too slow to repeat, and too hungry for one batch of everything.
        if "0.23" in name and (turn > 0 or not is_batched):
            continue
        speed, digests[name] = in_fresh_process(first_pass, name, source, file, is_batched, is_warm)
        speeds[name].setdefault(is_batched, []).append(speed)
    best = {name: max(speeds[name].values(), key=median) for name in names}
    assert digests[names[0]] == digests[names[-1]], "our ids differ from the reference's"
    rows = [["one thread", "MB/s", "we are", "ids"]]
    for name in names:
        ratio = median(ours / theirs for ours, theirs in zip(best[names[0]], cycle(best[name])))
        verdict = "equal" if digests[name] == digests[names[-1]] else "DIFFER"
        rows.append([name, f"{median(best[name]):.1f}", f"{ratio:.1f}x", verdict])
    print_table(rows)


def by_row_group(source: Path, threads: int, work: Any) -> float:
    def one(group: int) -> None:
        work(group, pq.ParquetFile(source).read_row_group(group, ["text"], use_threads=False)["text"])

    with ThreadPoolExecutor(threads) as pool:
        return timed(lambda: list(pool.map(one, range(pq.read_metadata(source).num_row_groups))))[0]


def reading_alone(source: Path, output: str, file: str, threads: int) -> float:
    return by_row_group(source, threads, lambda *_: None)


def with_nanotoken(source: Path, output: str, file: str, threads: int) -> float:
    import nanotoken

    tokenizer = nanotoken.Tokenizer(file)

    def write(group: int, texts: pa.ChunkedArray) -> None:
        ragged = tokenizer.encode_batch(texts.to_pylist(), parallel=False)
        ids, offsets = ragged.ids.view(np.int32), ragged.offsets.astype(np.int32)
        columns = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        table = pa.table({name: pa.ListArray.from_arrays(offsets, values) for name, values in columns.items()})
        pq.write_table(table, f"{output}/{group:05}.parquet")

    return by_row_group(source, threads, write)


def with_datasets(source: Path, output: str, file: str, threads: int) -> float:
    os.environ["RAYON_NUM_THREADS"] = str(threads)
    import datasets
    import transformers

    datasets.disable_progress_bars()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=file)

    def job() -> None:
        rows = datasets.Dataset.from_parquet(str(source), columns=["text"], cache_dir=f"{output}/.cache")
        encoded = rows.map(
            lambda batch: tokenizer(batch["text"], return_token_type_ids=True), batched=True, remove_columns=["text"]
        )
        encoded.to_parquet(f"{output}/all.parquet")

    return timed(job)[0]


def compare_jobs(binary: str, source: Path, file: str, threads: int, rounds: int, has_nanotoken: bool = True) -> None:
    def ours(output: str) -> float:
        return seconds_of([binary, "encode", source, "-o", output, "-t", file, "--threads", threads, "--quiet", *WHOLE])

    def theirs(job: Any) -> Any:
        return lambda output: in_fresh_process(job, source, output, file, threads)

    jobs = {
        "wordpiece encode": ours,
        "pyarrow + nanotoken": theirs(with_nanotoken),
        "datasets.map": theirs(with_datasets),
        "pyarrow, reading alone": theirs(reading_alone),
    }
    if not has_nanotoken:
        del jobs["pyarrow + nanotoken"]
    times, digests = {}, set()
    for name, job in jobs.items():
        samples = []
        for _ in range(1 if name == "datasets.map" else rounds):
            with tempfile.TemporaryDirectory() as output:
                samples.append(job(output))
                if shards := sorted(Path(output).glob("*.parquet")):
                    digests.add(digest(pc.list_flatten(pq.read_table(shards)["input_ids"]).to_numpy()))
        times[name] = median(samples)
    assert len(digests) == 1, "the jobs' ids differ"
    rows = [[name, f"{seconds:.2f}", f"{seconds / times['wordpiece encode']:.2f}x"] for name, seconds in times.items()]
    print_table([[f"whole job, {threads} threads", "seconds", "we are"], *rows])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--model", default=UNCASED)
    parser.add_argument("--binary", default="wordpiece")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--warm", action="store_true", help="time the last third of the file, after the rest")
    parser.add_argument("--only", nargs="+", choices=[*KERNELS, "job"], default=[*KERNELS, "job"])
    args = parser.parse_args()
    engines.install_new_tokenizers()
    for part in args.only:
        if part == "job":
            compare_jobs(args.binary, args.source, tokenizer_file(args.model), args.threads, args.rounds)
        else:
            compare_kernels(KERNELS[part], args.source, tokenizer_file(args.model), args.rounds, args.warm)
