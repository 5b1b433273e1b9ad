"""Stand-ins for classes of transformers. Unlike the rest of the package, they need transformers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._tokenizer import AutoTokenizer
    from ._trainer import Trainer

__all__ = ["AutoTokenizer", "Trainer"]

# Each is imported when it is asked for, since only the Trainer needs torch and Accelerate.
_MODULES = {"AutoTokenizer": "._tokenizer", "Trainer": "._trainer"}
_EXTRAS = {"AutoTokenizer": "transformers", "Trainer": "trainer"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(import_module(_MODULES[name], __name__), name)
    except ModuleNotFoundError as error:
        advice = f"{error}; {name} needs the package installed as wordpiece-arrow[{_EXTRAS[name]}]"
        raise ModuleNotFoundError(advice, name=error.name) from error
