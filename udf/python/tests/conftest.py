from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import wordpiece_arrow

ROOT = Path(__file__).parents[3]
TEXTS = [f"Review {row}: " + "the café's sunflowers, 東京 " * (row % 9) for row in range(500)]


@pytest.fixture(scope="session")
def tok():
    return wordpiece_arrow.Tokenizer()


@pytest.fixture(scope="session")
def shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    pq.write_table(pa.table({"id": range(len(TEXTS)), "text": TEXTS}), folder / "in.parquet", row_group_size=70)
    wordpiece_arrow.encode_files(
        folder / "in.parquet", folder / "out", keep=["id", "text"], context_size=48, shard_size="8kB"
    )
    return folder / "out"
