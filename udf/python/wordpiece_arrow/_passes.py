"""Where each pass over a Loader starts.

A DataLoader's workers iterate over copies of the Loader, so this is kept in memory that they all share.

| After | The next pass starts at |
|---|---|
| `load_state_dict` | The state |
| `set_epoch` | That epoch's beginning, or a state that is loaded for it |
| A pass that has made its last batch | The next epoch, or the same one if `set_epoch` has ever been called |
| Any other pass | Where that pass started |
"""

import ctypes
import json
import multiprocessing.sharedctypes
import os
from typing import Any, NamedTuple, TypeAlias

State: TypeAlias = dict[str, Any]

# Room for a state that has been redistributed a few thousand times in one epoch.
STATE_BYTES = 1 << 18


class Start(NamedTuple):
    epoch: int
    resumes: bool = False
    """Whether it is the place of the loaded state, and not the epoch's beginning."""


class Pass(NamedTuple):
    id: int
    """The same in all workers of the pass."""
    start: Start
    workers: int
    """1 in a plain loop."""
    reads_ahead: bool
    """Whether batches are made before the loop asks for them."""
    is_countable: bool
    """Whether the loop takes all batches, and in their order."""


class Upcoming(NamedTuple):
    """All that decides the next pass, as plain values."""

    start: Start = Start(0)
    is_epoch_set: bool = False
    loaded: State | None = None


class _Shared(ctypes.Structure):
    _fields_ = (
        ("next_epoch", ctypes.c_uint64),
        ("next_resumes", ctypes.c_bool),
        ("is_epoch_set", ctypes.c_bool),
        ("pass_id", ctypes.c_uint64),
        ("pass_epoch", ctypes.c_uint64),
        ("pass_resumes", ctypes.c_bool),
        ("pass_workers", ctypes.c_uint64),
        ("pass_reads_ahead", ctypes.c_bool),
        ("pass_is_countable", ctypes.c_bool),
        ("pass_is_whole", ctypes.c_bool),
        ("pass_is_current", ctypes.c_bool),
    )


class Passes:
    """The latest pass, and where the next one starts. It has no lock, which a killed worker could keep."""

    def __init__(self, upcoming: Upcoming, fingerprint_bytes: int) -> None:
        self.owner = os.getpid()
        self._shared = multiprocessing.sharedctypes.RawValue(_Shared)
        self._loaded = multiprocessing.sharedctypes.RawArray(ctypes.c_char, STATE_BYTES + fingerprint_bytes)
        self._loaded.value = json.dumps(upcoming.loaded).encode()
        self._shared.is_epoch_set = upcoming.is_epoch_set
        self.move_to(upcoming.start)

    @property
    def next_start(self) -> Start:
        return Start(self._shared.next_epoch, self._shared.next_resumes)

    @property
    def loaded(self) -> State:
        state: State = json.loads(self._loaded.value)
        return state

    @property
    def upcoming(self) -> Upcoming:
        return Upcoming(self.next_start, self._shared.is_epoch_set, self.loaded)

    @property
    def current(self) -> Pass | None:
        """The latest pass, unless the Loader has been moved since."""
        return self._latest() if self._shared.pass_is_current else None

    @property
    def is_current_whole(self) -> bool:
        return bool(self._shared.pass_is_whole)

    @property
    def is_epoch_set(self) -> bool:
        return bool(self._shared.is_epoch_set)

    def set_epoch(self, epoch: int) -> None:
        self._shared.pass_is_current = False
        self._shared.is_epoch_set = True
        if epoch != self.next_start.epoch:
            self.move_to(Start(epoch))

    def load(self, state: State) -> None:
        self._shared.pass_is_current = False
        self._loaded.value = json.dumps(state).encode()
        self.move_to(Start(state["epoch"], resumes=True))

    def begin(self, wanted: Pass) -> Pass:
        """The first worker to get here decides. By the time the last one comes, the pass may have reached its end."""
        shared = self._shared
        if shared.pass_id == wanted.id:
            return self._latest()
        self.make_current(wanted)
        return wanted

    def make_current(self, wanted: Pass) -> None:
        shared = self._shared
        shared.pass_epoch, shared.pass_resumes = wanted.start
        shared.pass_workers = wanted.workers
        shared.pass_reads_ahead = wanted.reads_ahead
        shared.pass_is_countable = wanted.is_countable
        shared.pass_is_whole = False
        shared.pass_is_current = True
        shared.pass_id = wanted.id

    def after(self, start: Start) -> Start:
        """What follows a whole pass."""
        return Start(start.epoch if self._shared.is_epoch_set else start.epoch + 1)

    def reach_end(self, start: Start) -> None:
        """Notes the last batch of a pass."""
        if self.current is None or self.current.start != start:
            return
        self._shared.pass_is_whole = True
        if self.next_start == start:
            self.move_to(self.after(start))

    def go_round(self, start: Start) -> None:
        """Notes that a worker's own code has begun a further epoch within the current pass."""
        self._shared.pass_is_countable = False
        if self.current is not None and start.epoch >= self.next_start.epoch:
            self.move_to(self.after(start))

    def _latest(self) -> Pass:
        shared = self._shared
        start = Start(shared.pass_epoch, shared.pass_resumes)
        return Pass(shared.pass_id, start, shared.pass_workers, shared.pass_reads_ahead, shared.pass_is_countable)

    def move_to(self, start: Start) -> None:
        self._shared.next_epoch, self._shared.next_resumes = start
