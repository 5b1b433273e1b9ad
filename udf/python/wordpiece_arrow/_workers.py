"""What a Loader needs to live under PyTorch's DataLoader and Accelerate, neither of which it imports."""

import ctypes
import json
import multiprocessing.context
import multiprocessing.sharedctypes
import os
import sys
import traceback
from collections.abc import Iterator
from typing import Any, NamedTuple


class Worker(NamedTuple):
    number: int
    among: int


def current_worker() -> Worker | None:
    """None outside a DataLoader's worker process."""
    data = sys.modules.get("torch.utils.data")
    info = data.get_worker_info() if data else None
    return Worker(info.id, info.num_workers) if info else None


def register_as_iterable(kind: type) -> None:
    if base := getattr(sys.modules.get("torch.utils.data"), "IterableDataset", None):
        base.register(kind)


def is_starting_process() -> bool:
    """Whether what is being pickled goes to a new process, which alone can inherit shared memory."""
    return multiprocessing.context.get_spawning_popen() is not None


def _callers_in(module: str) -> Iterator[Any]:
    """The objects of a module whose methods have led to this call.

    PyTorch and Accelerate tell a data set nothing, and a user's own class may stand between, so only the call
    stack shows them.
    """
    if module in sys.modules:
        for frame, _ in traceback.walk_stack(sys._getframe()):
            if frame.f_globals.get("__name__") == module:
                yield frame.f_locals.get("self")


def is_divided_by_accelerate() -> bool:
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


def prefetch_factor() -> int:
    """The batches that the DataLoader which is starting this worker asks of it in advance, or 0."""
    factors = (getattr(caller, "_prefetch_factor", 0) for caller in _callers_in("torch.utils.data.dataloader"))
    return max(filter(None, factors), default=0)


class _Counters(ctypes.Structure):
    _fields_ = (("messages", ctypes.c_int64), ("used_passes", ctypes.c_int64 * 2))


class Mailbox:
    """Memory through which the training loop reaches persistent workers, which have their own copies of a Loader."""

    def __init__(self, size: int) -> None:
        self.owner = os.getpid()
        self._counters = multiprocessing.sharedctypes.RawValue(_Counters)
        self._text = multiprocessing.sharedctypes.RawArray(ctypes.c_char, size)
        self._messages_read = 0

    def post(self, message: object) -> None:
        self._text.value = json.dumps(message).encode()
        self._counters.messages += 1
        self._messages_read = self._counters.messages

    def read(self) -> Any:
        """The last message, or None if this copy has had it."""
        if self._messages_read == self._counters.messages:
            return None
        self._messages_read = self._counters.messages
        return json.loads(self._text.value)

    def mark_pass(self, number: int, was_used: bool) -> None:
        # Two places, since a slow worker may still ask about the pass before.
        self._counters.used_passes[number % 2] = was_used

    def was_used(self, number: int) -> bool:
        return bool(self._counters.used_passes[number % 2])
