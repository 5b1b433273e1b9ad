"""Epochs and states, in a plain loop and under a DataLoader."""

import copy
import json
import multiprocessing
import time
from itertools import islice

import numpy as np
import pytest
from conftest import ROOT
from torch.utils.data import DataLoader, IterableDataset
from wordpiece_arrow import Loader, encode_files

LOOPS = {
    "plain": {},
    "new workers": {"num_workers": 3},
    "persistent workers": {"num_workers": 3, "persistent_workers": True},
}
SPAWNED = {"num_workers": 2, "persistent_workers": True, "multiprocessing_context": "spawn"}
each_loop = pytest.mark.parametrize("loop", LOOPS.values(), ids=LOOPS)


def contents(batches):
    return [(batch["id"].tolist(), batch["labels"].tolist()) for batch in batches]


def ids(batches):
    return [batch["id"].tolist() for batch in batches]


def opened(shards, batch_size=16, **options):
    return Loader(shards, batch_size, seed=1, mlm=True, columns=["id"], **options)


def wrapped(loader, **options):
    return DataLoader(loader, batch_size=None, **options)


def epoch(shards, number, batch_size=16):
    loader = opened(shards, batch_size)
    loader.set_epoch(number)
    return contents(loader)


@pytest.mark.parametrize("loop", [*LOOPS.values(), SPAWNED], ids=[*LOOPS, "spawned workers"])
def test_each_whole_pass_is_a_new_epoch_unless_set_epoch_decides(shards, loop):
    loader = opened(shards)
    batches = wrapped(loader, **loop)
    assert epoch(shards, 0) != epoch(shards, 1)
    assert contents(batches) == epoch(shards, 0)
    assert contents(islice(batches, len(loader))) == epoch(shards, 1)
    assert contents(islice(batches, 12)) == epoch(shards, 2)[:12]
    assert contents(batches) == epoch(shards, 2)
    for number in (5, 2):
        loader.set_epoch(number)
        assert contents(batches) == contents(batches) == epoch(shards, number)


def test_loops_of_all_kinds_count_the_same_epochs(shards):
    loader = opened(shards)
    loops = [wrapped(loader, **options) for options in LOOPS.values()] * 2
    assert [contents(loop) for loop in loops] == [epoch(shards, number) for number in range(6)]


@each_loop
def test_workers_agree_on_an_epoch_that_ends_before_all_have_begun(shards, loop):
    late = {"worker_init_fn": lambda worker: time.sleep(0.2 * (worker == 0))}
    batches = wrapped(opened(shards, 250), **loop, **late)
    assert [contents(batches) for _ in range(3)] == [epoch(shards, number, 250) for number in range(3)]


def test_one_process_repeats_no_row(tmp_path):
    encode_files({"text": ["a"] * 9, "id": range(9)}, tmp_path, keep="id")
    assert ids(wrapped(Loader(tmp_path, 2), num_workers=4)) == [[0, 1], [2, 3], [4, 5], [6, 7], [8]]


@each_loop
@pytest.mark.parametrize("sets_epoch", [False, True])
def test_a_state_outlasts_a_look_and_resumes_under_any_workers(shards, loop, sets_epoch):
    saver = opened(shards)
    list(saver)
    list(islice(wrapped(saver, num_workers=2), 5))
    loader = opened(shards)
    batches = wrapped(loader, **loop)
    next(iter(batches))
    loader.load_state_dict(json.loads(json.dumps(saver.state_dict(np.int64(5), 2))))
    next(iter(batches))
    if sets_epoch:
        loader.set_epoch(1)
    assert contents(batches) == epoch(shards, 1)[5:]
    assert contents(batches) == epoch(shards, 1 if sets_epoch else 2)


@each_loop
def test_a_resumed_loader_goes_on_as_the_unbroken_one_at_an_epochs_end(shards, loop):
    loader = opened(shards)
    for count, _ in enumerate(wrapped(loader, **loop), start=1):
        inside = loader.state_dict(count) if loop else loader.state_dict()
    after = loader.state_dict(0) if loop else loader.state_dict()
    for state, passes in [(inside, [[], epoch(shards, 1)]), (after, [epoch(shards, 1), epoch(shards, 2)])]:
        resumed = opened(shards)
        resumed.load_state_dict(state)
        batches = wrapped(resumed, **loop)
        assert [contents(batches), contents(batches)] == passes


def test_a_state_that_cannot_be_right_is_refused(shards):
    from accelerate import Accelerator

    loader = opened(shards)
    for batches in wrapped(loader, num_workers=2), Accelerator(cpu=True).prepare(wrapped(loader)):
        list(islice(batches, 3))
        with pytest.raises(RuntimeError, match=r"state_dict\(batches="):
            loader.state_dict()
        assert loader.state_dict(3)["batches"] == 3
    loader.load_state_dict(loader.state_dict(10))
    list(islice(wrapped(loader, num_workers=2), 3))
    with pytest.raises(ValueError, match="from 10 to 32, not 3"):
        loader.state_dict(3)
    list(islice(wrapped(loader, num_workers=2, in_order=False), 3))
    with pytest.raises(RuntimeError, match="in_order=False"):
        loader.state_dict(13)
    loader.set_epoch(1)
    assert (loader.state_dict()["epoch"], loader.state_dict()["batches"]) == (1, 0)


