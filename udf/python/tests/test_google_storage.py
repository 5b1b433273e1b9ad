"""`gs://`, against a mock of its XML API."""

import io
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from mock_bucket import Google, error

INPUTS = {f"in/part {row}é.csv": f"id,text\n{row},a red fox\n".encode() for row in range(200)}
OUT = "gs://bucket/out"
SMALL_SHARDS = ["--keep", "id", "--shard-size", "1kB", "--context-size", 8]


@pytest.fixture
def store():
    with Google(INPUTS | {"in/other.csv": b"id,text\n999,ran\n"}) as store:
        yield store


def shards(store):
    return {key: content for key, content in sorted(store.objects.items()) if key.startswith("out/part-")}


def column(store, name):
    return [value for shard in shards(store).values() for value in pq.read_table(io.BytesIO(shard))[name].to_pylist()]


def test_a_file_a_folder_and_a_glob_are_read_and_written(store, tmp_path):
    assert store.encode("gs://bucket/in/other.csv", tmp_path / "file")["rows"] == 1
    assert store.encode("gs://bucket/in", tmp_path / "folder")["rows"] == 201
    store.encode("gs://bucket/in/part*.csv", OUT, *SMALL_SHARDS)
    assert sorted(column(store, "id")) == list(range(200))
    store.run("verify", OUT)
    store.run("vocab", "-t", OUT)


def test_a_failed_job_resumes_to_the_same_bytes(store):
    with Google(store.objects) as clean:
        clean.encode("gs://bucket/in", OUT, *SMALL_SHARDS)
    last = f"/bucket/{max(shards(clean))}"
    store.intercept = lambda request: (request.method, request.path) == ("PUT", last) and error(403, "AccessDenied")
    store.run("encode", "gs://bucket/in", "-o", OUT, *SMALL_SHARDS, "--threads", 1, code=1)
    store.intercept = lambda _: None
    summary = store.encode("gs://bucket/in", OUT, *SMALL_SHARDS)
    assert 0 < summary["reused_shards"] < summary["shards"]
    assert shards(store) == shards(clean)


def test_a_shard_is_created_only_if_it_is_absent(store):
    store.encode("gs://bucket/in", OUT, *SMALL_SHARDS)
    puts = [request for request in store.requests if request.method == "PUT" and request.path.endswith(".parquet")]
    assert puts and all(map(store.only_creates, puts))


def test_a_replaced_run_leaves_none_of_its_shards(store):
    store.encode("gs://bucket/in", OUT, *SMALL_SHARDS)
    assert len(shards(store)) > 1
    store.encode("gs://bucket/in/other.csv", OUT, *SMALL_SHARDS, "--overwrite")
    assert column(store, "id") == [999]
    store.run("verify", OUT)


def test_a_large_shard_goes_in_parts(store, tmp_path):
    noise = random.Random(3)
    blobs = [noise.randbytes(40_000) for _ in range(500)]
    pq.write_table(pa.table({"text": ["a"] * len(blobs), "blob": blobs}), tmp_path / "in.parquet")
    store.encode(tmp_path / "in.parquet", OUT, "--keep", "blob")
    assert column(store, "blob") == blobs
    assert sum("partNumber" in request.query for request in store.requests) > 1
    assert not store.uploads
    store.run("verify", OUT)
