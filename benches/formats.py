"""A job on each input format: its speed beside a peer that only reads the file, and its memory as the file grows.

python benches/formats.py FILE.parquet [--copies N] [--only FORMAT...]
"""

import argparse
import bz2
import json
import lzma
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

from common import WHOLE, print_table, timed

ROUNDS = 3
THREADS = 2


def json_objects(table: pa.Table) -> list[bytes]:
    return [json.dumps(row, ensure_ascii=False).encode() for row in table.to_pylist()]


def write_array(table: pa.Table, copies: int, path: Path) -> None:
    objects = b",".join(json_objects(table))
    with path.open("wb") as file:
        for copy in range(copies):
            file.writelines([b"," if copy else b"[", objects])
        file.write(b"]")


def write_lines(compress: Callable[[bytes], bytes], table: pa.Table, copies: int, path: Path) -> None:
    stream = compress(b"\n".join(json_objects(table)) + b"\n")
    with path.open("wb") as file:
        file.writelines([stream] * copies)


def write_arrow(new_writer: Any, table: pa.Table, copies: int, path: Path) -> None:
    with new_writer(path, table.schema) as writer:
        for _ in range(copies):
            writer.write_table(table, max_chunksize=1000)


def read_array(path: Path) -> object:
    query = "SELECT sum(strlen(text)) FROM read_json(?, format = 'array', columns = {text: 'VARCHAR'})"
    return duckdb.connect(config={"threads": THREADS}).execute(query, [str(path)]).fetchall()


def read_lines(open_file: Any, path: Path) -> object:
    with open_file(path, "rb") as file:
        return pyarrow.json.read_json(file, pyarrow.json.ReadOptions(block_size=16 << 20))


def read_arrow(open_reader: Any, path: Path) -> object:
    with pa.OSFile(str(path)) as file:
        table = open_reader(file).read_all()
    table.validate(full=True)
    return table


@dataclass
class Format:
    file: str
    write: Callable[[pa.Table, int, Path], None]
    read: Callable[[Path], object]
    is_piped: bool = False


FORMATS = {
    "array": Format("in.json", write_array, read_array),
    "arrow": Format("in.arrow", partial(write_arrow, pa.ipc.new_file), partial(read_arrow, pa.ipc.open_file)),
    "stream": Format("in.arrow", partial(write_arrow, pa.ipc.new_stream), partial(read_arrow, pa.ipc.open_stream)),
    "xz": Format("in.jsonl.xz", partial(write_lines, partial(lzma.compress, preset=1)), partial(read_lines, lzma.open)),
    "bzip2": Format("in.jsonl.bz2", partial(write_lines, bz2.compress), partial(read_lines, bz2.open)),
    "pipe": Format("in.jsonl", partial(write_lines, bytes), partial(read_lines, open), is_piped=True),
}


def run_job(binary: str, form: Format, path: Path) -> float:
    """The job's peak memory in MB, by GNU time."""
    with tempfile.TemporaryDirectory(dir=path.parent) as output:
        source = ["-", "--input-format", "jsonl"] if form.is_piped else [str(path)]
        job = [binary, "encode", *source, "-o", output, "--threads", str(THREADS), "--quiet", *WHOLE]
        command = shlex.join(["/usr/bin/time", "--format", "%M", *job])
        if form.is_piped:
            command = f"cat {shlex.quote(str(path))} | {command}"
        result = subprocess.run(command, shell=True, check=True, capture_output=True, text=True)
    return int(result.stderr.split()[-1]) / 1000


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--binary", default="wordpiece")
    parser.add_argument("--copies", type=int, default=11)
    parser.add_argument("--only", nargs="+", choices=FORMATS, default=list(FORMATS))
    args = parser.parse_args()
    pa.set_cpu_count(THREADS)
    texts = pq.read_table(args.source, columns=["text"])
    rows: list[list[object]] = [["format", "job, s", "the peer reads, s", "peak, MB", f"with {args.copies} copies"]]
    for name in args.only:
        form = FORMATS[name]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, form.file)
            form.write(texts, 1, path)
            jobs = [timed(partial(run_job, args.binary, form, path)) for _ in range(ROUNDS)]
            seconds, peak = (median(column) for column in zip(*jobs, strict=True))
            reading = median(timed(partial(form.read, path))[0] for _ in range(ROUNDS))
            form.write(texts, args.copies, path)
            large_peak = run_job(args.binary, form, path)
        rows.append([name, f"{seconds:.2f}", f"{reading:.2f}", f"{peak:.0f}", f"{large_peak:.0f}"])
    print_table(rows)
