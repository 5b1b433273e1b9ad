"""transformers' Trainer, fed by a Loader."""

import json
import math
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch
from weakref import WeakKeyDictionary

import transformers
from transformers.trainer import TRAINER_STATE_NAME

from .._batches import Arrays
from .._loader import Loader
from .._options import Option
from . import _arguments, _fit, _models
from ._feeds import Convert, EvaluationFeed, TrainingFeed
from ._fit import Data, Fit, Use
from ._labels import Labelling
from ._survey import IN_ORDER
from ._tensors import model_inputs

LOADER_STATE_NAME = "loader_state.json"
PRIVATE_OVERRIDES = (
    "_init_training_state",
    "_inner_training_loop",
    "_save",
    "_save_optimizer_and_scheduler",
    "_track_num_input_tokens",
)


def check_overrides() -> None:
    """A later release may rename one of these methods, and ours would then never be called."""
    for name in PRIVATE_OVERRIDES:
        if not hasattr(transformers.Trainer, name):
            raise ImportError(
                f"the Trainer of transformers {transformers.__version__} has no {name}, which ours needs; install an "
                "earlier transformers, or a later wordpiece-arrow"
            )


check_overrides()


class Trainer(transformers.Trainer):
    """A `transformers.Trainer` whose data sets may be Loaders.

    It gives each process its share of the rows, shuffles each epoch, keeps the loader's place in checkpoints, and
    passes the model only the columns that it accepts, with the model's own ids for the classes. Before the first step
    it refuses data that the model cannot take, and arguments that a Loader cannot obey.
    """

    _feed: TrainingFeed | None = None
    _checkpoint: Path | None = None

    @cached_property
    def _known_data(self) -> WeakKeyDictionary[Loader, Data]:
        return WeakKeyDictionary()

    def get_train_dataloader(self) -> Any:
        loader = self.train_dataset
        self._feed = None
        # The model may be a new one.
        self._known_data.clear()
        if not isinstance(loader, Loader):
            self._check_evaluations()
            return super().get_train_dataloader()
        args = self.args
        _arguments.check_training(self, loader)
        convert = self._converter(loader, Use.TRAINING)
        self._check_evaluations()
        _fit.teach(self._inner_model(), self._data_of(loader))
        if loader._batch_size is not None:
            _arguments.adopt_batch_size(args, loader._batch_size)
            self._train_batch_size = args.train_batch_size
        options: dict[str, Option] = {"rank": args.process_index, "world_size": args.world_size}
        if "seed" not in loader._options and args.train_sampling_strategy != "sequential":
            options["seed"] = args.seed if args.data_seed is None else args.data_seed
        if args.train_sampling_strategy == "group_by_length":
            options["group_by_length"] = True
        if args.dataloader_drop_last:
            options["drop_last"] = True
        own = self._fitted(loader, self._train_batch_size, options)
        self._feed = TrainingFeed(own, convert, self._train_batch_size * args.world_size)
        if self._checkpoint is not None:
            own.load_state_dict(_saved_place(self._checkpoint), redistribute=True)
        return self._feed

    def _check_evaluations(self) -> None:
        """A fault in their data would otherwise show only after an epoch."""
        if self.args.eval_strategy == "no":
            return
        sets = self.eval_dataset.values() if isinstance(self.eval_dataset, dict) else [self.eval_dataset]
        for loader in sets:
            if isinstance(loader, Loader):
                self._evaluated(loader, Use.EVALUATION)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        chosen: Any = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(chosen, str) and isinstance(self.eval_dataset, dict):
            chosen = self.eval_dataset[chosen]
        if isinstance(chosen, Loader):
            return self._evaluated(chosen, Use.EVALUATION)
        return super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if isinstance(test_dataset, Loader):
            return self._evaluated(test_dataset, Use.PREDICTION)
        return super().get_test_dataloader(test_dataset)

    def _evaluated(self, loader: Loader, use: Use) -> EvaluationFeed:
        args = self.args
        _arguments.check_any_use(self, loader)
        if loader._weights is not None:
            raise ValueError("a mixture repeats some rows and leaves out others; to evaluate, join its runs in a list")
        convert = self._converter(loader, use)
        batch_size = args.eval_batch_size if loader._batch_size is None else loader._batch_size * max(args.n_gpu, 1)
        whole = self._fitted(loader, batch_size, IN_ORDER)
        # Every evaluation has the same masks.
        whole.set_epoch(0)
        return EvaluationFeed(whole, convert, batch_size, args.process_index, args.world_size)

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
        return _models.unwrapped(self.model)

    def _fitted(self, loader: Loader, batch_size: int, options: dict[str, Option]) -> Loader:
        model = self._inner_model()
        if loader._form.separate_documents and "first_position" not in loader._options:
            options = {**options, "first_position": _models.first_position(model)}
        return loader._changed(batch_size, _models.batch_form(model, loader._form), options)

    def _data_of(self, loader: Loader) -> Data:
        whole = self._fitted(loader, 1, IN_ORDER)
        known = self._known_data.get(loader)
        # The run may have been appended to.
        if known is None or known.loader.num_rows != whole.num_rows:
            known = self._known_data[loader] = Data(whole)
        return known

    def _converter(self, loader: Loader, use: Use) -> Convert:
        """What makes the model's inputs of each batch. Fails unless the model can take them all."""
        training = self._data_of(self.train_dataset) if isinstance(self.train_dataset, Loader) else None
        fit = Fit(self._inner_model(), self.processing_class, self.compute_loss_func is not None, training)
        labelling = fit.labelling(self._data_of(loader), use)
        if self.label_smoother is not None and labelling.as_floats and self.compute_loss_func is None:
            raise ValueError("label_smoothing_factor needs one class a row, and these labels are not; leave it out")
        return partial(self._model_inputs, labelling)

    def _model_inputs(self, labelling: Labelling, batch: Arrays) -> dict[str, Any]:
        self._set_signature_columns_if_needed()
        accepted = self._signature_columns if self.args.remove_unused_columns else None
        return model_inputs(self._inner_model(), labelling.applied(batch), accepted)

    def _inner_training_loop(self, *arguments: Any, **keywords: Any) -> Any:
        folder = keywords.get("resume_from_checkpoint")
        self._checkpoint = None if folder is None or self.args.ignore_data_skip else Path(folder)
        try:
            with self._skipping_no_batches():
                return super()._inner_training_loop(*arguments, **keywords)
        finally:
            self._checkpoint = None

    def _skipping_no_batches(self) -> AbstractContextManager[object]:
        """A feed resumes by itself. Releases of transformers without `get_resumed_dataloader` cannot be told so."""
        is_resuming = self._checkpoint is not None and isinstance(self.train_dataset, Loader)
        if not is_resuming or hasattr(transformers.Trainer, "get_resumed_dataloader"):
            return nullcontext()
        return patch("transformers.trainer.skip_first_batches", lambda feed, batches: feed)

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

    def _save(self, output_dir: str | None = None, state_dict: Any = None) -> None:
        """A model that was trained on shards is saved with a tokenizer, by which later shards are checked."""
        super()._save(output_dir, state_dict)
        has_one = self.processing_class is not None or getattr(self.data_collator, "tokenizer", None) is not None
        tokenizer = _fit.taught_tokenizer(self._inner_model())
        if tokenizer is not None and not has_one and self.args.should_save:
            tokenizer.save(output_dir or str(self.args.output_dir))

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        super()._save_optimizer_and_scheduler(output_dir)
        if self._feed is not None and self.args.should_save:
            Path(output_dir, LOADER_STATE_NAME).write_text(json.dumps(self._feed.loader.state_dict()))


def _saved_place(checkpoint: Path) -> Any:
    file = checkpoint / LOADER_STATE_NAME
    if not file.exists():
        raise ValueError(f"{checkpoint} has no {file.name}; pass ignore_data_skip=True to start its epoch again")
    return json.loads(file.read_text())
