"""Trains an embedding model on a file with the columns `query` and `passage`."""

from typing import Any

import arguments
import torch
from transformers import AutoModel, AutoTokenizer
from wordpiece_arrow import Loader, encode_files
from wordpiece_arrow.transformers import Trainer

TEMPERATURE = 0.05


def embed(model: Any, batch: dict[str, Any], text: str) -> torch.Tensor:
    mask = batch[f"{text}_attention_mask"]
    states = model(input_ids=batch[f"{text}_input_ids"], attention_mask=mask).last_hidden_state
    return torch.nn.functional.normalize((states * mask[..., None]).sum(1))


class ContrastiveTrainer(Trainer):
    def compute_loss(self, model: Any, inputs: dict[str, Any], *unused: Any, **keywords: Any) -> torch.Tensor:
        """Each query must pick its own passage out of the batch."""
        scores = embed(model, inputs, "query") @ embed(model, inputs, "passage").T / TEMPERATURE
        return torch.nn.functional.cross_entropy(scores, torch.arange(len(scores), device=scores.device))


task, training = arguments.parse()
shards = f"{training.output_dir}/shards"
encode_files(
    task.data, shards, task.model, column=["query", "passage"], prefix=["query: ", "passage: "], padding="none"
)

loader = Loader(shards, padding="longest")
model = AutoModel.from_pretrained(task.model)
# The loss reads columns that the model itself does not take.
training.remove_unused_columns = False
trainer = ContrastiveTrainer(
    model, training, train_dataset=loader, processing_class=AutoTokenizer.from_pretrained(task.model)
)
trainer.train()
trainer.save_model()
