"""Each tokenizer library, through its fastest batch API, on one thread."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

Ids = npt.NDArray[Any]
Engine = tuple[Callable[[Any], Any], Callable[[Any], Ids]]
"""The call that is timed, and what makes flat ids of its result afterwards."""

NEW_TOKENIZERS = Path(tempfile.gettempdir()) / "wordpiece-bench-tokenizers-1.0.0"


def install_new_tokenizers() -> None:
    """Two versions of one package cannot share an environment."""
    if not NEW_TOKENIZERS.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
        subprocess.run([*pip, "--target", str(NEW_TOKENIZERS), "tokenizers==1.0.0"], check=True)


def flat(rows: Iterable[Iterable[int]]) -> Ids:
    return np.fromiter(chain.from_iterable(rows), np.int64)


def prepare(name: str, texts: Any) -> Any:
    """An Arrow array, in the form that the engine is fastest on."""
    if name == "gigatoken":
        import awkward

        return awkward.drop_none(awkward.from_arrow(texts.cast("large_string"), generate_bitmasks=False))
    return texts if name.startswith("wordpiece") else texts.to_pylist()


def load(name: str, file: str) -> Engine:
    """Call it in a fresh process."""
    os.environ.update(RAYON_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")
    # Some libraries have no setting for threads.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    if name.startswith("wordpiece"):
        import wordpiece_arrow

        ours = wordpiece_arrow.Tokenizer(file)
        if name.endswith("offsets"):
            spans: dict[str, Any] = {"truncation": "none", "threads": 1, "offset_mapping": True, "word_ids": True}
            return lambda texts: ours.encode(
                texts, **spans
            ), lambda table: table["input_ids"].combine_chunks().values.to_numpy()
        return lambda texts: ours.ids(texts, truncation="none", threads=1), lambda ids: ids.values.to_numpy()
    if name == "nanotoken":
        import nanotoken

        nano = nanotoken.Tokenizer(file)
        return lambda texts: nano.encode_batch(texts, parallel=False), lambda ragged: ragged.ids
    if name == "tokie":
        import tokie

        return tokie.Tokenizer.from_json(file).encode_batch_flat, lambda result: result[0]
    if name == "splintr":
        import splintr

        return splintr.from_json(file).encode_batch_flat, lambda result: np.frombuffer(result[0], np.uint32)
    if name == "gigatoken":
        import awkward
        import gigatoken

        giga = gigatoken.Tokenizer(file)
        return lambda texts: giga.encode_batch(texts, parallel=False), lambda ids: awkward.flatten(ids).to_numpy()
    if name == "fastokens":
        import fastokens

        fast = fastokens.Tokenizer.from_file(file)
        return fast.encode_batch_flat, lambda result: np.frombuffer(result[0], np.uint32)
    if name == "tokenizers 1.0":
        sys.path.insert(0, str(NEW_TOKENIZERS))
    import tokenizers

    theirs: Any = tokenizers.Tokenizer.from_file(file)
    if name == "tokenizers 1.0":
        encode = theirs.compile().encode_batch
    else:
        encode = theirs.encode_batch if name.endswith("offsets") else theirs.encode_batch_fast
    return encode, lambda encodings: flat(encoding.ids for encoding in encodings)
