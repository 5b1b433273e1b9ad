"""The data loader."""

from __future__ import annotations

import copy
import dataclasses
import json
import operator
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np
import numpy.typing as npt

from . import _native, _workers
from ._batches import Arrays, BatchForm, Separation
from ._options import Option, PathOrUrl, as_list, as_text
from ._tokenizer import Tokenizer, as_tokenizer
from ._workers import Mailbox, Worker
from .options import LoaderOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

State: TypeAlias = dict[str, Any]

DEFAULT_BATCH_SIZE = 32
# Room for a state that has been redistributed a few thousand times in one epoch.
MAILBOX_BYTES = 1 << 18
# A look at one batch makes each worker give a few. A pass that stops within these, or within the DataLoader's own
# number, has not used its epoch.
LEAST_PREFETCHED = 4


@dataclasses.dataclass
class _Place:
    """Where the next pass starts."""

    state: State
    is_resuming: bool = False
    redistributes: bool = False
    was_epoch_set: bool = False
    loaded: _Place | None = None
    """The loaded place that the last pass began at, for as long as that pass may be only a look at one batch."""


class Loader:
    """Batches of finished runs, or of any Parquet with `input_ids`, as dicts of NumPy arrays.

    `path` is one run, a list of runs to join, or a dict of runs and the weights by which to mix them.
    A batch has 32 rows unless `batch_size` says otherwise.

    It shuffles when given a `seed`; call `set_epoch` before each epoch for a new order. The other
    options, such as `padding="longest"` and `mlm=True`, are in docs/loader.md. Token columns have the
    shape [rows, length] and the type `dtype`, int64 or int32.

    It is an iterable data set to PyTorch: `DataLoader(loader, batch_size=None, num_workers=4)`.
    """

    def __init__(
        self,
        path: PathOrUrl | Iterable[PathOrUrl] | Mapping[Any, float],
        batch_size: int | None = None,
        *,
        seed: int | None = None,
        rank: int = 0,
        world_size: int = 1,
        tokenizer: Tokenizer | PathOrUrl | None = None,
        columns: Iterable[str] | None = None,
        dtype: npt.DTypeLike = np.int64,
        separate_documents: Separation = None,
        sliding_window: int | None = None,
        **options: Unpack[LoaderOptions],
    ) -> None:
        if np.dtype(dtype) not in (np.int32, np.int64):
            raise ValueError(f"dtype must be int32 or int64, not {np.dtype(dtype)}")
        if isinstance(path, set | frozenset):
            raise TypeError("pass the runs as a list, since every process must have them in the same order")
        self._form = BatchForm(bool(np.dtype(dtype) == np.int64), separate_documents, sliding_window)
        given: dict[str, Any] = dict(options)
        self._tokenizer = None if tokenizer is None else as_tokenizer(tokenizer, given)
        self._paths = as_list(path)
        self._weights = list(path.values()) if isinstance(path, Mapping) else None
        self._batch_size = batch_size
        self._columns = None if columns is None else as_list(columns)
        given.update(seed=seed, rank=rank, world_size=world_size, separate_documents=bool(separate_documents))
        self._options = as_text(given)
        self._start()

    def _start(self) -> None:
        self._opened: tuple[int, _native.Loader] | None = None
        self._place = _Place(json.loads(self._open().start_of(0)))
        # The data as this process found it. Workers that open it later may find that it has been appended to.
        self._data: str = self._place.state["data"]
        self._mailbox = self._new_mailbox()
        self._passes_in_worker = 0
        self._prefetch_factor = 0

    def _new_mailbox(self) -> Mailbox:
        return Mailbox(MAILBOX_BYTES + len(self._data))

    def _changed(self, batch_size: int, form: BatchForm, options: Mapping[str, Option]) -> Loader:
        """A loader of the same data, at its start. An option of None goes back to its default."""
        changed = copy.copy(self)
        changed._batch_size = batch_size
        changed._form = form
        changed._options = as_text({**self._options, **options})
        changed._start()
        return changed

    def _open(self) -> _native.Loader:
        # A store's connections belong to the process that made them.
        if self._opened is None or self._opened[0] != os.getpid():
            tokenizer = None if self._tokenizer is None else self._tokenizer._native
            batch_size = DEFAULT_BATCH_SIZE if self._batch_size is None else self._batch_size
            native = _native.Loader(self._paths, self._weights, batch_size, tokenizer, self._columns, self._options)
            self._opened = os.getpid(), native
        return self._opened[1]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # `isinstance` reads this before it decides, and torch may have been imported after the loader was made.
        _workers.register_as_iterable(Loader)
        return type(self)

    def __getstate__(self) -> dict[str, Any]:
        if not _workers.is_starting_process():
            return {**self.__dict__, "_opened": None, "_mailbox": None}
        # A spawned worker will not see who started it.
        self._refuse_misuse()
        return {**self.__dict__, "_opened": None, "_prefetch_factor": _workers.prefetch_factor()}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        self.__dict__.update(attributes, _place=copy.deepcopy(attributes["_place"]))
        self._mailbox = self._mailbox or self._new_mailbox()

    def __getitem__(self, index: int) -> NoReturn:
        raise TypeError("a Loader is iterated, not indexed")

    @property
    def num_rows(self) -> int:
        """The rows of the whole data set."""
        return self._open().rows()

    @property
    def label_names(self) -> list[str] | None:
        """The name of each class, in the order of their ids in `labels`. None if the labels have no names."""
        return self._open().label_names()

    def __len__(self) -> int:
        """This rank's batches in an epoch, without workers. With workers, see `num_batches`."""
        return self.num_batches()

    def num_batches(self, num_workers: int = 0) -> int:
        """This rank's batches in an epoch under a DataLoader: each worker may end with a short one."""
        workers = max(num_workers, 1)
        state = {**self._state_for(workers), "worker": 0}
        earlier = _earlier_batches(state)
        return earlier + workers * (self._open().worker(0, workers).batches_at(json.dumps(state)) - earlier)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch, which decides the order. A state loaded for this epoch stays."""
        self._undo_look()
        if epoch != self._place.state["epoch"] or not self._place.is_resuming:
            self._place = _Place(self._start_of(epoch))
        self._place.was_epoch_set = True
        self._tell_workers()

    def state_dict(self, batches: int | None = None, num_workers: int = 0) -> State:
        """The place after the last batch, as plain values.

        A DataLoader's workers iterate over copies of this object. So there, say how many `batches` the
        loop has taken this epoch, and the DataLoader's `num_workers`.
        """
        if batches is None:
            return copy.deepcopy(self._place.state)
        workers = max(operator.index(num_workers), 1)
        return {**self._state_for(workers), "batches": operator.index(batches), "worker": None, "num_workers": workers}

    def load_state_dict(self, state: Mapping[str, Any], *, redistribute: bool = False) -> None:
        """Makes the next iteration go on from a saved place. Other data or other options are refused.

        With `redistribute`, the ranks, the workers and the batch size may differ from those that saved the state.
        The rows that the epoch had left are then divided among the new ones.
        """
        if not all(isinstance(state.get(key), int) and state[key] >= 0 for key in ("batches", "num_workers")):
            raise ValueError("this is not a Loader's state")
        workers = max(state["num_workers"], 1)
        if redistribute and workers > 1 and state.get("worker") is not None:
            raise ValueError("this is one worker's state; to redistribute, save state_dict(batches, num_workers)")
        if redistribute:
            self._redistributed(state, workers)
        else:
            own = _share_of(state, Worker(state.get("worker") or 0, workers))
            self._open().worker(own["worker"], workers).check_state(json.dumps(own))
        self._place = _Place(copy.deepcopy(dict(state)), True, redistribute, self._place.was_epoch_set)
        self._tell_workers()

    @property
    def _has_loaded_state(self) -> bool:
        return self._place.is_resuming or self._place.loaded is not None

    def _undo_look(self) -> None:
        self._place = self._place.loaded or self._place

    def _start_of(self, epoch: int) -> State:
        return {**json.loads(self._open().start_of(epoch)), "data": self._data}

    def _redistributed(self, state: Mapping[str, Any], workers: int) -> State:
        """The place of all this rank's workers together."""
        text = self._open().worker(0, workers).redistribute(json.dumps({**state, "worker": 0}), state["batches"])
        return {**json.loads(text), "batches": state["batches"], "worker": None}

    def _state_for(self, workers: int) -> State:
        """A state is redistributed only when the number of workers is known."""
        state = self._place.state
        return self._redistributed(state, workers) if self._place.redistributes else copy.deepcopy(state)

    def _tell_workers(self) -> None:
        if _workers.current_worker() is not None:
            return
        # A process that has inherited a loader must not steer its parent's workers.
        if self._mailbox.owner != os.getpid():
            self._mailbox = self._new_mailbox()
        self._mailbox.post(dataclasses.asdict(self._place))

    def _refuse_misuse(self) -> None:
        if self._options["world_size"] != "1" and _workers.is_divided_by_accelerate():
            raise ValueError(
                "this Loader gives one rank's share, which Accelerate would divide again, and lose rows; leave its "
                "DataLoader out of accelerator.prepare, or use wordpiece_arrow.transformers.Trainer"
            )
        # A subclass may give single rows.
        if type(self).__iter__ is Loader.__iter__ and _workers.is_collated_by_stock_trainer(self):
            raise ValueError("a Loader gives whole batches, so it needs wordpiece_arrow.transformers.Trainer")

    def __iter__(self) -> Iterator[Arrays]:
        self._refuse_misuse()
        worker = _workers.current_worker()
        if worker is None:
            self._undo_look()
            batches = self._begin_pass(Worker(0, 1))
            return self._noting_use(batches, self._place)
        self._prefetch_factor = self._prefetch_factor or _workers.prefetch_factor()
        self._passes_in_worker += 1
        return self._pass_in_worker(worker, self._passes_in_worker)

    def _noting_use(self, batches: Iterator[Arrays], place: _Place) -> Iterator[Arrays]:
        """A pass is more than a look if it asks for a second batch, or if only one was left."""
        if place.loaded is not None and len(self) - place.state["batches"] > 1:
            yield from islice(batches, 1)
        place.loaded = None
        yield from batches

    def _pass_in_worker(self, worker: Worker, number: int) -> Iterator[Arrays]:
        """It starts at the first batch, by when every worker has left the pass before."""
        # One worker speaks for all, so that all agree on the next epoch.
        is_speaker = worker.number + 1 == worker.among
        follows_used_pass = number > 1 and self._mailbox.was_used(number - 1)
        if message := self._mailbox.read():
            self._place = _Place(**message)
        elif not follows_used_pass:
            self._undo_look()
        elif not self._place.was_epoch_set:
            self._place = _Place(self._start_of(self._place.state["epoch"] + 1))
        elif is_speaker:
            warnings.warn("the Loader repeats its epoch; call set_epoch before each one", stacklevel=1)
        if not is_speaker:
            yield from self._begin_pass(worker)
            return
        self._mailbox.mark_pass(number, was_used=False)
        prefetched = max(LEAST_PREFETCHED, self._prefetch_factor + 1)
        for count, batch in enumerate(self._begin_pass(worker)):
            self._mailbox.mark_pass(number, was_used=count >= prefetched)
            yield batch
        self._mailbox.mark_pass(number, was_used=True)

    def _begin_pass(self, worker: Worker) -> Iterator[Arrays]:
        role = worker.number
        if self._place.is_resuming:
            saved = self._state_for(worker.among)
            state = _share_of(saved, worker)
            if saved.get("worker") is None:
                role = state["worker"]
        else:
            state = {**self._start_of(self._place.state["epoch"]), "worker": role, "num_workers": worker.among}
        batches = self._open().worker(role, worker.among).resume(json.dumps(state), self._form.as_int64)
        loaded = self._place if self._place.is_resuming else None
        self._place = _Place(state, was_epoch_set=self._place.was_epoch_set, loaded=loaded)
        return self._counted(batches, state)

    def _counted(self, batches: _native.Batches, state: State) -> Iterator[Arrays]:
        while batch := batches.next():
            arrays = self._form.arrays(batch)
            state["batches"] += 1
            yield arrays


def _earlier_batches(state: Mapping[str, Any]) -> int:
    """Those that were given before the epoch was last redistributed."""
    return int(state["earlier"][-1]["batches"]) if state.get("earlier") else 0


def _share_of(state: Mapping[str, Any], worker: Worker) -> State:
    """One worker's state, from that of all of them together.

    A DataLoader takes batches from its workers in turn and always starts with the first, so the first
    takes over from the worker whose turn had come.
    """
    if state.get("worker") is not None:
        return dict(state)
    earlier = _earlier_batches(state)
    rounds, turn = divmod(state["batches"] - earlier, worker.among)
    role = (worker.number + turn) % worker.among
    return {**state, "worker": role, "batches": earlier + rounds + (role < turn)}
