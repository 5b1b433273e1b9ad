"""Whether the ids of shards mean to a model what they meant to the tokenizer that wrote them."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._loader import Loader
from .._tokenizer import Tokenizer
from . import _models

# Tokenizers with one vocabulary can still treat case, accents, Unicode forms and scripts in different ways.
PROBES = ("The", "Paris", "HOUSE", "café", "nai\u0308ve", "ﬁne", "中国人", "が", "it's", "12,345.6")
# Each probe follows this word, since whether a text starts with a space is the job's choice.
LEAD = "a"
# Tables of embeddings are rounded up to a multiple of this at most.
SPARE_EMBEDDINGS = 128


@dataclass(frozen=True)
class Vocabulary:
    """What can be compared of our tokenizers and those of transformers."""

    owner: str
    tokens: dict[int, str]
    probes: dict[str, list[int]]

    @classmethod
    def of_ours(cls, tokenizer: Tokenizer, owner: str) -> "Vocabulary":
        def ids_of(text: str) -> Any:
            return tokenizer.ids([text], add_special_tokens=False, truncation="none")[0].as_py()

        listed = tokenizer.vocab().to_pydict()
        return cls(owner, dict(zip(listed["id"], listed["token"], strict=True)), _probed(ids_of))

    @classmethod
    def of_theirs(cls, tokenizer: Any, owner: str) -> "Vocabulary":
        tokens = {id: token for token, id in tokenizer.get_vocab().items()}
        return cls(owner, tokens, _probed(lambda text: tokenizer.convert_tokens_to_ids(tokenizer.tokenize(text))))

    @property
    def size(self) -> int:
        return max(self.tokens) + 1

    def difference(self, other: "Vocabulary") -> str | None:
        """An example, or None if they agree. Either may have added tokens."""
        shared = self.tokens.keys() & other.tokens.keys()
        if differing := [id for id in shared if self.tokens[id] != other.tokens[id]]:
            id = min(differing)
            return f"the id {id} is {self.tokens[id]!r} in the shards and {other.tokens[id]!r} there"
        for text, ids in self.probes.items():
            if ids != other.probes[text] and shared.issuperset(ids + other.probes[text]):
                ours, theirs = ([self.tokens[id] for id in own] for own in (ids, other.probes[text]))
                return f"{text!r} becomes {ours} in the shards and {theirs} there"
        return None


def _probed(ids_of: Callable[[str], list[int]]) -> dict[str, list[int]]:
    lead = len(ids_of(LEAD))
    return {text: ids_of(f"{LEAD} {text}")[lead:] for text in PROBES}


def writer_of(loader: Loader) -> Tokenizer | None:
    """None for files from other tools."""
    native = loader._open().tokenizer()
    if native is None:
        return None
    # The job has given the warnings about its tokenizer.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return Tokenizer.__new__(Tokenizer)._adopt(native)


def stated_by(processing_class: Any) -> Vocabulary | None:
    tokenizer = getattr(processing_class, "tokenizer", processing_class)
    return Vocabulary.of_theirs(tokenizer, "processing_class") if hasattr(tokenizer, "get_vocab") else None


def check_against(writer: Tokenizer, expected: Vocabulary, advice: str = "encode them with that one") -> None:
    if difference := Vocabulary.of_ours(writer, "the shards").difference(expected):
        raise ValueError(
            f"the shards were written with another tokenizer than {expected.owner}: {difference}; {advice}"
        )


def check_against_model(writer: Tokenizer, model: Any) -> None:
    """Goes by the tokenizer where the model came from, or else by the size of its embeddings."""
    embedded = _models.embedded_ids(model)
    if embedded is None:
        return
    config = _models.backbone(model).config
    name = config.name_or_path
    is_new = not _models.has_loaded_weights(model)
    own = _tokenizer_at(name)
    if own is None:
        if not is_new and not _is_made_for(writer, embedded, config):
            raise ValueError(
                f"the shards seem to be of another tokenizer than the model's: theirs has {writer.vocab_size} tokens "
                f"and the model {embedded}, and no tokenizer can be read at {name!r}; pass the model's as "
                "processing_class"
            )
        return
    was_sized_anew = embedded != own.vocab_size and (
        embedded == writer.vocab_size or not _is_made_for(own, embedded, config)
    )
    # A model that starts from scratch may borrow a config and have a vocabulary of its own.
    if is_new and was_sized_anew:
        return
    advice = f"encode them with tokenizer={name!r}, or if the model has a new one, pass that as processing_class"
    check_against(writer, Vocabulary.of_ours(own, f"that of the model {name}"), advice)


def _tokenizer_at(name: str) -> Tokenizer | None:
    if not name:
        return None
    # Nothing is encoded with it, so its warnings concern no result.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return Tokenizer(name)
        except (OSError, ValueError):
            return None


def _is_made_for(tokenizer: Tokenizer, embedded: int, config: Any) -> bool:
    spare = embedded - tokenizer.vocab_size
    pads_alike = getattr(config, "pad_token_id", None) in (None, tokenizer.pad_id)
    return spare == 0 or (0 < spare < SPARE_EMBEDDINGS and pads_alike)
