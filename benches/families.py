"""Which library should run the other families? Speed on a sample, and the rows whose ids are wrong.

python benches/families.py FILE.parquet
"""

import argparse
import json
import random
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
import wordpiece_arrow

import engines
from common import in_fresh_process, print_table, timed, tokenizer_file

MODELS = ["openai-community/gpt2", "FacebookAI/roberta-base", "google-t5/t5-small", "FacebookAI/xlm-roberta-base"]
CANDIDATES = ["tokenizers 0.23", "tokenizers 1.0", "splintr", "tokie", "kitoken"]


def awkward_rows() -> list[str]:
    """A row for each code point, and then special tokens, blanks and marks run together at random."""
    pieces = [
        *["a", "B", "1", "'s", "<mask>", "<s>", "</s>", "<unk>", "<|endoftext|>", "[SEP]", "é", "ﬁ", "▁", "한", "東"],
        *" " * 6,
        *"\t\n\r\0\xa0\u0301\u200d",
    ]
    noise = random.Random(1)
    points = [f"a{chr(point)}B 1{chr(point)}" for point in [*range(0xD800), *range(0xE000, 0x20000)]]
    return points + ["".join(noise.choices(pieces, k=noise.randint(0, 12))) for _ in range(5000)]


def measure(name: str, file: str, sample: list[str]) -> tuple[float, list[int]]:
    """MB/s on the sample, and a digest of each of its rows and of each awkward row."""
    encode, flatten = engines.load(name, file)
    seconds, _ = timed(lambda: encode(sample))
    return sum(len(text.encode()) for text in sample) / 1e6 / seconds, [
        hash(tuple(flatten(encode([text])).tolist())) for text in sample + awkward_rows()
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--rows", type=int, default=1000)
    args = parser.parse_args()
    engines.install_new_tokenizers()
    sample = pq.read_table(args.source, columns=["text"])["text"][: args.rows].to_pylist()
    table = [["MB/s; wrong rows; wrong awkward rows", *CANDIDATES]]
    trained = tempfile.TemporaryDirectory()
    wordpiece_arrow.train(args.source, 20_000, algorithm="bpe", max_words=50_000).save(trained.name)
    files = {model: tokenizer_file(model) for model in MODELS} | {"trained here, BPE": f"{trained.name}/tokenizer.json"}
    for model, path in files.items():
        with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
            # The template is ours to apply, and not every library can.
            json.dump({**json.loads(Path(path).read_text()), "post_processor": None}, file)
            file.flush()
            cells, expected = [model], list[int]()
            for name in CANDIDATES:
                try:
                    speed, digests = in_fresh_process(measure, name, file.name, sample)
                except Exception as error:
                    cells.append(f"fails: {str(error)[:60]}")
                    continue
                expected = expected or digests
                wrong = [ours != theirs for ours, theirs in zip(digests, expected, strict=True)]
                cells.append(f"{speed:.1f}; {sum(wrong[: len(sample)])}; {sum(wrong[len(sample) :])}")
        table.append(cells)
    print_table(table)
