"""Chunks of 128 tokens beside semantic-text-splitter's, on one thread: the speed, and where the cuts fall.

python benches/chunks.py FILE.parquet [MODEL...]
"""

import argparse
import re
import time
from pathlib import Path

import pyarrow.parquet as pq
import tokenizers
from semantic_text_splitter import TextSplitter
from wordpiece_arrow import Tokenizer

from common import UNCASED, in_fresh_process, print_table, tokenizer_file

CONTEXT_SIZE = 128
SPECIAL_TOKENS = 2
DOCUMENTS = 200
MOST_CHARACTERS = 8000
PAUSE = re.compile(r"""[.!?。！？]["')\]”’]*|(?=[^\S\n]*\n)""")

Cuts = list[list[int]]
"""For each text, where its chunks end."""


def ours(model: str, texts: list[str]) -> tuple[float, Cuts]:
    tokenizer = Tokenizer(model)
    # The first call builds the tokenizer's tables.
    tokenizer.windows(["a"], whole_sentences=True)
    started = time.process_time()
    chunks = tokenizer.windows(texts, context_size=CONTEXT_SIZE, whole_sentences=True, threads=1)
    seconds = time.process_time() - started
    ends: Cuts = [[] for _ in texts]
    for row, end in zip(chunks["source_row"].to_pylist(), chunks["char_end"].to_pylist(), strict=True):
        ends[row].append(end)
    return seconds, ends


def theirs(model: str, texts: list[str]) -> tuple[float, Cuts]:
    reference = tokenizers.Tokenizer.from_file(tokenizer_file(model)).to_str()
    splitter = TextSplitter.from_huggingface_tokenizer_str(reference, CONTEXT_SIZE - SPECIAL_TOKENS)
    started = time.process_time()
    chunks = [splitter.chunk_indices(text) for text in texts]
    return time.process_time() - started, [[start + len(chunk) for start, chunk in own] for own in chunks]


def describe(texts: list[str], ends: Cuts) -> list[str]:
    """The number of chunks, and the share of the cuts that lie at the end of a sentence or a line."""
    at_pause = []
    for text, own in zip(texts, ends, strict=True):
        pauses = {match.end() for match in PAUSE.finditer(text)}
        at_pause += [end in pauses for end in own[:-1]]
    return [str(sum(map(len, ends))), f"{sum(at_pause) / len(at_pause):.1%}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("models", nargs="*", default=[UNCASED])
    args = parser.parse_args()
    documents = pq.read_table(args.source, columns=["text"])["text"][:DOCUMENTS].to_pylist()
    texts = [text[:MOST_CHARACTERS] for text in documents]
    rows = [["model", "we are", "our chunks", "at a pause", "its chunks", "at a pause"]]
    for model in args.models:
        (our_time, our_ends), (their_time, their_ends) = (in_fresh_process(run, model, texts) for run in (ours, theirs))
        rows.append([model, f"{their_time / our_time:.0f}x", *describe(texts, our_ends), *describe(texts, their_ends)])
    print_table(rows)
