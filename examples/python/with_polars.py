"""A column of ids in a Polars query."""

import polars as pl
import wordpiece_arrow

tokenizer = wordpiece_arrow.Tokenizer()
ids = pl.col("text").map_batches(lambda texts: pl.Series(tokenizer.ids(texts)), return_dtype=pl.List(pl.Int32))
frame = pl.LazyFrame({"text": ["A red fox", "Sunflowers"]}).with_columns(input_ids=ids).collect()
print(frame["input_ids"].to_list())
