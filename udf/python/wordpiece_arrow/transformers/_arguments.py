"""Refuses the settings of a Trainer that a Loader could only ignore."""

from typing import Any

import transformers

from .._loader import Loader

SAMPLING_STRATEGIES = ("random", "sequential", "group_by_length")
DEFAULTS = transformers.TrainingArguments
"""The class holds the default of each argument."""


def check_any_use(trainer: Any, loader: Loader) -> None:
    args = trainer.args
    if not _only_pads(trainer.data_collator):
        raise ValueError(
            "data_collator cannot be applied to a Loader, which gives whole batches; leave it out, and give the "
            "Loader options such as padding and mlm"
        )
    if loader._has_loaded_state:
        raise ValueError(
            "the Trainer cannot go on from a state that was loaded into the Loader; make a new Loader, and to resume "
            "pass resume_from_checkpoint"
        )
    share = int(loader._options.get("rank", "0")), int(loader._options.get("world_size", "1"))
    if share not in ((0, 1), (args.process_index, args.world_size)):
        raise ValueError(
            f"the Loader has rank={share[0]} and world_size={share[1]}, and this is process {args.process_index} of "
            f"{args.world_size}; leave both out, since the Trainer divides the rows"
        )
    if trainer.get_tp_size() * trainer.get_cp_size() * trainer.get_sp_size() > 1:
        raise ValueError(
            "tensor, context and sequence parallelism need the same rows on several processes, and a Loader gives each "
            "its own; leave them out of parallelism_config, or read the shards with datasets"
        )


def _only_pads(collator: Any) -> bool:
    """The Loader does the work of these."""
    if type(collator) is transformers.DataCollatorForTokenClassification:
        return bool(collator.label_pad_token_id == -100)
    plain = (transformers.DefaultDataCollator, transformers.DataCollatorWithPadding)
    return collator is transformers.default_data_collator or type(collator) in plain


def check_training(trainer: Any, loader: Loader) -> None:
    check_any_use(trainer, loader)
    if type(trainer)._get_train_sampler is not transformers.Trainer._get_train_sampler:
        raise ValueError("a Loader cannot follow the sampler of _get_train_sampler; to weigh rows, mix several runs")
    _check_order(trainer.args, loader)
    _check_batches(trainer.args, loader)


def _check_order(args: Any, loader: Loader) -> None:
    options = loader._options
    strategy = args.train_sampling_strategy
    if strategy not in SAMPLING_STRATEGIES:
        known = ", ".join(SAMPLING_STRATEGIES)
        raise ValueError(f"a Loader cannot follow the train_sampling_strategy {strategy!r}; pass one of {known}")
    reorders = "seed" in options or options.get("group_by_length") == "true" or loader._weights is not None
    if strategy == "sequential" and reorders:
        raise ValueError('train_sampling_strategy="sequential" needs a Loader without seed, group_by_length or weights')
    if strategy == "group_by_length" and args.length_column_name != DEFAULTS.length_column_name:
        raise ValueError("a Loader groups rows by their tokens, and not by length_column_name; leave that out")
    if args.data_seed is not None and int(options.get("seed", args.data_seed)) != args.data_seed:
        raise ValueError(f"data_seed is {args.data_seed} and the Loader's seed {options['seed']}; leave one out")


def _check_batches(args: Any, loader: Loader) -> None:
    if args.world_size > 1 and args.accelerator_config.split_batches:
        raise ValueError("a Loader cannot follow split_batches; leave it out, and pass one process's batch size")
    if args.world_size > 1 and not args.accelerator_config.even_batches:
        raise ValueError('a Loader cannot follow even_batches=False; to repeat no row, give it remainder="drop"')
    if loader._batch_size is None:
        return
    if args.auto_find_batch_size:
        raise ValueError("auto_find_batch_size needs a Loader without a batch_size of its own")
    unstated = (DEFAULTS.per_device_train_batch_size, getattr(args, "_batch_size_of_loader", None))
    if args.per_device_train_batch_size not in (loader._batch_size, *unstated):
        raise ValueError(
            f"per_device_train_batch_size is {args.per_device_train_batch_size} and the Loader's batch_size "
            f"{loader._batch_size}; leave one out"
        )


def adopt_batch_size(args: Any, batch_size: int) -> None:
    """It is marked as a Loader's, so that the arguments can serve again with another Loader."""
    args.per_device_train_batch_size = batch_size
    args._batch_size_of_loader = batch_size
