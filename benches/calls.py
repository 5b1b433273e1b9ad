"""What one call from Python costs besides its work, beside the `tokenizers` package.

python benches/calls.py
"""

import timeit
from collections.abc import Callable
from functools import partial

import pyarrow as pa
import tokenizers
import wordpiece_arrow

from common import UNCASED, print_table, timed, tokenizer_file

SENTENCE = "The quick brown fox jumps over the lazy dog."
IDS = [1996, 4248, 2829, 4419]
CALLS = 2000
ROUNDS = 25


def microseconds(*calls: Callable[[], object]) -> list[float]:
    """The best round of each call. They take turns, so that a busy machine slows them alike."""
    rounds = [[timeit.timeit(call, number=CALLS) for call in calls] for _ in range(ROUNDS)]
    return [1e6 * min(times) / CALLS for times in zip(*rounds, strict=True)]


def small_calls(ours: wordpiece_arrow.Tokenizer, theirs: tokenizers.Tokenizer) -> None:
    races: dict[str, list[Callable[[], object]]] = {
        "ids of one sentence": [lambda: ours.ids(SENTENCE), lambda: theirs.encode(SENTENCE).ids],
        "decode of four ids": [lambda: ours.decode(IDS), lambda: theirs.decode(IDS)],
        "token_to_id": [lambda: ours.token_to_id("fox"), lambda: theirs.token_to_id("fox")],
        "id_to_token": [lambda: ours.id_to_token(4419), lambda: theirs.id_to_token(4419)],
    }
    rows: list[list[object]] = [["call", "ours, µs", "tokenizers, µs", "ratio"]]
    for name, calls in races.items():
        our_time, their_time = microseconds(*calls)
        rows.append([name, f"{our_time:.2f}", f"{their_time:.2f}", f"{their_time / our_time:.1f}"])
    print_table(rows)


def one_row_chunks(ours: wordpiece_arrow.Tokenizer) -> None:
    rows: list[list[object]] = [["one-row chunks", "seconds", "µs a chunk"]]
    for chunks in (10_000, 100_000, 1_000_000):
        column = pa.chunked_array([pa.array([SENTENCE])] * chunks)
        seconds, _ = timed(partial(ours.ids, column))
        rows.append([f"{chunks:,}", f"{seconds:.2f}", f"{1e6 * seconds / chunks:.1f}"])
    print_table(rows)


if __name__ == "__main__":
    file = tokenizer_file(UNCASED)
    tokenizer = wordpiece_arrow.Tokenizer(file)
    small_calls(tokenizer, tokenizers.Tokenizer.from_file(file))
    one_row_chunks(tokenizer)
