"""CSV files that a live Spark has written are read as it meant them."""

import pyarrow.parquet as pq
import pytest
import wordpiece_arrow
from pyspark.sql import SparkSession

# No quote in these shows which escape the file has.
WITHOUT_QUOTES = ["plain", "c:\\dir", "ends in \\", "a comma, then \\", "two, \\\\ of them", "a\nbreak \\n"]
WITH_QUOTES = [*WITHOUT_QUOTES, 'say "hi"', '"', '""', 'a \\" b', '5" \\', 'a\r\nbreak, "quoted"\n']


@pytest.fixture(scope="module")
def spark():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        builder = SparkSession.builder.master("local[1]").config("spark.driver.host", "127.0.0.1")
        with builder.config("spark.ui.enabled", "false").getOrCreate() as session:
            yield session


@pytest.mark.parametrize(
    ("texts", "options"),
    [
        (WITHOUT_QUOTES, {}),
        (WITH_QUOTES, {}),
        (WITHOUT_QUOTES, {"compression": "gzip", "quoteAll": True}),
        (WITH_QUOTES, {"sep": "\t"}),
        (WITH_QUOTES, {"escape": '"'}),
    ],
)
@pytest.mark.parametrize("partitions", [[], ["lang"]])
def test_texts_survive(spark, tmp_path, texts, options, partitions):
    rows = ", ".join(f"({row}, 'en', X'{text.encode().hex()}')" for row, text in enumerate(texts))
    frame = spark.sql(f"SELECT id, lang, string(bytes) AS text FROM VALUES {rows} AS rows(id, lang, bytes)")
    writer = frame.coalesce(1).write.partitionBy(*partitions)
    writer.options(header=True, ignoreTrailingWhiteSpace=False, **options).csv(str(tmp_path / "in"))

    wordpiece_arrow.encode_files(tmp_path / "in", tmp_path / "out", keep=["id", "text"])
    written = pq.read_table(tmp_path / "out").sort_by("id")
    assert written["text"].to_pylist() == texts
