"""Tokenizers on the general path beside `tokenizers`, which takes a sample of the text, with the ids checked equal.

python benches/general.py FILE.parquet MODEL...
"""

import argparse
import os
import time
from pathlib import Path

import pyarrow.parquet as pq
import tokenizers
import wordpiece_arrow

from common import print_table, tokenizer_file

BATCH_BYTES = 4e6
SAMPLE_BYTES = 1.2e6


def race(source: Path, model: str) -> list[object]:
    texts = pq.read_table(source, columns=["text"])["text"].combine_chunks()
    ours = wordpiece_arrow.Tokenizer(tokenizer_file(model))
    rows = max(1, int(len(texts) * BATCH_BYTES / texts.nbytes))
    started = time.process_time()
    for start in range(0, len(texts), rows):
        ours.ids(texts[start : start + rows], truncation="none", threads=1)
    speed = texts.nbytes / 1e6 / (time.process_time() - started)

    theirs = tokenizers.Tokenizer.from_file(tokenizer_file(model))
    theirs.no_truncation()
    theirs.no_padding()
    sample = texts[:: max(1, int(texts.nbytes / SAMPLE_BYTES))].to_pylist()
    started = time.process_time()
    encodings = theirs.encode_batch_fast(sample)
    their_speed = sum(len(text.encode()) for text in sample) / 1e6 / (time.process_time() - started)
    assert ours.ids(sample, truncation="none").to_pylist() == [encoding.ids for encoding in encodings]
    return [model, ours.engine, f"{speed:.0f}", f"{their_speed:.2f}", f"{speed / their_speed:.0f}x"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("models", nargs="+", help="hub ids, or paths of tokenizer.json files")
    args = parser.parse_args()
    os.environ["RAYON_NUM_THREADS"] = "1"
    header: list[object] = ["model", "engine", "ours, MB/s", "tokenizers, MB/s", "ratio"]
    print_table([header, *(race(args.source, model) for model in args.models)])
