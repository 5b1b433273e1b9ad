"""The classes of ESM and SigLIP, which transformers runs in Python. Their plain calls run on our kernels."""

import tempfile
from typing import Any
from weakref import WeakKeyDictionary

from transformers import BatchEncoding

from .. import _native
from ._call import Call

NAMES = ("EsmTokenizer", "SiglipTokenizer")
PLAIN_COLUMNS = {"input_ids", "attention_mask"}


class SavedTwin:
    """Our tokenizer of the folder that such a class saves."""

    def __init__(self, tokenizer: Any) -> None:
        added = tokenizer.added_tokens_decoder.values()
        if any(token.single_word for token in added):
            raise ValueError("it has an added token that must be a word by itself")
        with tempfile.TemporaryDirectory() as folder:
            tokenizer.save_pretrained(folder)
            self.encoder = _native.ListEncoder(_native.Tokenizer.load(folder, {}, [], []))
        self.signature = _signature(tokenizer)
        # After one of these, SigLIP's class leaves out the marker that starts a word.
        self.odd_tokens = [token.content for token in added] if hasattr(tokenizer, "sp_model") else []

    def takes(self, texts: Any) -> bool:
        return not any(token in text for token in self.odd_tokens for text in texts)


def _signature(tokenizer: Any) -> tuple[object, ...]:
    special = map(str, tokenizer._special_tokens_map.values())
    return len(tokenizer._added_tokens_decoder), getattr(tokenizer, "do_lower_case", None), *special


_twins: WeakKeyDictionary[Any, SavedTwin] = WeakKeyDictionary()


def saved_twin_of(tokenizer: Any) -> SavedTwin:
    twin = _twins.get(tokenizer)
    if twin is None or twin.signature != _signature(tokenizer):
        twin = _twins[tokenizer] = SavedTwin(tokenizer)
    return twin


def encode_plain_call(tokenizer: Any, call: Call) -> Any:
    """Raises ValueError for a call that only the class itself can answer."""
    texts = call.texts()
    options = call.options(tokenizer)
    is_odd = call.is_split_into_words or call.return_overflowing_tokens or call.return_length
    is_single = call.text_pair is None and texts.second is None
    is_plain = is_single and PLAIN_COLUMNS.issuperset(call.columns(tokenizer)) and not is_odd
    if not is_plain or options["split_special_tokens"] == "True":
        raise ValueError("the call is not plain")
    twin = saved_twin_of(tokenizer)
    if not twin.takes(texts.first):
        raise ValueError("a text holds an added token")
    rows = call.run(twin.encoder, texts, options, "")
    batch = BatchEncoding(call.data(tokenizer, texts, rows, rows.lengths()))
    return batch.convert_to_tensors(call.return_tensors)
