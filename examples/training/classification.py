"""Trains a classifier on a file with the columns `text` and `topic`."""

import arguments
from transformers import AutoModelForSequenceClassification, AutoTokenizer
from wordpiece_arrow import Loader, encode_files
from wordpiece_arrow.transformers import Trainer

task, training = arguments.parse()
shards = f"{training.output_dir}/shards"
# As text, numbered topics are classes with names too.
summary = encode_files(task.data, shards, task.model, label_column="topic", types={"topic": "text"}, padding="none")

loader = Loader(shards, padding="longest")
model = AutoModelForSequenceClassification.from_pretrained(task.model, num_labels=len(summary["label_names"]))
trainer = Trainer(model, training, train_dataset=loader, processing_class=AutoTokenizer.from_pretrained(task.model))
trainer.train()
trainer.save_model()
