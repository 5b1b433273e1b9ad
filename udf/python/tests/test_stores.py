"""The command line on MinIO, Azurite and a web server, all started here on loopback."""

import base64
import functools
import http.server
import json
import random
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
import pytest
from conftest import TEXTS
from services import clean_environment, free_port, is_listening, minio, proxy, running, s3_environment, wait_until


def run(env, *words, code=0):
    done = subprocess.run([str(word) for word in words], env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == code, done.stderr
    return done.stdout if code == 0 else done.stderr


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return tmp_path_factory.mktemp("minio")


@pytest.fixture(scope="module")
def port(data):
    with minio(data) as port:
        yield port


@pytest.fixture(scope="module")
def s3(port):
    return pyarrow.fs.S3FileSystem(
        access_key="testkey", secret_key="testsecret", region="us-east-1", endpoint_override=f"http://127.0.0.1:{port}"
    )


def put(store, path, content):
    with store.open_output_stream(path) as file:
        file.write(content.encode())


def contents(store, folder):
    listed = store.get_file_info(pyarrow.fs.FileSelector(folder, allow_not_found=True))
    return {file.base_name: store.open_input_stream(file.path).read() for file in listed if file.is_file}


def test_more_than_a_thousand_objects_killed_and_resumed(s3, port):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda row: put(s3, f"bucket/many/{row:04}.csv", f"id,text\n{row},a red fox\n"), range(1100)))
    env, job = (
        s3_environment(port),
        [
            "wordpiece",
            "encode",
            "s3://bucket/many",
            "--keep",
            "id",
            "--shard-size",
            "1kB",
            "--context-size",
            8,
            "--json",
            "-o",
        ],
    )
    run(env, *job, "s3://bucket/clean")
    with running([*job, "s3://bucket/killed"], env):
        wait_until(lambda: s3.get_file_info("bucket/killed/part-000000-0000.parquet").is_file)
    summary = json.loads(run(env, *job, "s3://bucket/killed", "--threads", 1))
    assert 0 < summary["reused_shards"] < summary["shards"]
    assert contents(s3, "bucket/killed") == contents(s3, "bucket/clean")
    assert pq.read_table("bucket/killed", filesystem=s3)["id"].to_pylist() == list(range(1100))


def test_a_multipart_shard_from_responses_that_break_off(s3, port, tok):
    noise = random.Random(1)
    table = pa.table({"text": TEXTS, "blob": [noise.randbytes(40_000) for _ in TEXTS]})
    pq.write_table(table, "bucket/large.parquet", filesystem=s3)
    put(s3, "bucket/model/vocab.txt", "\n".join(tok.vocab()["token"].to_pylist()))
    chunks = count()
    with proxy(port, should_cut=lambda chunk: len(chunk) > 20_000 and next(chunks) in (3, 9, 20)) as flaky:
        run(
            s3_environment(flaky),
            "wordpiece",
            "encode",
            "s3://bucket/large.parquet",
            "-o",
            "s3://bucket/multi",
            "--keep",
            "blob",
            "-t",
            "s3://bucket/model",
        )
    assert next(chunks) > 9
    assert pq.read_table("bucket/multi", filesystem=s3)["blob"].equals(table["blob"])
    with s3.open_input_stream("bucket/multi/part-000000-0000.parquet") as shard:
        assert b"-" in shard.metadata()["ETag"], "a multipart upload's ETag counts its parts"
    run(s3_environment(port), "wordpiece", "verify", "s3://bucket/multi")
    assert not any(
        b"testsecret" in file or b"testkey" in file for file in contents(s3, "bucket/multi/.wordpiece").values()
    )


@pytest.mark.parametrize("name", ["AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID"])
def test_wrong_credentials_are_named_and_not_shown(port, tmp_path, name):
    message = run(
        {**s3_environment(port), name: "hunter2hunter2"},
        "wordpiece",
        "encode",
        "s3://bucket/in",
        "-o",
        tmp_path,
        code=1,
    )
    assert "credentials" in message and "s3://bucket/in" in message and "hunter2" not in message


def test_a_failed_job_aborts_its_upload(port, data, tmp_path):
    noise = random.Random(2)
    rows = [f"a,{noise.randbytes(20_000).hex()}\n" for _ in range(1300)]
    (tmp_path / "in.csv").write_text("".join(["text,blob\n", *rows, "too,many,fields\n"]))
    job = ["wordpiece", "encode", tmp_path / "in.csv", "-o", "s3://bucket/failed", "--keep", "blob"]
    assert "row 1301" in run(s3_environment(port), *job, code=1)
    assert not list((data / ".minio.sys/multipart").rglob("part.*"))


