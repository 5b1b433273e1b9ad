"""A glob lists only what it can match, and is stopped only by what it does match."""

import json
import os
import subprocess

import pytest
from mock_bucket import S3, Google, error

ROW = b"text\na red fox\n"
IMAGES = {f"images/{number}.jpg": b"x" for number in range(5000)}
ODD_KEYS = [
    "logs//odd",
    "/rooted",
    "part-\x01.log",
    "part-0.csv ",
    "part-x/../up",
    "day=1/bell\x07.log",
    "day=1//b.log",
]


@pytest.mark.parametrize("service", [S3, Google])
@pytest.mark.parametrize(
    ("glob", "files", "most_listings"),
    [
        ("part-*.csv", 2, 3),
        ("*.csv", 2, 1),
        ("{part-0,none}.csv", 1, 5),
        ("day=*/a.csv", 2, 3),
        ("day=1/**/*.csv", 1, 3),
    ],
)
def test_what_cannot_match_is_neither_listed_nor_an_obstacle(tmp_path, service, glob, files, most_listings):
    data = dict.fromkeys(["part-0.csv", "part-1.csv", "day=1/a.csv", "day=2/a.csv"], ROW)
    with service(data | IMAGES | dict.fromkeys(ODD_KEYS, b"x")) as store:
        assert store.encode(f"{store.root}/{glob}", tmp_path)["input_files"] == files
    assert len(store.listings()) <= most_listings
    assert not store.listed & IMAGES.keys()


@pytest.mark.parametrize(
    ("source", "key"),
    [("in", "in//b.csv"), ("in/*.csv", "in/b\x01.csv"), ("**/*.csv", "/b.csv"), ("i*/*", "in//b.csv")],
)
def test_an_odd_key_that_matches_is_refused_by_name(tmp_path, source, key):
    with S3({"in/a.csv": ROW, key: ROW}) as store:
        message = store.run("encode", f"s3://bucket/{source}", "-o", tmp_path, code=1).stderr
    assert key.replace("\x01", "\\u{1}") in message and "rename" in message


@pytest.mark.parametrize("glob", ["day=*/*/a.csv", "**/a.csv", "day=*"])
def test_many_small_partitions_take_few_listings(tmp_path, glob):
    days = {f"day={day}/hour=0/{name}": ROW for day in range(400) for name in ["a.csv", "_1", "_2", "_3"]}
    with S3(days) as store:
        assert store.encode(f"s3://bucket/{glob}", tmp_path)["rows"] == 400
    assert len(store.listings()) <= 6


def test_large_partitions_are_listed_only_where_they_can_match(tmp_path):
    objects = {f"day={day}/{key}": b"x" for day in range(3) for key in IMAGES}
    with S3(objects | {f"day={day}/text/part-0.csv": ROW for day in range(3)}) as store:
        assert store.encode("s3://bucket/day=*/text/part-*", tmp_path)["rows"] == 3
    assert len(store.listed & objects.keys()) <= 1000


@pytest.mark.parametrize("name", ["a*", "a?", "a[1]", "a{1,2}", "a["])
@pytest.mark.parametrize("below", ["", "/b"])
def test_a_name_that_exists_is_no_glob(tmp_path, name, below):
    with S3({f"{name}{below}": ROW, f"a1{below}": ROW * 3}) as store:
        assert store.encode(f"s3://bucket/{name}", tmp_path, "--input-format", "csv")["rows"] == 1


def encode_on_disk(folder, glob):
    command = ["wordpiece", "encode", folder / "in" / glob, "-o", folder / "out", "--json"]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def save(folder, objects):
    for key, content in objects.items():
        (folder / "in" / key).parent.mkdir(parents=True, exist_ok=True)
        (folder / "in" / key).write_bytes(content)


@pytest.mark.parametrize("glob", ["t/data/part-*", "t/d*/part-*", "*/data/part-*", "*/*/*.csv", "**/part-0.csv"])
@pytest.mark.parametrize(
    ("table", "log"),
    [("Delta", "_delta_log/0.json"), ("Hudi", ".hoodie/hoodie.properties"), ("Iceberg", "metadata/v1.metadata.json")],
)
def test_a_narrow_glob_still_sees_a_table(tmp_path, glob, table, log):
    # The images keep one flat page from showing everything.
    objects = {"t/data/part-0.csv": ROW, f"t/{log}": b"{}"}
    with S3(objects | IMAGES | {f"t/data/{key}": b"x" for key in IMAGES}) as store:
        assert table in store.run("encode", f"s3://bucket/{glob}", "-o", tmp_path / "out", code=1).stderr
    save(tmp_path, objects)
    assert table in encode_on_disk(tmp_path, glob).stderr


def test_a_narrow_glob_still_sees_two_savings_of_a_data_set(tmp_path):
    objects = dict.fromkeys(["data-00000-of-00001.arrow", "data-00000-of-00002.arrow", "dataset_info.json"], b"{}")
    with S3(objects) as store:
        assert "two savings" in store.run("encode", "s3://bucket/data-*", "-o", tmp_path / "out", code=1).stderr
    save(tmp_path, objects)
    assert "two savings" in encode_on_disk(tmp_path, "data-*").stderr


@pytest.mark.parametrize(
    "make", [os.mkfifo, lambda path: path.symlink_to("nowhere"), lambda path: path.symlink_to(path.parent)]
)
def test_on_disk_only_what_matches_must_be_readable(tmp_path, make):
    save(tmp_path, {"part-0.csv": ROW, "sub/part-1.csv": ROW})
    make(tmp_path / "in/part-odd.log")
    make(tmp_path / "in/sub/part-odd.log")
    assert json.loads(encode_on_disk(tmp_path, "part-*.csv").stdout)["rows"] == 1
    for glob in ["part-*", "s*/part-*", "**"]:
        assert "part-odd.log" in encode_on_disk(tmp_path, glob).stderr


def test_a_table_does_not_pass_because_its_log_could_not_be_listed(tmp_path):
    with S3({"t/part-0.csv": ROW, "t/_delta_log/0.json": b"{}"}) as store:
        store.intercept = lambda request: error(400, "ExpiredToken") if "_delta_log" in request.target else None
        assert "ExpiredToken" in store.run("encode", "s3://bucket/t/part-*.csv", "-o", tmp_path, code=1).stderr


@pytest.mark.parametrize("key", ["a%20b/x.parquet", "a b/x.parquet#2.parquet", "t=10%3A00/x?.parquet"])
def test_sql_takes_a_key_as_it_is_written(key):
    def sql(query):
        command = ["wordpiece-sql", "--format", "csv", "-c", query]
        return subprocess.run(command, env=store.environment(), capture_output=True, text=True, check=True).stdout

    with S3() as store:
        sql("COPY (SELECT 'other' AS text) TO 's3://bucket/a b/x.parquet'")
        sql(f"COPY (SELECT 'meant' AS text) TO 's3://bucket/{key}'")
        assert store.objects.keys() == {"a b/x.parquet", key}
        both = sql(f"SELECT * FROM 's3://bucket/a b/x.parquet'; SELECT * FROM 's3://bucket/{key}'")
    assert both.split() == ["text", "other", "text", "meant"]
