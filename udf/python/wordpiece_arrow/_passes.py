"""Where each pass over a Loader starts.

A pass that reaches its last batch moves the Loader to the next epoch, unless `set_epoch` decides. Any other pass
leaves it where it was. A DataLoader's workers iterate over copies, so this is kept in memory that they all share.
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
    """The latest pass, and where the next one starts. It needs no lock, since workers all write the same values."""

    def __init__(self, upcoming: Upcoming, fingerprint_bytes: int) -> None:
        self.owner = os.getpid()
        self._shared = multiprocessing.sharedctypes.RawValue(_Shared)
        self._loaded = multiprocessing.sharedctypes.RawArray(ctypes.c_char, STATE_BYTES + fingerprint_bytes)
        self._loaded.value = json.dumps(upcoming.loaded).encode()
        self._shared.is_epoch_set = upcoming.is_epoch_set
        self._move_to(upcoming.start)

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

    def set_epoch(self, epoch: int) -> None:
        self._shared.pass_is_current = False
        self._shared.is_epoch_set = True
        if epoch != self.next_start.epoch:
            self._move_to(Start(epoch))

    def load(self, state: State) -> None:
        self._shared.pass_is_current = False
        self._loaded.value = json.dumps(state).encode()
        self._move_to(Start(state["epoch"], resumes=True))

    def begin(self, wanted: Pass) -> Pass:
        """The first worker to get here decides. By the time the last one comes, the pass may have reached its end."""
        shared = self._shared
        if shared.pass_id == wanted.id:
            return self._latest()
        shared.pass_epoch, shared.pass_resumes = wanted.start
        shared.pass_workers = wanted.workers
        shared.pass_reads_ahead = wanted.reads_ahead
        shared.pass_is_countable = wanted.is_countable
        shared.pass_is_whole = False
        shared.pass_is_current = True
        shared.pass_id = wanted.id
        return wanted

    def reach_end(self, start: Start) -> None:
        """Notes the last batch of a pass."""
        if self.current is None or self.current.start != start:
            return
        self._shared.pass_is_whole = True
        self._move_to(Start(start.epoch if self._shared.is_epoch_set else start.epoch + 1))

    def leave(self, id: int) -> None:
        """Notes that a pass in this process has ended, so that the Loader stands before its next pass."""
        if self._shared.pass_id == id and not self._shared.is_epoch_set:
            self._shared.pass_is_current = False

    def _latest(self) -> Pass:
        shared = self._shared
        start = Start(shared.pass_epoch, shared.pass_resumes)
        return Pass(shared.pass_id, start, shared.pass_workers, shared.pass_reads_ahead, shared.pass_is_countable)

    def _move_to(self, start: Start) -> None:
        self._shared.next_epoch, self._shared.next_resumes = start
