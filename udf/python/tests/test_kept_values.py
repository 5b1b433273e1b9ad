"""Kept columns keep their exact values, from the input through a shard to a batch."""

import subprocess
from datetime import datetime, timezone
from uuid import UUID

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import wordpiece_arrow
from pyspark.sql import SparkSession

LARGE = 2**61 + 1
TIMES = [datetime(9999, 12, 31, 23, 59, 59, 999999), datetime(1600, 1, 1), None]


def kept(folder, column, **write_options):
    pq.write_table(pa.table({"text": ["a"] * len(column), "kept": column}), folder / "in.parquet", **write_options)
    wordpiece_arrow.encode_files(folder / "in.parquet", folder / "out", keep="kept")
    return folder / "out"


@pytest.mark.parametrize(("value", "dtype"), [(LARGE, np.int64), (True, np.bool_)])
def test_a_null_changes_neither_the_dtype_nor_a_value(tmp_path, value, dtype):
    batches = [batch["kept"] for batch in wordpiece_arrow.Loader(kept(tmp_path, [value, value, value, None]), 2)]
    assert [batch.dtype for batch in batches] == [dtype, dtype]
    assert [batch.tolist() for batch in batches] == [[value, value], [value, None]]


def test_nulls_inside_lists_and_structs_change_no_value(tmp_path):
    (batch,) = wordpiece_arrow.Loader(kept(tmp_path, [[LARGE], [LARGE, None]]), 2)
    assert [row.tolist() for row in batch["kept"]] == [[LARGE], [LARGE, None]]
    (tmp_path / "structs").mkdir()
    rows = [{"id": LARGE}, {"id": None}]
    (batch,) = wordpiece_arrow.Loader(kept(tmp_path / "structs", rows), 2)
    assert batch["kept"].tolist() == rows


def test_sparks_timestamps_keep_their_value_and_spark_reads_them_back(tmp_path):
    out = kept(tmp_path, TIMES, use_deprecated_int96_timestamps=True, store_schema=False)
    assert pq.read_table(out)["kept"].to_pylist() == [time and time.replace(tzinfo=timezone.utc) for time in TIMES]
    builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
    builder = builder.config("spark.driver.host", "127.0.0.1").config("spark.driver.bindAddress", "127.0.0.1")
    with builder.config("spark.sql.session.timeZone", "UTC").getOrCreate() as spark:
        rows = spark.read.parquet(str(out)).selectExpr("cast(kept AS string)").collect()
    assert [row[0] for row in rows] == [time and str(time) for time in TIMES]


def test_hives_timestamps_keep_their_nanoseconds(tmp_path):
    times = pa.array([1_600_000_000_123_456_789], pa.timestamp("ns"))
    out = kept(tmp_path, times, use_deprecated_int96_timestamps=True, store_schema=False)
    assert pq.read_table(out)["kept"][0].value == times[0].value


def test_lists_of_one_length_are_a_matrix_and_others_never_are(tmp_path):
    (batch,) = wordpiece_arrow.Loader(kept(tmp_path, [[True, False], [False, False]]), 2)
    assert (batch["kept"].dtype, batch["kept"].tolist()) == (np.bool_, [[True, False], [False, False]])
    (tmp_path / "ragged").mkdir()
    batches = wordpiece_arrow.Loader(kept(tmp_path / "ragged", [[1], [2], [3, 4]]), 2)
    assert [batch["kept"].dtype for batch in batches] == [object, object]


