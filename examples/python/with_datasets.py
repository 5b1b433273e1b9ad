"""`datasets.map`, with Arrow tables in and out, so that no text becomes a Python string."""

import datasets
import pyarrow as pa
import wordpiece_arrow

tokenizer = wordpiece_arrow.Tokenizer()


def encode(batch: pa.Table) -> pa.Table:
    """A table that `map` gets back replaces the batch, so the ids are added to its columns."""
    encoded = tokenizer.encode(batch["text"], context_size=128)
    for name in encoded.column_names:
        batch = batch.append_column(name, encoded[name])
    return batch


rows = datasets.Dataset.from_dict({"text": ["A red fox", "Sunflowers"], "label": [1, 0]})
print(rows.with_format("arrow").map(encode, batched=True).with_format(None)[0])
