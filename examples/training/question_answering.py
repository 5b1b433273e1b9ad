"""Trains a model to mark answers, on a file in SQuAD's layout, and answers the questions that it has held out."""

import json
from typing import Any

import arguments
from transformers import AutoModelForQuestionAnswering, AutoTokenizer
from wordpiece_arrow import Loader, encode_files, predictions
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
    hold_out={"validation": task.validation},
    hold_out_by="context",
    # The sample has only two contexts, and this seed parts them.
    hold_out_seed=11,
    keep=["id", "answers"],
    offset_mapping=True,
    sequence_ids=True,
    window_text=True,
    char_start=True,
    padding="none",
)

loader = Loader(f"{shards}/train", padding="longest")
held_out = arguments.held_out(shards, padding="longest")
model = AutoModelForQuestionAnswering.from_pretrained(task.model)
trainer = Trainer(model, training, train_dataset=loader, processing_class=AutoTokenizer.from_pretrained(task.model))
trainer.train()

result: Any = trainer.predict(held_out)
rows = predictions.answers(f"{shards}/validation", *result.predictions)
are_right = [row["predicted_answer"] in (json.loads(row["answers"])["text"] or [""]) for row in rows.to_pylist()]
arguments.save(trainer, {"exact_match": sum(are_right) / len(are_right)}, rows)
