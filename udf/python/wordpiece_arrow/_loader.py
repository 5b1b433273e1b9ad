"""The data loader."""

from __future__ import annotations

import copy
import json
import operator
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import numpy.typing as npt

from . import _native, _workers
from ._batches import Arrays, BatchForm, Separation
from ._options import Option, PathOrUrl, as_list, as_text
from ._passes import Pass, Passes, Start, State, Upcoming
from ._tokenizer import Tokenizer, as_tokenizer
from ._workers import Surroundings, Worker
from .options import LoaderOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

DEFAULT_BATCH_SIZE = 32


class Loader:
    """Batches of finished runs, or of any Parquet with `input_ids`, as dicts of NumPy arrays.

    `path` is one run, a list of runs to join, or a dict of runs and the weights by which to mix them.
    A batch has 32 rows unless `batch_size` says otherwise.

    It shuffles when given a `seed`. Each whole pass is a new epoch, with a new order and new masks, unless
    `set_epoch` decides. The other options, such as `padding="longest"` and `mlm=True`, are in docs/loader.md.
    Token columns have the shape [rows, length] and the type `dtype`, int64 or int32.

    It is an iterable data set to PyTorch: `DataLoader(loader, batch_size=None, num_workers=4)`.
    """

    def __init__(
        self,
        path: PathOrUrl | Iterable[PathOrUrl] | Mapping[Any, float],
        batch_size: int | None = None,
        *,
        seed: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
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
        if options.get("shuffle_bytes") and options.get("shuffle_row_groups"):
            raise ValueError("shuffle_bytes and shuffle_row_groups state the same budget; pass one")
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
        # The data as this process found it. Workers that open it later may find that it has been appended to.
        self._data: str = json.loads(self._open().start_of(0))["data"]
        self._stand_before(Upcoming())

    def _stand_before(self, upcoming: Upcoming) -> None:
        self._shared_passes = Passes(upcoming, len(self._data))
        self._surroundings = Surroundings()
        self._passes_begun = 0
        # The place after the last batch that this process has given.
        self._position: State | None = None
        # Where a worker's own code has told its next pass to start.
        self._told: State | None = None
        # In a worker: the DataLoader's pass that it last served, and where it would go on within that one.
        self._fetcher: object = None
        self._next_round = Start(0)
        self._follows_accelerate = False

    @property
    def _passes(self) -> Passes:
        # Any child process but a DataLoader's worker makes passes of its own.
        if self._shared_passes.owner != os.getpid() and _workers.current_worker() is None:
            self._stand_before(self._shared_passes.upcoming)
        return self._shared_passes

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
        passes = self._passes
        if _workers.is_starting_process():
            return {**self.__dict__, "_opened": None, "_surroundings": self._surroundings.with_present()}
        return {**self.__dict__, "_opened": None, "_shared_passes": passes.upcoming}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        self.__dict__.update(attributes)
        if isinstance(upcoming := attributes["_shared_passes"], Upcoming):
            self._stand_before(upcoming)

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
        """This rank's batches in an epoch."""
        return self.num_batches()

    def num_batches(self, num_workers: int = 0) -> int:
        """This rank's batches in an epoch. Workers change that only while a state of release 0.1.0 ends its epoch."""
        current = self._passes.current
        has_ended = self._passes.is_current_whole and self._position is None
        start = self._passes.next_start if current is None or has_ended else current.start
        return self._end_of(self._rank_state(self._state_at(start), max(num_workers, 1)))

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch of every pass until the next call. A state loaded for this epoch stays."""
        # Accelerate sets its own count before each pass. That means something only if the user has set the count.
        if not _workers.is_accelerate_starting_pass():
            self._follows_accelerate = _workers.is_called_by_accelerate()
        elif not self._follows_accelerate:
            return
        start = self._start_of(epoch)
        if _workers.current_worker() is None:
            self._position = None
            self._passes.set_epoch(epoch)
        elif epoch != self._next_state()["epoch"]:
            self._told = start

    def state_dict(self, batches: int | None = None, num_workers: int = 0) -> State:
        """The place after the last batch, as plain values.

        A DataLoader's workers read ahead of the loop. So there, say how many `batches` the loop has taken this epoch.
        """
        if batches is not None:
            return self._state_after(operator.index(batches), operator.index(num_workers))
        current = None if _workers.current_worker() else self._passes.current
        # Accelerate allows for what it has read ahead, if it asks for the state itself.
        if current is not None and current.reads_ahead and not (self._position and _workers.is_called_by_accelerate()):
            raise RuntimeError(
                "a DataLoader's workers, or Accelerate, read ahead, so the Loader cannot tell how far the loop is; "
                "call state_dict(batches=...) with the number that the loop has taken this epoch"
            )
        return copy.deepcopy(self._position or self._next_state())

    def _state_after(self, batches: int, num_workers: int) -> State:
        current = self._passes.current
        is_between_epochs = batches == 0 and self._passes.is_current_whole
        if current is None or (is_between_epochs and not self._passes.is_epoch_set):
            state = self._rank_state(self._next_state(), max(num_workers, 1))
            least, most = _earlier_batches(state), self._end_of(state)
        else:
            state = self._rank_state(self._state_at(current.start), current.workers)
            least, most = state["batches"], self._end_of(state)
            batches = most if is_between_epochs else batches
            if not current.is_countable and least < batches < most:
                raise RuntimeError(
                    "a count does not tell which batches the loop has taken, under a DataLoader with in_order=False "
                    "or one that Accelerate divides or whose workers loop; save between epochs"
                )
        if not least <= batches <= most:
            raise ValueError(f"batches counts from the start of the epoch, so from {least} to {most}, not {batches}")
        return {**state, "batches": batches, "worker": None}

    def load_state_dict(self, state: Mapping[str, Any], *, redistribute: bool = False) -> None:
        """Makes the next pass go on from a saved place. Other data or other options are refused.

        With `redistribute`, the ranks and the batch size may differ from those that saved the state. The rows that
        the epoch had left are then divided among the new ranks.
        """
        if not all(isinstance(state.get(key), int) and state[key] >= 0 for key in ("batches", "num_workers")):
            raise ValueError("this is not a Loader's state")
        state = copy.deepcopy(dict(state))
        is_in_worker = _workers.current_worker() is not None
        workers = max(state["num_workers"], 1)
        if _is_of_one_worker(state):
            if redistribute or not is_in_worker:
                raise ValueError("this state is one worker's, and serves only that worker; save state_dict(batches)")
            self._open().worker(state["worker"], workers).check_state(json.dumps(state))
        else:
            self._rank_state(state, workers)
            if not redistribute:
                beginning = {**state, "worker": 0, "batches": _earlier_batches(state)}
                self._open().worker(0, workers).check_state(json.dumps(beginning))
        self._position = None
        if is_in_worker:
            self._told = state
        else:
            self._passes.load(state)

    @property
    def _has_loaded_state(self) -> bool:
        return self._passes.next_start.resumes

    def _start_of(self, epoch: int) -> State:
        return {**json.loads(self._open().start_of(epoch)), "data": self._data}

    def _state_at(self, start: Start) -> State:
        return self._passes.loaded if start.resumes else self._start_of(start.epoch)

    def _next_state(self) -> State:
        return self._told or self._state_at(self._passes.next_start)

    def _rank_state(self, state: State, workers: int) -> State:
        """The place of all this rank's workers together, with this loader's ranks and batch size."""
        text = self._open().worker(0, workers).redistribute(json.dumps({**state, "worker": 0}), state["batches"])
        return {**json.loads(text), "batches": state["batches"]}

    def _end_of(self, state: State) -> int:
        """The count of this rank's batches at which the state's epoch ends."""
        return self._open().worker(0, state["num_workers"]).rank_batches_at(json.dumps(state))

    def _refuse_misuse(self, surroundings: Surroundings) -> None:
        world_size = self._options.get("world_size")
        if surroundings.is_divided_by_accelerate and world_size not in (None, "1"):
            raise ValueError(
                "this Loader gives one rank's share, which Accelerate would divide again, and lose rows; leave its "
                "DataLoader out of accelerator.prepare, or use wordpiece_arrow.transformers.Trainer"
            )
        # A subclass may give single rows.
        if type(self).__iter__ is Loader.__iter__ and _workers.is_collated_by_stock_trainer(self):
            raise ValueError("a Loader gives whole batches, so it needs wordpiece_arrow.transformers.Trainer")
        knows_share = world_size == "1" or (world_size is not None and "rank" in self._options)
        if surroundings.ranks > 1 and not knows_share and not surroundings.is_divided_by_accelerate:
            raise ValueError(
                f"this is one of {surroundings.ranks} processes, and each would get the same rows; pass the Loader "
                "rank and world_size to share the rows, or world_size=1 to give this process all of them"
            )

    def __iter__(self) -> Iterator[Arrays]:
        passes = self._passes
        surroundings = self._surroundings.with_present()
        self._refuse_misuse(surroundings)
        self._position = None
        if worker := _workers.current_worker():
            return self._pass_in_worker(worker, surroundings)
        self._passes_begun += 1
        reads_ahead = _workers.is_called_by_accelerate()
        is_countable = not surroundings.is_divided_by_accelerate
        begun = passes.begin(Pass(self._passes_begun, passes.next_start, 1, reads_ahead, is_countable))
        return self._plain_pass(begun, *self._resume(Worker(0, 1), self._state_at(begun.start)))

    def _plain_pass(self, begun: Pass, state: State, batches: Iterator[Arrays]) -> Iterator[Arrays]:
        end = self._end_of(state)
        for arrays in batches:
            # The loop may have looked at another batch meanwhile.
            if self._position is not state:
                self._passes.make_current(begun)
                self._position = state
            if state["batches"] == end:
                self._passes.reach_end(begun.start)
            yield arrays
        self._passes.reach_end(begun.start)
        if not self._passes.is_epoch_set:
            self._position = None

    def _begin_in_worker(self, worker: Worker, surroundings: Surroundings, told: State | None) -> Start:
        passes = self._passes
        fetcher = _workers.current_fetcher()
        if fetcher is not None and fetcher is self._fetcher:
            start = self._next_round if told is None else Start(told["epoch"])
            passes.go_round(start)
            return start
        self._fetcher = fetcher
        self._passes_begun += 1
        is_out_of_order = surroundings.is_out_of_order and worker.among > 1
        wanted = Pass(
            id=_workers.team_of(worker) << 32 | self._passes_begun,
            start=passes.next_start if told is None else Start(told["epoch"]),
            workers=worker.among,
            reads_ahead=True,
            is_countable=not is_out_of_order and not surroundings.is_divided_by_accelerate,
        )
        begun = passes.begin(wanted)
        if told is not None and begun is wanted:
            passes.move_to(begun.start)
        return begun.start

    def _pass_in_worker(self, worker: Worker, surroundings: Surroundings) -> Iterator[Arrays]:
        """It begins at its first batch, by when every worker has left the DataLoader's pass before."""
        told, self._told = self._told, None
        start = self._next_round = self._begin_in_worker(worker, surroundings, told)
        state, batches = self._resume(worker, told or self._state_at(start))
        end = self._end_of(state)
        for arrays in batches:
            if _batches_through(state) == end:
                self._passes.reach_end(start)
            yield arrays
        # A state may have had no batch left, and a Loader that was made in this worker hears from no other.
        if _batches_through(state) == end or self._passes.owner == os.getpid():
            self._passes.reach_end(start)
        self._next_round = self._passes.after(start)

    def _resume(self, worker: Worker, state: State) -> tuple[State, Iterator[Arrays]]:
        """A worker's batches, and its own state, which counts them."""
        if not _is_of_one_worker(state):
            state = _share_of(self._rank_state(state, worker.among), worker)
        native = self._open().worker(state["worker"], worker.among)
        self._position = state
        return state, self._counted(native.resume(json.dumps(state), self._form.as_int64), state)

    def _counted(self, batches: _native.Batches, state: State) -> Iterator[Arrays]:
        while batch := batches.next():
            arrays = self._form.arrays(batch)
            state["batches"] += 1
            yield arrays


def _is_of_one_worker(state: Mapping[str, Any]) -> bool:
    return state["num_workers"] > 1 and state.get("worker") is not None


def _earlier_batches(state: Mapping[str, Any]) -> int:
    """Those that were given before the epoch was last redistributed."""
    return int(state["earlier"][-1]["batches"]) if state.get("earlier") else 0


def _batches_through(state: State) -> int:
    """The count of a rank's batches, up to the one that this worker has given last."""
    earlier = _earlier_batches(state)
    rounds_before = state["batches"] - earlier - 1
    return int(earlier + rounds_before * state["num_workers"] + state["worker"] + 1)


def _share_of(state: State, worker: Worker) -> State:
    """One worker's state, from that of all of them together.

    A DataLoader takes batches from its workers in turn and always starts with the first, so the first
    takes over from the worker whose turn had come.
    """
    earlier = _earlier_batches(state)
    rounds, turn = divmod(state["batches"] - earlier, worker.among)
    role = (worker.number + turn) % worker.among
    return {**state, "worker": role, "batches": earlier + rounds + (role < turn)}
