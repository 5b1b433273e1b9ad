"""A job on a slow store, on a cluster, and over very many files. The binaries and `minio` must be on the PATH.

python benches/distributed.py FILE.parquet {store,cluster,planning}...
"""

import os
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq

from common import WHOLE, copies_of, print_table, run_chosen, seconds_of, timed

sys.path.insert(0, str(Path(__file__).parent.parent / "udf/python/tests"))
from services import free_port, is_listening, minio, proxy, running, s3_environment, wait_until

COPIES = 11
ROUNDS = 3
JOBS = {"defaults": [], "whole texts": WHOLE}


def local_seconds(command: list[object], scratch: Path) -> float:
    os.sync()
    with tempfile.TemporaryDirectory(dir=scratch) as output:
        return seconds_of([*command, "-o", output, "--quiet"])


def store(source: Path, scratch: Path) -> None:
    folder = copies_of(source, scratch / "in", COPIES)
    rows: list[list[object]] = [["job", "threads", "local, s", "MinIO, s", "MinIO + 50 ms, s", "share of local speed"]]
    with minio(scratch / "minio") as port, proxy(port, delay=0.05) as slow_port:
        s3 = pyarrow.fs.S3FileSystem(
            access_key="testkey",
            secret_key="testsecret",
            region="us-east-1",
            endpoint_override=f"http://127.0.0.1:{port}",
        )
        for file in folder.iterdir():
            pyarrow.fs.copy_files(str(file), f"bucket/in/{file.name}", destination_filesystem=s3)

        def remote_seconds(flags: list[object], port: int) -> float:
            os.sync()
            output = f"s3://bucket/{time.monotonic_ns()}"
            return seconds_of(
                ["wordpiece", "encode", "s3://bucket/in", "-o", output, "--quiet", *flags], s3_environment(port)
            )

        for name, job in JOBS.items():
            for threads in (1, 2):
                flags: list[object] = [*job, "--threads", threads]
                runs = [
                    (
                        local_seconds(["wordpiece", "encode", folder, *flags], scratch),
                        remote_seconds(flags, port),
                        remote_seconds(flags, slow_port),
                    )
                    for _ in range(ROUNDS)
                ]
                local, near, far = (median(column) for column in zip(*runs, strict=True))
                rows.append([name, threads, f"{local:.2f}", f"{near:.2f}", f"{far:.2f}", f"{local / far:.0%}"])
    print_table(rows)


def cluster(source: Path, scratch: Path) -> None:
    folder, port = copies_of(source, scratch / "in", COPIES), free_port()
    scheduler = ["--scheduler", f"127.0.0.1:{port}"]
    rows = [["job", "one process, 2 threads, s", "two executors, 1 thread each, s", "share of its speed"]]
    with ExitStack() as servers:
        servers.enter_context(running(["wordpiece-cluster", "scheduler", "--port", port]))
        wait_until(lambda: is_listening(port))
        for _ in range(2):
            ports = ["--port", free_port(), "--grpc-port", free_port()]
            servers.enter_context(running(["wordpiece-cluster", "executor", *scheduler, *ports, "--threads", 1]))
        time.sleep(2)
        for name, job in JOBS.items():
            commands: list[list[object]] = [
                ["wordpiece", "encode", folder, "--threads", 2, *job],
                ["wordpiece-cluster", "encode", folder, *scheduler, *job],
            ]
            runs = [[local_seconds(command, scratch) for command in commands] for _ in range(ROUNDS)]
            alone, together = (median(column) for column in zip(*runs, strict=True))
            rows.append([name, f"{alone:.2f}", f"{together:.2f}", f"{alone / together:.0%}"])
        few = [
            local_seconds(
                ["wordpiece-cluster", "encode", many_files(scratch, 2000), *scheduler, "--shard-size", 1], scratch
            )
        ]
        print(f"2,000 units of one row each: {2000 / few[0]:.0f} units a second")
    print_table(rows)


def many_files(scratch: Path, files: int) -> Path:
    pq.write_table(pa.table({"text": ["a red fox"]}), scratch / "one.parquet")
    for index in range(files):
        folder = scratch / f"many/{index // 1000:03}"
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(scratch / "one.parquet", folder / f"{index:06}.parquet")
    return scratch / "many"


def planning(source: Path, scratch: Path) -> None:
    first_commit = scratch / "out/.wordpiece/commits/000001.json"
    with running(["wordpiece", "encode", many_files(scratch, 100_000), "-o", scratch / "out"]) as process:
        seconds, _ = timed(lambda: wait_until(first_commit.exists))
        peak = int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    [plan] = (scratch / "out/.wordpiece").glob("files/*/plan-*.json")
    print_table(
        [
            ["files", "seconds", "peak, MB", "plan, MB"],
            ["100,000", f"{seconds:.1f}", f"{peak:.0f}", f"{plan.stat().st_size / 1e6:.1f}"],
        ]
    )


if __name__ == "__main__":
    run_chosen(__doc__, [store, cluster, planning])
