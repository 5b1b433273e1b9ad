"""Trains a model to mark answers, on a file in SQuAD's layout."""

import arguments
from transformers import AutoModelForQuestionAnswering, AutoTokenizer
from wordpiece_arrow import Loader, encode_files
from wordpiece_arrow.transformers import Trainer

task, training = arguments.parse()
shards = f"{training.output_dir}/shards"
encode_files(
    task.data,
    shards,
    task.model,
    input_format="squad",
    column="question",
    pair_column="context",
    answer_column="answers",
    context_size=384,
    truncation="only_second",
    overlap=128,
    padding="none",
)

loader = Loader(shards, padding="longest")
model = AutoModelForQuestionAnswering.from_pretrained(task.model)
trainer = Trainer(model, training, train_dataset=loader, processing_class=AutoTokenizer.from_pretrained(task.model))
trainer.train()
trainer.save_model()