def test_sql_reads_and_writes_the_store(s3, port):
    copy = "COPY (SELECT 'A red fox' AS text) TO 's3://bucket/sql/in.parquet'; SELECT wordpiece_count(text) AS n FROM 's3://bucket/sql/in.parquet'"
    assert run(s3_environment(port), "wordpiece-sql", "--format", "csv", "-c", copy).endswith("n\n3\n")


def test_azure(tmp_path):
    port, key = free_port(), base64.b64encode(b"dummy" * 8).decode()
    server = [
        "azurite-blob",
        "--blobHost",
        "127.0.0.1",
        "--blobPort",
        port,
        "--location",
        tmp_path,
        "--skipApiVersionCheck",
        "--disableTelemetry",
    ]
    with running(server, {**clean_environment(), "AZURITE_ACCOUNTS": f"account:{key}"}):
        wait_until(lambda: is_listening(port))
        authority = f"127.0.0.1:{port}"
        azure = pyarrow.fs.AzureFileSystem(
            "account",
            account_key=key,
            blob_storage_authority=authority,
            dfs_storage_authority=authority,
            blob_storage_scheme="http",
            dfs_storage_scheme="http",
        )
        azure.create_dir("box")
        table = pa.table({"text": TEXTS, "blob": [random.Random(row).randbytes(25_000) for row in range(len(TEXTS))]})
        pq.write_table(table, "box/in/a.parquet", filesystem=azure)
        env = {
            **clean_environment(),
            "AZURE_STORAGE_ACCOUNT_NAME": "account",
            "AZURE_STORAGE_ACCOUNT_KEY": key,
            "AZURE_STORAGE_ENDPOINT": f"http://{authority}/account",
        }
        job = ["wordpiece", "encode", "az://box/in", "-o", "az://box/out", "--keep", "blob", "--json"]
        assert [json.loads(run(env, *job))["reused_shards"] for _ in range(2)] == [0, 1]
        run(env, "wordpiece", "verify", "az://box/out")
        assert pq.read_table("box/out/part-000000-0000.parquet", filesystem=azure)["blob"].equals(table["blob"])

        # A glob's prefix may be a whole name, and replacing the run deletes its shards one by one.
        glob = ["wordpiece", "encode", "az://box/i*/a.parquet*", "-o", "az://box/out", "--overwrite", "--json"]
        assert json.loads(run(env, *glob, "--shard-size", "4kB"))["shards"] > 1
        assert json.loads(run(env, *glob))["shards"] == 1
        run(env, "wordpiece", "verify", "az://box/out")

        # The containers of one account differ only in the user part of their URLs.
        azure.create_dir("clean")
        url = "'abfss://{}@account.dfs.core.windows.net/in/a.parquet'".format
        run(env, "wordpiece-sql", "-c", f"COPY (SELECT upper(text) AS text FROM {url('box')}) TO {url('clean')}")
        texts = [
            pq.read_table(f"{name}/in/a.parquet", filesystem=azure)["text"].to_pylist() for name in ("box", "clean")
        ]
        assert texts == [TEXTS, [text.upper() for text in TEXTS]]


def test_http_input_keeps_its_query_to_itself(tmp_path):
    (tmp_path / "in.txt").write_text("a\nb\n")
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        base, env = f"http://127.0.0.1:{server.server_port}", clean_environment()
        assert (
            json.loads(
                run(env, "wordpiece", "encode", f"{base}/in.txt?token=hunter2", "-o", tmp_path / "out", "--json")
            )["rows"]
            == 2
        )
        message = run(env, "wordpiece", "encode", f"{base}/absent.txt?token=hunter2", "-o", tmp_path / "other", code=1)
        server.shutdown()
    assert (
        "absent.txt" in message and "hunter2" not in message + (tmp_path / "out/.wordpiece/manifest.json").read_text()
    )


@pytest.mark.parametrize("form", ["megatron", "mds", "npy"])
def test_an_export_on_a_store_equals_one_on_disk(s3, port, tmp_path, form):
    # Its ids take more than one part of an upload.
    (tmp_path / "in.txt").write_text(("." * 500 + "\n") * 14_000)
    env, stored = s3_environment(port), f"s3://bucket/export-{form}"
    run(env, "wordpiece", "encode", tmp_path / "in.txt", "-o", f"{stored}/run")
    for output in (f"{stored}/out", tmp_path / "out"):
        run(env, "wordpiece", "export", f"{stored}/run", "--format", form, "-o", output)
    assert contents(s3, f"bucket/export-{form}/out") == contents(pyarrow.fs.LocalFileSystem(), str(tmp_path / "out"))
    again = run(env, "wordpiece", "export", f"{stored}/run", "--format", form, "-o", f"{stored}/out", code=1)
    assert "new or empty folder" in again
