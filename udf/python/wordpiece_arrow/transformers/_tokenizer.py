"""transformers' own tokenizers, whose calls run on our kernels."""

import copy
import dataclasses
import functools
import os
import warnings
from typing import Any

import tokenizers
import transformers
from transformers import BatchEncoding, TokenizersBackend

from .. import _native
from .._options import PathOrUrl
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
        if getattr(kind, "_encode_plus", None) is not TokenizersBackend._encode_plus:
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


class OnKernels(TokenizersBackend):
    """Comes before a tokenizer's own class."""

    def _encode_plus(self, *arguments: Any, **keywords: Any) -> Any:
        twin = twin_of(self)
        if isinstance(twin, str):
            _notice(twin)
        if isinstance(twin, str) or keywords.get("sanitize_control_tokens"):
            return super()._encode_plus(*arguments, **keywords)
        call = _call_of(arguments, keywords)
        try:
            texts = call.texts()
            options = call.options(self)
            # In a pair's later windows transformers gives the second text the segment 1, whatever the template says.
            has_odd_segments = call.return_overflowing_tokens and texts.second is not None and not twin.has_two_segments
            if has_odd_segments and "token_type_ids" in call.columns(self):
                raise ValueError("only transformers gives these segments")
            rows = call.run(twin, texts, options, ",".join(call.extras()))
        except (TypeError, ValueError):
            # transformers then gives its own error, or its own result for what we would refuse.
            return super()._encode_plus(*arguments, **keywords)

        def by_transformers() -> Any:
            again: dict[str, Any] = {"text": texts.first, "text_pair": texts.second, "return_tensors": None}
            return TokenizersBackend._encode_plus(self._as_it_was(twin, options), **vars(call) | again).encodings

        origin = Origin(twin, lambda: call.run(twin, texts, options, ALL_EXTRAS), by_transformers, has_odd_segments)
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
        lengths = rows.lengths()
        longest = max(lengths)
        self._eventual_warn_about_too_long_sequence(range(longest), call.max_length, call.verbose)  # type: ignore[arg-type]
        data: dict[str, Any]
        if call.return_tensors in ("np", "pt") and min(lengths) == longest > 0:
            data = {name: _tensor(rows.matrix(name, longest), call.return_tensors) for name in call.columns(self)}
        elif texts.is_batch or call.return_tensors is not None or call.return_overflowing_tokens:
            data = {name: rows.lists(name) for name in call.columns(self)}
        else:
            data = {name: rows.lists(name)[0] for name in call.columns(self)}
        if call.return_length:
            data["length"] = lengths
        if call.return_overflowing_tokens:
            data["overflow_to_sample_mapping"] = rows.sources or list(range(len(lengths)))
        n_sequences = 1 if texts.second is None else 2
        # Its constructor would copy the items one by one.
        batch = BatchEncoding(n_sequences=n_sequences)
        batch.data = data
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

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _new_on_kernels, (type(self).__bases__[-1],), self.__dict__


def _tensor(matrix: Any, kind: Any) -> Any:
    if kind == "np":
        return matrix
    import torch

    return torch.from_numpy(matrix)


@functools.cache
def _on_kernels(kind: type) -> type:
    """It keeps its class's name, which `save_pretrained` writes down."""
    members: dict[str, Any] = {"__module__": __name__, "__qualname__": f"{kind.__name__}OnKernels"}
    if not hasattr(kind, "_switch_to_input_mode"):
        # transformers looks for this at each call, and takes longer not to find it than to call it.
        members["_switch_to_input_mode"] = lambda self: None
    return type(kind.__name__, (OnKernels, kind), members)


def _new_on_kernels(kind: type) -> Any:
    return object.__new__(_on_kernels(kind))


def __getattr__(name: str) -> type:
    """Lets pickle find such a class by its name, as `datasets` does to hash a function."""
    if name.endswith("OnKernels"):
        return _on_kernels(getattr(transformers, name.removesuffix("OnKernels")))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