class SavedByWorkers(IterableDataset):
    """Saves and loads a state in each worker, as torchdata's StatefulDataLoader does."""

    def __init__(self, loader):
        self.loader = loader
        self.states = None

    def __iter__(self):
        from torch.utils.data import get_worker_info

        if self.states:
            self.loader.load_state_dict(self.states[get_worker_info().id])
        for batch in self.loader:
            yield batch | {"state": json.dumps(self.loader.state_dict())}


def test_each_worker_may_keep_a_state_of_its_own(shards):
    saved = SavedByWorkers(opened(shards))
    list(saved.loader)
    states = [json.loads(batch["state"]) for batch in islice(wrapped(saved, num_workers=2), 6)][-2:]
    resumed = SavedByWorkers(opened(shards))
    resumed.states = states
    assert contents(wrapped(resumed, num_workers=2)) == epoch(shards, 1)[6:]
    resumed.states = None
    assert contents(wrapped(resumed, num_workers=2)) == epoch(shards, 2)
    with pytest.raises(ValueError, match="one worker's"):
        resumed.loader.load_state_dict(states[0])


class Endless(IterableDataset):
    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        while True:
            yield from self.loader


def test_workers_that_loop_by_themselves_repeat_no_batch(shards):
    batches = ids(islice(wrapped(Endless(opened(shards)), num_workers=3), 150))
    assert len(set(map(tuple, batches))) == 150


class OpenedByWorkers(IterableDataset):
    def __init__(self, shards):
        self.shards = shards
        self.loader = None

    def __iter__(self):
        if self.loader is None:
            self.loader = opened(self.shards)
        return iter(self.loader)


def test_a_loader_may_be_made_in_each_persistent_worker(shards):
    batches = wrapped(OpenedByWorkers(shards), **LOOPS["persistent workers"])
    assert [contents(batches), contents(batches)] == [epoch(shards, 0), epoch(shards, 1)]


@each_loop
def test_a_count_after_a_whole_pass_speaks_of_that_pass(shards, loop):
    loader = opened(shards)
    batches = wrapped(loader, **loop)
    state = loader.state_dict(len(list(batches)))
    assert (state["epoch"], state["batches"]) == (0, 32)
    loader.set_epoch(3)
    list(batches)
    assert loader.state_dict(0) == loader.state_dict(32) == state | {"epoch": 3}


def test_a_look_within_a_loop_leaves_its_state_right(shards):
    loader = opened(shards)
    for count, _ in enumerate(loader, start=1):
        assert loader.state_dict()["batches"] == count
        next(iter(loader))
    assert contents(loader) == epoch(shards, 1)


def test_accelerates_own_count_of_epochs_holds_only_if_it_was_set(shards):
    from accelerate import Accelerator

    loader = opened(shards)
    loader.load_state_dict(loader.state_dict(7) | {"epoch": 3})
    batches = Accelerator(cpu=True).prepare(wrapped(loader))
    assert [contents(batches), contents(batches)] == [epoch(shards, 3)[7:], epoch(shards, 4)]
    batches.set_epoch(8)
    assert [contents(batches), contents(batches)] == [epoch(shards, 8), epoch(shards, 9)]


def test_copies_and_child_processes_count_their_own_epochs(shards):
    loader = opened(shards)
    list(loader)
    assert contents(copy.deepcopy(loader)) == epoch(shards, 1)
    child = multiprocessing.get_context("fork").Process(target=list, args=[loader])
    child.start()
    child.join()
    assert (child.exitcode, contents(loader)) == (0, epoch(shards, 1))


def test_an_epoch_goes_on_with_other_ranks_workers_and_batch_sizes(shards):
    seen = []
    state = None
    for ranks, workers, batch_size, count in [(2, 2, 10, 5), (1, 0, 8, 5), (3, 2, 5, 3), (1, 3, 7, None)]:
        before = state["batches"] if state else 0
        for rank in range(ranks):
            loader = opened(shards, batch_size, rank=rank, world_size=ranks)
            if state:
                loader.load_state_dict(state, redistribute=True)
            total = loader.num_batches(workers)
            batches = ids(islice(wrapped(loader, num_workers=workers), count))
            seen += [row for batch in batches for row in batch]
        state = json.loads(json.dumps(loader.state_dict(before + len(batches), workers)))
    assert state["batches"] == total
    assert sorted(seen) == list(range(500))


def test_a_released_state_of_several_workers_resumes_to_its_batches():
    stored = json.loads((ROOT / "tests/fixtures/v2/state-of-workers.json").read_text())
    loader = Loader(ROOT / "tests/fixtures/v2/run", **stored["options"])
    loader.load_state_dict(stored["state"])
    batches = wrapped(loader, num_workers=stored["state"]["num_workers"])
    assert [batch["input_ids"].tolist() for batch in batches] == stored["remaining"]
    assert sum(len(batch["input_ids"]) for batch in batches) == loader.num_rows


@pytest.mark.parametrize("workers", [0, 1])
def test_under_torchrun_a_loader_must_be_told_its_share(shards, monkeypatch, workers):
    monkeypatch.setenv("WORLD_SIZE", "2")
    for options in [{}, {"world_size": 2}, {"rank": 0}]:
        with pytest.raises(ValueError, match="one of 2 processes"):
            list(wrapped(opened(shards, **options), num_workers=workers))
    for options, count in [({"world_size": 1}, 32), ({"rank": 1, "world_size": 2}, 16)]:
        assert len(list(wrapped(opened(shards, **options), num_workers=workers))) == count
