"""transformers' Trainer, fed by a Loader."""

import json
import math
import warnings
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakSet

import transformers
from transformers.trainer import TRAINER_STATE_NAME

from .._batches import Arrays
from .._loader import Loader
from .._options import Option
from . import _models
from ._feeds import EvaluationFeed, TrainingFeed
from ._names import first_difference

LOADER_STATE_NAME = "loader_state.json"
SAMPLING_STRATEGIES = ("random", "sequential", "group_by_length")


class Trainer(transformers.Trainer):
    """A `transformers.Trainer` whose data sets may be Loaders.

    It gives each process its share of the rows, shuffles each epoch, keeps the loader's place in checkpoints, and
    passes the model only the columns that it accepts. A Loader's own `batch_size` and `seed` win over those of
    the training arguments. A Loader reads ahead on threads, so `dataloader_num_workers` has no effect on it.
    """

    _feed: TrainingFeed | None = None
    _checkpoint: Path | None = None

    @cached_property
    def _checked_loaders(self) -> WeakSet[Loader]:
        """Comparing vocabularies is too slow to repeat at each evaluation."""
        return WeakSet()

    def get_train_dataloader(self) -> Any:
        loader = self.train_dataset
        self._feed = None
        if not isinstance(loader, Loader):
            return super().get_train_dataloader()
        args = self.args
        if loader._batch_size is not None:
            if args.auto_find_batch_size:
                raise ValueError("auto_find_batch_size needs a Loader without a batch_size of its own")
            args.per_device_train_batch_size = loader._batch_size
            self._train_batch_size = args.train_batch_size
        self._warn_of_unused(loader)
        if loader.label_names is not None:
            _models.name_labels(self._inner_model(), loader.label_names)
        options: dict[str, Option] = {"rank": args.process_index, "world_size": args.world_size}
        if "seed" not in loader._options and args.train_sampling_strategy != "sequential":
            options["seed"] = args.seed if args.data_seed is None else args.data_seed
        if args.train_sampling_strategy == "group_by_length":
            options["group_by_length"] = True
        if args.dataloader_drop_last:
            options["drop_last"] = True
        own = self._fitted(loader, self._train_batch_size, options)
        self._feed = TrainingFeed(own, self._model_inputs, self._train_batch_size * args.world_size)
        if self._checkpoint is not None:
            own.load_state_dict(_saved_place(self._checkpoint), redistribute=True)
        return self._feed

    def _warn_of_unused(self, loader: Loader) -> None:
        collator = self.data_collator
        if (
            collator is not transformers.default_data_collator
            and type(collator) is not transformers.DataCollatorWithPadding
        ):
            warnings.warn("data_collator has no effect on a Loader, whose own options pad and mask", stacklevel=1)
        if (strategy := self.args.train_sampling_strategy) not in SAMPLING_STRATEGIES:
            warnings.warn(f"the train_sampling_strategy {strategy!r} has no effect on a Loader", stacklevel=1)
        if loader._has_loaded_state:
            warnings.warn("the Trainer ignores a state in the Loader; pass resume_from_checkpoint", stacklevel=1)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        chosen: Any = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(chosen, str) and isinstance(self.eval_dataset, dict):
            chosen = self.eval_dataset[chosen]
        return self._evaluated(chosen) if isinstance(chosen, Loader) else super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if isinstance(test_dataset, Loader):
            return self._evaluated(test_dataset)
        return super().get_test_dataloader(test_dataset)

    def _evaluated(self, loader: Loader) -> EvaluationFeed:
        args = self.args
        if loader._weights is not None:
            raise ValueError("a mixture repeats some rows and leaves out others; to evaluate, join its runs in a list")
        trained = getattr(self.train_dataset, "label_names", None)
        if trained and (difference := first_difference(loader.label_names or [], "here", trained, "in training")):
            raise ValueError(f"{difference}; encode this data with the label_names of the training data")
        batch_size = args.eval_batch_size if loader._batch_size is None else loader._batch_size * max(args.n_gpu, 1)
        whole = self._fitted(loader, batch_size, {"rank": 0, "world_size": 1, "drop_last": False})
        return EvaluationFeed(whole, self._model_inputs, batch_size, args.process_index, args.world_size)

    def evaluation_loop(self, dataloader: Any, *arguments: Any, **keywords: Any) -> Any:
        """The loop reads the batch size from the arguments, so they have a Loader's own for this long."""
        usual_size = self.args.per_device_eval_batch_size
        if isinstance(dataloader, EvaluationFeed):
            self.args.per_device_eval_batch_size = dataloader.rows_a_batch // max(self.args.n_gpu, 1)
        try:
            return super().evaluation_loop(dataloader, *arguments, **keywords)
        finally:
            self.args.per_device_eval_batch_size = usual_size

    def _track_num_input_tokens(self, inputs: Any) -> None:
        """transformers would sum the mask, which between separated documents is no count of tokens."""
        if self._feed is not None and self._feed.loader._form.has_mask:
            inputs = {"input_ids": inputs["input_ids"]}
            if (pad_id := self._inner_model().config.pad_token_id) is not None:
                inputs["attention_mask"] = inputs["input_ids"] != pad_id
        super()._track_num_input_tokens(inputs)

    def _inner_model(self) -> Any:
        """The model inside any adapter."""
        model: Any = self.model
        return model.get_base_model() if hasattr(model, "get_base_model") else model

    def _fitted(self, loader: Loader, batch_size: int, options: dict[str, Option]) -> Loader:
        model = self._inner_model()
        if loader not in self._checked_loaders:
            _models.check_tokenizer(self.processing_class, loader)
            self._checked_loaders.add(loader)
        _models.check_labels(model, loader.label_names or [])
        if loader._form.separate_documents and "first_position" not in loader._options:
            options["first_position"] = _models.first_position(model)
        return loader._changed(batch_size, _models.batch_form(model, loader._form), options)

    def _model_inputs(self, batch: Arrays) -> dict[str, Any]:
        self._set_signature_columns_if_needed()
        accepted = self._signature_columns if self.args.remove_unused_columns else None
        return _models.model_inputs(self._inner_model(), batch, accepted)

    def _inner_training_loop(self, *arguments: Any, **keywords: Any) -> Any:
        folder = keywords.get("resume_from_checkpoint")
        self._checkpoint = None if folder is None or self.args.ignore_data_skip else Path(folder)
        try:
            return super()._inner_training_loop(*arguments, **keywords)
        finally:
            self._checkpoint = None

    def set_initial_training_values(self, args: Any, dataloader: Any) -> Any:
        """With other ranks or another batch size, the steps so far stand for another number of steps now."""
        values = super().set_initial_training_values(args, dataloader)
        if self._feed is None or self._checkpoint is None:
            return values
        epochs, steps_an_epoch, *counts, max_steps = values
        steps_left = math.ceil(self._feed.batches_left() / args.gradient_accumulation_steps)
        steps_now = (self._feed.loader.state_dict()["epoch"] + 1) * steps_an_epoch - steps_left
        steps_done = transformers.TrainerState.load_from_json(str(self._checkpoint / TRAINER_STATE_NAME)).global_step
        if args.max_steps > 0:
            epochs = math.ceil((max_steps - steps_done + steps_now) / steps_an_epoch)
        else:
            max_steps += steps_done - steps_now
        return epochs, steps_an_epoch, *counts, max_steps

    def _init_training_state(self, *arguments: Any, **keywords: Any) -> tuple[int, int]:
        """The epoch to go on with, and the batches of it that count as done."""
        by_steps = super()._init_training_state(*arguments, **keywords)
        if self._feed is None or self._checkpoint is None:
            return by_steps
        epoch = self._feed.loader.state_dict()["epoch"]
        if self._feed.batches_left() == 0:
            return epoch + 1, 0
        done = len(self._feed) - self._feed.batches_left()
        return epoch, done - done % self.args.gradient_accumulation_steps

    def get_resumed_dataloader(self, dataloader: Any, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(dataloader, TrainingFeed):
            return dataloader
        return super().get_resumed_dataloader(dataloader, *arguments, **keywords)

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        super()._save_optimizer_and_scheduler(output_dir)
        if self._feed is not None and self.args.should_save:
            Path(output_dir, LOADER_STATE_NAME).write_text(json.dumps(self._feed.loader.state_dict()))


def _saved_place(checkpoint: Path) -> Any:
    file = checkpoint / LOADER_STATE_NAME
    if not file.exists():
        raise ValueError(f"{checkpoint} has no {file.name}; pass ignore_data_skip=True to start its epoch again")
    return json.loads(file.read_text())
