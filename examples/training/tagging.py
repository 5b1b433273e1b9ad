"""Trains a tagger on a CoNLL file, and tags the sentences that it has held out."""

from typing import Any

import arguments
import numpy as np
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
    keep=["text", "tags"],
    source_row=True,
    word_ids=True,
    padding="none",
)

loader = Loader(f"{shards}/train", padding="longest")
model = AutoModelForTokenClassification.from_pretrained(task.model, num_labels=len(summary["label_names"]))
trainer = Trainer(model, training, train_dataset=loader, processing_class=AutoTokenizer.from_pretrained(task.model))
trainer.train()

held_out: Any = Loader(f"{shards}/validation", padding="longest")
rows = predictions.tags(f"{shards}/validation", trainer.predict(held_out).predictions, model.config.id2label)
found, right = (np.concatenate(rows[name].to_numpy()) for name in ("predicted_tags", "tags"))
arguments.save(trainer, {"word_accuracy": (found == right).mean()}, rows)
