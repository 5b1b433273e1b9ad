"""Stand-ins for classes of transformers. Unlike the rest of the package, they need transformers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._tokenizer import AutoTokenizer
    from ._trainer import Trainer

__all__ = ["AutoTokenizer", "Trainer"]

# Each is imported when it is asked for, since only the Trainer needs torch and Accelerate.
_MODULES = {"AutoTokenizer": "._tokenizer", "Trainer": "._trainer"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
