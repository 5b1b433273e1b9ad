"""The command line that the training examples share."""

from dataclasses import dataclass

from transformers import HfArgumentParser, TrainingArguments, set_seed


@dataclass
class Task:
    data: str
    model: str = "distilbert/distilbert-base-uncased"


def parse() -> tuple[Task, TrainingArguments]:
    """Takes --data, --model and every flag of the Trainer, such as --output_dir and --learning_rate."""
    task, training = HfArgumentParser([Task, TrainingArguments]).parse_args_into_dataclasses()  # type: ignore[list-item]
    set_seed(training.seed)
    return task, training
