"""Goes on with a model's masked pre-training, on any file with a column `text`, and scores the texts held out."""

from typing import Any

import arguments
from transformers import AutoModelForMaskedLM, AutoTokenizer
from wordpiece_arrow import Loader, encode_files
from wordpiece_arrow.transformers import Trainer

task, training = arguments.parse()
shards = f"{training.output_dir}/shards"
hold_out = {"validation": task.validation}
encode_files(
    task.data, shards, task.model, pack=True, whole_documents=True, overlap=0, context_size=128, hold_out=hold_out
)

masking: dict[str, Any] = {"mlm": True, "whole_word_mask": True, "mask_at_least_one": True, "separate_documents": True}
loader = Loader(f"{shards}/train", **masking)
held_out = arguments.held_out(shards, **masking)
model = AutoModelForMaskedLM.from_pretrained(task.model)
trainer = Trainer(model, training, train_dataset=loader, processing_class=AutoTokenizer.from_pretrained(task.model))
trainer.train()
arguments.save(trainer, trainer.evaluate(held_out))
