"""transformers' own tokenizers, whose calls run on our kernels."""

import copy
import dataclasses
import functools
import os
import threading
import warnings
from typing import Any

import tokenizers
import transformers
from transformers import BatchEncoding, TokenizersBackend

from .. import _native
from .._options import PathOrUrl
from . import _python_classes
from ._call import ALL_EXTRAS, Call, Texts
from ._encodings import Encodings, Origin
from ._twins import Twin, forget_twins, note_shared_backend, twin_of

RUN_FOLDER = ".wordpiece"
CALL_ARGUMENTS = frozenset(field.name for field in dataclasses.fields(Call))


class AutoTokenizer(transformers.AutoTokenizer):
    """In place of `transformers.AutoTokenizer`. Its tokenizers give the same results, much sooner."""

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: PathOrUrl, *arguments: Any, **keywords: Any) -> Any:
        """Loads the tokenizer as transformers does, or from a job's output, and makes its calls run on our kernels.

        One that we do not run natively stays as it is, with a warning.
        """
        if _has_only_a_jobs_tokenizer(str(pretrained_model_name_or_path)):
            keywords.setdefault("subfolder", _native.tokenizer_subfolder(str(pretrained_model_name_or_path)))
        tokenizer = super().from_pretrained(pretrained_model_name_or_path, *arguments, **keywords)
        kind: Any = type(tokenizer)
        if kind.__name__ in _python_classes.NAMES:
            tokenizer.__class__ = _on_kernels(kind)
        elif getattr(kind, "_encode_plus", None) is not TokenizersBackend._encode_plus:
            _notice(f"the class {kind.__name__} encodes in a way of its own")
        elif isinstance(reason := twin_of(tokenizer), str):
            _notice(reason)
        else:
            tokenizer.__class__ = _on_kernels(kind)
        return tokenizer


def _has_only_a_jobs_tokenizer(folder: str) -> bool:
    has_its_own = os.path.exists(os.path.join(folder, "tokenizer_config.json"))
    runs = (os.path.join(folder, split) for split in ("", "train", "validation", "test"))
    return not has_its_own and any(os.path.isdir(os.path.join(run, RUN_FOLDER)) for run in runs)


def _notice(reason: str) -> None:
    warnings.warn(f"this tokenizer runs on transformers' own code, at its speed: {reason}", stacklevel=3)


def _call_of(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Call:
    """It ignores unknown keywords, as transformers does. Looking for them first would slow each short call."""
    try:
        return Call(*arguments, **keywords)
    except TypeError:
        return Call(*arguments, **{name: keywords[name] for name in keywords.keys() & CALL_ARGUMENTS})


# transformers sets a call's lengths on the backend and then encodes, and threads and shallow copies share a backend.
_backend_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_backend_lock.acquire, after_in_parent=_backend_lock.release, after_in_child=_backend_lock.release
    )


def _by_transformers(tokenizer: Any, *arguments: Any, **keywords: Any) -> Any:
    with _backend_lock:
        return TokenizersBackend._encode_plus(tokenizer, *arguments, **keywords)


class Picklable:
    """pickle cannot find a class that was made while the program ran."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _new_on_kernels, (type(self).__bases__[-1],), getattr(self, "__getstate__", self.__dict__.copy)()


class OnKernels(Picklable, TokenizersBackend):
    """Comes before a tokenizer's own class."""

    def _encode_plus(self, *arguments: Any, **keywords: Any) -> Any:
        twin = twin_of(self)
        if isinstance(twin, str):
            _notice(twin)
        if isinstance(twin, str) or keywords.get("sanitize_control_tokens"):
            return _by_transformers(self, *arguments, **keywords)
        call = _call_of(arguments, keywords)
        try:
            texts = call.texts()
            options = call.options(self)
            # In a pair's later windows transformers gives the second text the segment 1, whatever the template says.
            has_odd_segments = call.return_overflowing_tokens and texts.second is not None and not twin.has_two_segments
            if has_odd_segments and "token_type_ids" in call.columns(self):
                raise ValueError("only transformers gives these segments")
            rows = call.run(twin.encoder, texts, options, ",".join(call.extras()))
        except (TypeError, ValueError):
            # transformers then gives its own error, or its own result for what we would refuse.
            return _by_transformers(self, *arguments, **keywords)

        def by_transformers() -> Any:
            again: dict[str, Any] = {"text": texts.first, "text_pair": texts.second, "return_tensors": None}
            return _by_transformers(self._as_it_was(twin, options), **vars(call) | again).encodings

        origin = Origin(
            twin, lambda: call.run(twin.encoder, texts, options, ALL_EXTRAS), by_transformers, has_odd_segments
        )
        return self._batch_encoding(call, texts, rows, origin)

    def _as_it_was(self, twin: Twin, options: dict[str, str]) -> Any:
        """A copy without the changes that have been made since a call."""
        earlier = copy.copy(self)
        earlier._special_tokens_map = self._special_tokens_map | {"pad_token": twin.pad_token}
        earlier.padding_side = options.get("padding_side", "right")
        earlier.truncation_side = options.get("truncation_side", "right")
        if twin_of(self) is not twin:
            earlier._tokenizer = tokenizers.Tokenizer.from_str(twin.definition)
        return earlier

    def _batch_encoding(self, call: Call, texts: Texts, rows: _native.Rows, origin: Origin) -> Any:
        n_sequences = 1 if texts.second is None else 2
        # Its constructor would copy the items one by one.
        batch = BatchEncoding(n_sequences=n_sequences)
        lengths = rows.lengths()
        batch.data = call.data(self, texts, rows, lengths)
        batch.convert_to_tensors(call.return_tensors)
        batch._encodings = Encodings(origin, len(lengths), n_sequences)  # type: ignore[assignment]
        return batch

    @property
    def backend_tokenizer(self) -> Any:
        note_shared_backend(self)
        return super().backend_tokenizer

    def _add_tokens(self, *arguments: Any, **keywords: Any) -> int:
        forget_twins(self)
        return super()._add_tokens(*arguments, **keywords)


class PythonClassOnKernels(Picklable):
    """Comes before the class of ESM or SigLIP."""

    def _encode_plus(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            return _python_classes.encode_plain_call(self, _call_of(arguments, keywords))
        except (TypeError, ValueError):
            return super()._encode_plus(*arguments, **keywords)  # type: ignore[misc]


@functools.cache
def _on_kernels(kind: type) -> type:
    """It keeps its class's name, which `save_pretrained` writes down."""
    members: dict[str, Any] = {"__module__": __name__, "__qualname__": f"{kind.__name__}OnKernels"}
    if not hasattr(kind, "_switch_to_input_mode"):
        # transformers looks for this at each call, and takes longer not to find it than to call it.
        members["_switch_to_input_mode"] = lambda self: None
    base = PythonClassOnKernels if kind.__name__ in _python_classes.NAMES else OnKernels
    return type(kind.__name__, (base, kind), members)


def _new_on_kernels(kind: type) -> Any:
    return object.__new__(_on_kernels(kind))


def __getattr__(name: str) -> type:
    """Lets pickle find such a class by its name, as `datasets` does to hash a function."""
    if name.endswith("OnKernels"):
        return _on_kernels(getattr(transformers, name.removesuffix("OnKernels")))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
