"""Stand-ins for classes of transformers. Unlike the rest of the package, this needs transformers."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._trainer import Trainer

__all__ = ["Trainer"]


def __getattr__(name: str) -> Any:
    # The Trainer needs torch and Accelerate, which take seconds to import.
    if name == "Trainer":
        from ._trainer import Trainer

        return Trainer
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
