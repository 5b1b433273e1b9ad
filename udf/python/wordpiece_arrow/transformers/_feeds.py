"""What the Trainer iterates over in place of a DataLoader, which Accelerate would divide among ranks again."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
from accelerate.data_loader import DataLoaderStateMixin
from accelerate.state import GradientState

from .._batches import FLASH_INPUTS, Arrays
from .._loader import Loader

Convert: TypeAlias = Callable[[Arrays], dict[str, Any]]


class Feed(DataLoaderStateMixin):  # type: ignore[misc]
    """Tells Accelerate when the last batch has come, and how many of its rows count."""

    _drop_last = False

    def __init__(self, loader: Loader, convert: Convert, total_batch_size: int) -> None:
        self.loader = loader
        self.total_batch_size = total_batch_size
        # The Trainer counts examples by this length.
        self.dataset = range(loader.num_rows)
        self.gradient_state = GradientState()
        self._convert = convert

    def _batches(self) -> Iterator[Arrays]:
        raise NotImplementedError

    def _is_last(self, given: int) -> bool:
        raise NotImplementedError

    def __iter__(self) -> Iterator[dict[str, Any]]:
        self.begin()
        try:
            for given, batch in enumerate(self._batches(), start=1):
                self.end_of_dataloader = self._is_last(given)
                yield self._convert(batch)
        finally:
            self.end()


class TrainingFeed(Feed):
    """Its loader gives this rank's share."""

    def __init__(self, loader: Loader, convert: Convert, total_batch_size: int) -> None:
        super().__init__(loader, convert, total_batch_size)
        self._whole_epoch = len(loader)

    def __len__(self) -> int:
        return self._whole_epoch

    def set_epoch(self, epoch: int) -> None:
        self.loader.set_epoch(epoch)

    def batches_left(self) -> int:
        return len(self.loader) - int(self.loader.state_dict()["batches"])

    def _batches(self) -> Iterator[Arrays]:
        return iter(self.loader)

    def _is_last(self, given: int) -> bool:
        return self.batches_left() == 0


class EvaluationFeed(Feed):
    """Its loader gives all rows, and the ranks take its batches in turn. So predictions are gathered in order.

    Ranks must gather tensors of one size. The last round is filled with copies, which Accelerate leaves out.
    """

    def __init__(self, loader: Loader, convert: Convert, batch_size: int, rank: int, world_size: int) -> None:
        super().__init__(loader, convert, batch_size * world_size)
        self.rows_a_batch = batch_size
        self._rank = rank
        self._world_size = world_size

    def __len__(self) -> int:
        return -(-len(self.loader) // self._world_size)

    def _batches(self) -> Iterator[Arrays]:
        batches = iter(self.loader)
        while turn := list(islice(batches, self._world_size)):
            own = turn[min(self._rank, len(turn) - 1)]
            is_flat = FLASH_INPUTS[0] in own
            yield own if self._world_size == 1 or is_flat else _filled(own, self.rows_a_batch)

    def _is_last(self, given: int) -> bool:
        return given == len(self)


def _filled(values: Any, rows: int) -> Any:
    if isinstance(values, dict):
        return {name: _filled(value, rows) for name, value in values.items()}
    return values if len(values) == rows else values[np.arange(rows) % len(values)]
