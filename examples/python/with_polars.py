"""A column of ids in a Polars query."""

import polars as pl
import wordpiece_arrow.polars  # noqa: F401 (it adds the namespace)

rows = pl.LazyFrame({"text": ["A red fox", "Sunflowers"]})
ids = pl.col("text").wordpiece.ids(context_size=128)  # type: ignore[attr-defined]
print(rows.with_columns(input_ids=ids).collect(engine="streaming")["input_ids"].to_list())