@pytest.mark.parametrize("writer", ["duckdb", "pyarrow", "arrow"])
def test_a_uuid_stays_one_even_in_a_struct_or_a_list(tmp_path, writer):
    value = UUID(int=LARGE)
    rows = duckdb.sql(f"SELECT 'a' AS text, '{value}'::UUID AS id, {{'id': id}} AS meta, [id] AS ids")
    source = tmp_path / "in.parquet"
    rows.write_parquet(str(source))
    table = pq.read_table(source)
    if writer == "pyarrow":
        pq.write_table(table, source)
    if writer == "arrow":
        source = tmp_path / "in.arrow"
        with pa.ipc.new_file(source, table.schema) as file:
            file.write_table(table)
    wordpiece_arrow.encode_files(source, tmp_path / "out", keep=["id", "meta", "meta.id", "ids"])
    read = duckdb.sql(f"""SELECT id, meta, "meta.id", ids FROM '{tmp_path}/out/*.parquet'""")
    assert read.fetchall() == [(value, {"id": value}, value, [value])]
    copy = f"COPY (SELECT text, id AS key, meta, ids FROM '{source}' ORDER BY id) TO '{tmp_path}/copy' STORED AS SHARDS"
    subprocess.run(["wordpiece-sql", "-c", copy], check=True)
    read = duckdb.sql(f"SELECT key, meta, ids FROM '{tmp_path}/copy/*.parquet'")
    assert read.fetchall() == [(value, {"id": value}, [value])]
    (batch,) = wordpiece_arrow.Loader(tmp_path / "out", 1)
    assert [batch[name][0] for name in ("id", "meta")] == [value, {"id": value}]
    assert batch["ids"][0].tolist() == [value]


def test_uuids_within_a_column_stay_when_an_append_is_widened(tmp_path):
    value = f"'{UUID(int=LARGE)}'::UUID"
    for name, n in [("a", "1::BIGINT"), ("b", "2::INTEGER")]:
        rows = duckdb.sql(f"SELECT 'a' AS text, {{'id': {value}, 'n': {n}}} AS meta, MAP {{'k': {value}}} AS ids")
        rows.write_parquet(str(tmp_path / f"{name}.parquet"))
        wordpiece_arrow.encode_files(tmp_path / f"{name}.parquet", tmp_path / "out", keep=["meta", "ids"], append=True)
    read = duckdb.sql(f"SELECT meta.id, meta.n, ids['k'] FROM '{tmp_path}/out/*.parquet'")
    assert read.fetchall() == [(UUID(int=LARGE), n, UUID(int=LARGE)) for n in (1, 2)]


@pytest.mark.parametrize("form", [pl.DataFrame, pl.LazyFrame])
def test_a_polars_frame_is_read_without_its_128_bit_integers(tmp_path, form):
    frame = form({"big": pl.Series([[1]], dtype=pl.List(pl.Int128)), "text": ["a"], "meta": [{"Int128": 1}]})
    with pytest.warns(UserWarning, match="'big' is left out") as warned:
        assert wordpiece_arrow.encode_files(frame, tmp_path, keep="meta")["rows"] == 1
    assert [warning.filename for warning in warned if "left out" in str(warning.message)] == [__file__]


@pytest.mark.parametrize("write", ["write_parquet", "write_ipc", "write_ipc_stream"])
def test_polars_128_bit_integers_stop_only_a_job_that_reads_them(tmp_path, write):
    wide = pl.lit(2**100, pl.Int128)
    frame = pl.select(
        big=wide,
        unsigned=wide.cast(pl.UInt128),
        items=pl.concat_list(wide, wide),
        pair=pl.concat_arr(wide, wide),
        meta=pl.struct(big=wide, n=7),
        named=pl.Series([{"k": 1}], dtype=pl.Map(pl.String, pl.Int128)),
        text=pl.lit("a"),
        took=pl.duration(milliseconds=3),
    )
    source = tmp_path / ("in.parquet" if write == "write_parquet" else "in.arrow")
    getattr(frame, write)(source)
    wordpiece_arrow.encode_files(source, tmp_path / "out", keep=["meta.n", "took"], padding="none")
    run = pl.read_parquet(tmp_path / "out/*.parquet")
    assert run.select("meta.n", "took", "input_ids").rows() == [(7, frame["took"][0], [101, 1037, 102])]
    for name in ["big", "unsigned", "items", "pair", "named", "meta", "meta.big"]:
        with pytest.raises(ValueError, match=f'"{name}" holds integers of 128 bits'):
            wordpiece_arrow.encode_files(source, tmp_path / name, keep=name)
