"""Cuts documents into chunks that fit an embedding model, and writes each chunk with its vector.

python examples/python/embed_chunks.py examples/data/reviews.csv --output vectors
"""

import argparse

import pyarrow as pa
import pyarrow.parquet as pq
import torch
from sentence_transformers import SentenceTransformer
from wordpiece_arrow import Loader, encode_files

COLUMNS = {
    "source_file": pa.string(),
    "source_row": pa.int64(),
    "char_start": pa.int32(),
    "char_end": pa.int32(),
    "window_text": pa.string(),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", help="a file or a folder with the column `text`")
parser.add_argument("--output", required=True)
parser.add_argument("--model", default="intfloat/e5-small-v2")
parser.add_argument("--prefix", default="passage: ")
task = parser.parse_args()

model = SentenceTransformer(task.model).eval()
shards = f"{task.output}/shards"
encode_files(
    task.data,
    shards,
    task.model,
    context_size=model.max_seq_length,
    whole_sentences=True,
    prefix=task.prefix,
    source_file=True,
    source_row=True,
    char_start=True,
    char_end=True,
    window_text=True,
    padding="none",
)

schema = pa.schema({**COLUMNS, "vector": pa.list_(pa.float32())})
with pq.ParquetWriter(f"{task.output}/chunks.parquet", schema) as writer, torch.no_grad():
    for batch in Loader(shards, padding="longest"):
        inputs = {name: torch.tensor(batch[name], device=model.device) for name in ("input_ids", "attention_mask")}
        vectors = model(inputs)["sentence_embedding"].float().cpu().numpy()
        writer.write(pa.table([*(batch[name] for name in COLUMNS), list(vectors)], schema=schema))
