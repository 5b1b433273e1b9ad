"""Trains a tagger on a CoNLL file, and tags the sentences that it has held out."""

from typing import Any

import arguments
from transformers import AutoModelForTokenClassification, AutoTokenizer
from wordpiece_arrow import Loader, encode_files, predictions
from wordpiece_arrow.transformers import Trainer

task, training = arguments.parse()
shards = f"{training.output_dir}/shards"
summary = encode_files(
    task.data,
    shards,
    task.model,
    input_format="conll",
    label_column="tags",
    hold_out={"validation": task.validation},
    keep=["tokens", "tags"],
    column="tokens",
    source_file=True,
    source_row=True,
    word_ids=True,
    padding="none",
)

loader = Loader(f"{shards}/train", padding="longest")
held_out = arguments.held_out(shards, padding="longest")
model = AutoModelForTokenClassification.from_pretrained(task.model, num_labels=len(summary["label_names"]))
trainer = Trainer(model, training, train_dataset=loader, processing_class=AutoTokenizer.from_pretrained(task.model))
trainer.train()

result: Any = trainer.predict(held_out)
rows = predictions.tags(f"{shards}/validation", result.predictions, model.config.id2label)
are_right = result.predictions.argmax(-1) == result.label_ids
arguments.save(trainer, {"word_accuracy": are_right[result.label_ids >= 0].mean()}, rows)
