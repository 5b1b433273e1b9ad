"""What a Loader needs to live under PyTorch's DataLoader, torchrun and Accelerate, none of which it imports."""

import multiprocessing.context
import os
import sys
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple


class Worker(NamedTuple):
    number: int
    among: int


def current_worker() -> Worker | None:
    """None outside a DataLoader's worker process."""
    data = sys.modules.get("torch.utils.data")
    info = data.get_worker_info() if data else None
    return Worker(info.id, info.num_workers) if info else None


def team_of(worker: Worker) -> int:
    """A number above 0 that only the workers which were started together share.

    A process numbers its children in turn, and a DataLoader starts its workers in a row.
    """
    numbers: tuple[int, ...] = multiprocessing.current_process()._identity
    return numbers[-1] - worker.number


def current_fetcher() -> object:
    """What takes a worker's batches. A DataLoader makes a new one for each of its passes."""
    return next(_callers_in("torch.utils.data._utils.fetch"), None)


def register_as_iterable(kind: type) -> None:
    if base := getattr(sys.modules.get("torch.utils.data"), "IterableDataset", None):
        base.register(kind)


def is_starting_process() -> bool:
    """Whether what is being pickled goes to a new process, which alone can inherit shared memory."""
    return multiprocessing.context.get_spawning_popen() is not None


def _frames_in(module: str) -> Iterator[FrameType]:
    """The calls in a module that have led to this one.

    PyTorch and Accelerate tell a data set nothing, and a user's own class may stand between, so only the call
    stack shows them.
    """
    if module in sys.modules:
        for frame, _ in traceback.walk_stack(sys._getframe()):
            if frame.f_globals.get("__name__") == module:
                yield frame


def _callers_in(module: str) -> Iterator[Any]:
    return (frame.f_locals.get("self") for frame in _frames_in(module))


def is_accelerate_starting_pass() -> bool:
    return any(frame.f_code.co_name == "__iter__" for frame in _frames_in("accelerate.data_loader"))


def is_called_by_accelerate() -> bool:
    return any(True for _ in _callers_in("accelerate.data_loader"))


def _is_divided_by_accelerate() -> bool:
    for caller in _callers_in("accelerate.data_loader"):
        kind = type(caller).__name__
        if kind == "IterableDatasetShard" or (kind == "DataLoaderDispatcher" and caller.state.num_processes > 1):
            return True
    return False


def is_collated_by_stock_trainer(data: object) -> bool:
    """Whether transformers' own Trainer, with a collator of its own, would take each batch for a row."""
    if not any(_callers_in("transformers.trainer")):
        return False
    for fetcher in _callers_in("torch.utils.data._utils.fetch"):
        is_shard = type(fetcher.dataset).__name__ == "IterableDatasetShard"
        dataset = fetcher.dataset.dataset if is_shard else fetcher.dataset
        # The Trainer wraps its collator in one that removes columns.
        collator = getattr(fetcher.collate_fn, "data_collator", fetcher.collate_fn)
        is_of_transformers = getattr(collator, "__module__", "") == "transformers.data.data_collator"
        return dataset is data and fetcher.auto_collation and is_of_transformers
    return False


def _is_out_of_order() -> bool:
    """Whether the DataLoader that is starting this worker gives batches as they come."""
    modules = "torch.utils.data.dataloader", "torchdata.stateful_dataloader.stateful_dataloader"
    return any(getattr(caller, "_in_order", True) is False for module in modules for caller in _callers_in(module))


def _ranks() -> int:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return int(distributed.get_world_size())
    stated = os.environ.get("WORLD_SIZE", "")
    return int(stated) if stated.isdecimal() else 1


class Surroundings(NamedTuple):
    """What runs a Loader."""

    ranks: int = 1
    is_divided_by_accelerate: bool = False
    is_out_of_order: bool = False

    def with_present(self) -> "Surroundings":
        """These and the ones of this call. A spawned worker does not see who has started it, and must be told."""
        return Surroundings(
            max(self.ranks, _ranks()),
            self.is_divided_by_accelerate or _is_divided_by_accelerate(),
            self.is_out_of_order or _is_out_of_order(),
        )
