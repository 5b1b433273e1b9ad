"""The data loader."""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NoReturn

import numpy as np
import numpy.typing as npt

from . import _native
from ._arrays import as_numpy
from ._options import Option, PathOrUrl, as_list, as_text
from ._tokenizer import Tokenizer, as_tokenizer


class Loader:
    """Batches of a finished run, or of any Parquet with `input_ids`, as dicts of NumPy arrays.

    It shuffles when given a `seed`; call `set_epoch` before each epoch for a new order. The other
    options, such as `padding="longest"` and `mlm=True`, are in docs/loader.md. Token columns have the
    shape [rows, length] and the type `dtype`, int64 or int32.

    It is an iterable data set to PyTorch: `DataLoader(loader, batch_size=None, num_workers=4)`.
    """

    def __init__(
        self,
        path: PathOrUrl,
        batch_size: int = 32,
        *,
        seed: int | None = None,
        rank: int = 0,
        world_size: int = 1,
        tokenizer: Tokenizer | PathOrUrl | None = None,
        columns: Iterable[str] | None = None,
        dtype: npt.DTypeLike = np.int64,
        **options: Option,
    ) -> None:
        if np.dtype(dtype) not in (np.int32, np.int64):
            raise ValueError(f"dtype must be int32 or int64, not {np.dtype(dtype)}")
        self._as_int64 = bool(np.dtype(dtype) == np.int64)
        self._tokenizer = None if tokenizer is None else as_tokenizer(tokenizer, options)
        self._path, self._batch_size = os.fspath(path), batch_size
        self._columns = None if columns is None else as_list(columns)
        self._options = as_text({"seed": seed, "rank": rank, "world_size": world_size, **options})
        self._opened: tuple[int, _native.Loader] | None = None
        self._state: dict[str, Any] = json.loads(self._open().start_of(0))
        # The data as this process found it. Workers that open it later may find that it has been appended to.
        self._data = self._state["data"]
        self._is_resuming = self._has_served_in_worker = False

    def _open(self) -> _native.Loader:
        # A store's connections belong to the process that made them.
        if self._opened is None or self._opened[0] != os.getpid():
            tokenizer = None if self._tokenizer is None else self._tokenizer._native
            self._opened = (
                os.getpid(),
                _native.Loader(self._path, self._batch_size, tokenizer, self._columns, self._options),
            )
        if data := sys.modules.get("torch.utils.data"):
            data.IterableDataset.register(Loader)
        return self._opened[1]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_opened": None}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        self.__dict__.update(attributes)
        self._open()

    def __getitem__(self, index: int) -> NoReturn:
        raise TypeError("a Loader is iterated, not indexed; for PyTorch's DataLoader, import torch before making it")

    @property
    def num_rows(self) -> int:
        """The rows of the whole data set."""
        return self._open().rows()

    def __len__(self) -> int:
        """This rank's batches in an epoch, without workers. With workers, see `num_batches`."""
        return self.num_batches()

    def num_batches(self, num_workers: int = 0) -> int:
        """This rank's batches in an epoch under a DataLoader: each worker may end with a short one."""
        workers = max(num_workers, 1)
        state = json.dumps({**self._state, "worker": 0})
        return workers * self._open().worker(0, workers).batches_at(state)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch, which decides the order. A state loaded for this epoch stays."""
        if epoch != self._state["epoch"] or not self._is_resuming:
            self._state = {**json.loads(self._open().start_of(epoch)), "data": self._data}
            self._is_resuming = False

    def state_dict(self, batches: int | None = None, num_workers: int = 0) -> dict[str, Any]:
        """The place after the last batch, as plain values.

        A DataLoader's workers iterate over copies of this object. So there, say how many `batches` the
        loop has taken this epoch, and the DataLoader's `num_workers`.
        """
        if batches is None:
            return dict(self._state)
        return {**self._state, "batches": batches, "worker": None, "num_workers": max(num_workers, 1)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next iteration go on from a saved place. Other data or other options are refused."""
        if not all(isinstance(state.get(key), int) and state[key] >= 0 for key in ("batches", "num_workers")):
            raise ValueError("this is not a Loader's state")
        own = _share_of(state, state.get("worker") or 0, max(state["num_workers"], 1))
        self._open().worker(own["worker"], own["num_workers"]).check_state(json.dumps(own))
        self._state, self._is_resuming = dict(state), True

    def __iter__(self) -> Iterator[dict[str, npt.NDArray[Any]]]:
        data = sys.modules.get("torch.utils.data")
        info = data.get_worker_info() if data else None
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        if self._has_served_in_worker:
            # A persistent worker never hears of `set_epoch`, so it counts epochs itself.
            self._state["epoch"] += 1
        self._has_served_in_worker = info is not None
        if self._is_resuming:
            state = _share_of(self._state, worker, workers)
            worker = state["worker"] if self._state.get("worker") is None else worker
        else:
            state = {**self._state, "data": self._data, "batches": 0, "worker": worker, "num_workers": workers}
        batches = self._open().worker(worker, workers).resume(json.dumps(state), self._as_int64)
        self._state, self._is_resuming = state, False
        return _iterate(batches, state)


def _share_of(state: Mapping[str, Any], worker: int, workers: int) -> dict[str, Any]:
    """One worker's state, from that of all of them together.

    A DataLoader takes batches from its workers in turn and always starts with the first, so the first
    takes over from the worker whose turn had come.
    """
    if state.get("worker") is not None:
        return dict(state)
    rounds, turn = divmod(state["batches"], workers)
    role = (worker + turn) % workers
    return {**state, "worker": role, "batches": rounds + (role < turn)}


def _iterate(batches: _native.Batches, state: dict[str, Any]) -> Iterator[dict[str, npt.NDArray[Any]]]:
    while batch := batches.next():
        arrays, others = batch
        if others is not None:
            for name, column in zip(others.schema.names, others.columns, strict=True):
                arrays[name] = as_numpy(column)
        state["batches"] += 1
        yield arrays
