"""`datasets.map`, with Arrow tables in and out, so that no text becomes a Python string."""

import datasets
import wordpiece_arrow

tokenizer = wordpiece_arrow.Tokenizer()
rows = datasets.Dataset.from_dict({"text": ["A red fox", "Sunflowers"]}).with_format("arrow")
encoded = rows.map(lambda batch: tokenizer.encode(batch["text"], context_size=128), batched=True)
print(encoded.with_format(None)[0])
