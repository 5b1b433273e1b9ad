"""PySpark's `mapInArrow`. The tokenizer is pickled to each worker."""

import os
import sys
from collections.abc import Iterable, Iterator

import pyarrow as pa
import wordpiece_arrow
from pyspark.sql import SparkSession

tokenizer = wordpiece_arrow.Tokenizer()


def encode(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        # Spark runs a task a core already.
        yield from tokenizer.encode(batch["text"], threads=1).to_batches()


os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
builder = SparkSession.builder.master("local[1]").config("spark.driver.host", "127.0.0.1")
with builder.config("spark.ui.enabled", "false").getOrCreate() as spark:
    texts = spark.createDataFrame([("A red fox",), ("Sunflowers",)], "text string")
    schema = "input_ids array<int>, attention_mask array<int>, token_type_ids array<int>"
    print(texts.mapInArrow(encode, schema).collect())
