"""Trains a tagger on a CoNLL file."""

import arguments
from transformers import AutoModelForTokenClassification, AutoTokenizer
from wordpiece_arrow import Loader, encode_files
from wordpiece_arrow.transformers import Trainer

task, training = arguments.parse()
shards = f"{training.output_dir}/shards"
summary = encode_files(task.data, shards, task.model, input_format="conll", label_column="tags", padding="none")

loader = Loader(shards, padding="longest")
model = AutoModelForTokenClassification.from_pretrained(task.model, num_labels=len(summary["label_names"]))
trainer = Trainer(model, training, train_dataset=loader, processing_class=AutoTokenizer.from_pretrained(task.model))
trainer.train()
trainer.save_model()
