"""Stand-ins for classes of transformers. Unlike the rest of the package, they need transformers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from .._versions import require

if TYPE_CHECKING:
    from ._tokenizer import AutoTokenizer
    from ._trainer import Trainer

__all__ = ["AutoTokenizer", "Trainer"]


class _StandIn(NamedTuple):
    module: str
    extra: str
    libraries: tuple[str, ...]


# Each is imported when it is asked for, since only the Trainer needs torch and Accelerate.
_STAND_INS = {
    "AutoTokenizer": _StandIn("._tokenizer", "transformers", ("transformers",)),
    "Trainer": _StandIn("._trainer", "trainer", ("transformers", "accelerate")),
}


def __getattr__(name: str) -> Any:
    if name not in _STAND_INS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    stand_in = _STAND_INS[name]
    try:
        require(*stand_in.libraries)
        return getattr(import_module(stand_in.module, __name__), name)
    except ModuleNotFoundError as error:
        advice = f"{error}; {name} needs the package installed as wordpiece-arrow[{stand_in.extra}]"
        raise ModuleNotFoundError(advice, name=error.name) from error
