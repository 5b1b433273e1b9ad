"""Our twin of a transformers tokenizer's backend, made again whenever that backend has been changed."""

import json
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from tokenizers import normalizers
from transformers import TokenizersBackend

from .. import _native

# A translation model switches between the templates of two languages.
MOST_TWINS = 4
MODEL_SETTINGS = (
    "byte_fallback",
    "continuing_subword_prefix",
    "end_of_word_suffix",
    "fuse_unk",
    "ignore_merges",
    "max_input_chars_per_word",
    "unk_token",
)


class Twin:
    def __init__(self, backend: Any, pad_token: str | None) -> None:
        added = backend.get_added_tokens_decoder()
        config: dict[str, Any] = {"pad_token": pad_token}
        if all(token.content != pad_token for token in added.values()):
            config["wordpiece_arrow_plain_tokens"] = [pad_token]
        self.definition: str = backend.to_str()
        self.pad_token = pad_token
        self.tokenizer = _native.Tokenizer.from_json(self.definition, json.dumps(config if pad_token else {}))
        description = json.loads(self.tokenizer.describe())
        if not description["engine"].startswith("native"):
            raise ValueError(f"it would run on {description['engine']}")
        self.encoder = _native.ListEncoder(self.tokenizer)
        self.has_two_segments = 1 in self.encoder.encode(["a"], ["a"], False, {}, False).lists("token_type_ids")[0]
        # transformers spells these tokens as the text does, and not as the vocabulary does.
        self.respelled = {id for id, token in added.items() if token.lstrip or token.rstrip or token.normalized}
        if description["engine"].endswith("Unigram"):
            self.respelled.add(description["unknown_id"])


def _state_of(part: Any) -> object:
    if isinstance(part, normalizers.Precompiled):
        # It cannot be changed, and reading its table would take ten times as long as a call.
        return "precompiled"
    if isinstance(part, normalizers.Sequence):
        return tuple(_state_of(part[index]) for index in range(len(part)))
    return None if part is None else part.__getstate__()


def _signature(backend: Any, pad_token: str | None) -> tuple[object, ...]:
    """Callers, sentence-transformers among them, change a backend in place, so every call reads this."""
    return (
        id(backend),
        pad_token,
        backend.get_vocab_size(),
        getattr(backend.model, "dropout", None),
        _state_of(backend.normalizer),
        _state_of(backend.pre_tokenizer),
        _state_of(backend.post_processor),
    )


def _rest_of_signature(backend: Any) -> tuple[object, ...]:
    """What only a holder of the backend can change unseen. It would slow a short call, were it always read."""
    model = backend.model
    return len(backend.get_added_tokens_decoder()), *(getattr(model, name, None) for name in MODEL_SETTINGS)


def _check_added_tokens(tokenizer: Any, twin: Twin) -> None:
    """When a normalizer is changed in place, `tokenizers` goes on looking for added tokens as the old one had them."""
    texts = [token.content for token in tokenizer.added_tokens_decoder.values() if token.normalized]
    if texts:
        theirs = TokenizersBackend._encode_plus(tokenizer, texts, split_special_tokens=False)["input_ids"]
        if theirs != twin.encoder.encode(texts, None, False, {"truncation": "none"}, False).lists("input_ids"):
            raise ValueError("its normalizer was changed in place after tokens were added")


# Outside the tokenizers, so that nothing which pickles or hashes one meets a twin. A text is why there is none.
_twins: WeakKeyDictionary[Any, dict[tuple[object, ...], Twin | str]] = WeakKeyDictionary()
_with_shared_backend: WeakSet[Any] = WeakSet()


def twin_of(tokenizer: Any) -> Twin | str:
    """The twin, or the reason why our kernels cannot stand in."""
    backend = tokenizer._tokenizer
    pad_token = tokenizer._special_tokens_map.get("pad_token")
    pad_token = None if pad_token is None else str(pad_token)
    try:
        signature = _signature(backend, pad_token)
        if tokenizer in _with_shared_backend:
            signature += _rest_of_signature(backend)
    # This is the only type that `tokenizers` raises.
    except Exception:
        return "a part of it is written in Python"
    known = _twins.setdefault(tokenizer, {})
    twin = known.get(signature)
    if twin is None:
        try:
            twin = Twin(backend, pad_token)
            if known:
                _check_added_tokens(tokenizer, twin)
        except ValueError as error:
            twin = str(error)
        if len(known) >= MOST_TWINS:
            known.clear()
        known[signature] = twin
    return twin


def forget_twins(tokenizer: Any) -> None:
    """A shallow copy has the same backend, so its twins go too."""
    for other in list(_twins):
        if other._tokenizer is tokenizer._tokenizer:
            _twins.pop(other, None)


def note_shared_backend(tokenizer: Any) -> None:
    _with_shared_backend.add(tokenizer)
