"""A fast tokenizer for BERT and the encoders after it, native to Apache Arrow, whose ids equal Hugging Face's."""

from . import _versions

_versions.require("numpy", "pyarrow")

from ._jobs import compare, encode_files, inspect, train, verify
from ._loader import Loader
from ._native import VERSION as __version__
from ._sql import register
from ._tokenizer import Tokenizer

__all__ = ["Loader", "Tokenizer", "__version__", "compare", "encode_files", "inspect", "register", "train", "verify"]
