"""One process of a training run. It writes down the rows that it trained on, its weights and its predictions."""

import json
import sys
from pathlib import Path

import tiny
import transformers
from wordpiece_arrow import Loader
from wordpiece_arrow.transformers import Trainer


def train(shards, folder, checkpoint=None, batch_size=4):
    """A row's label is its number."""
    seen = []

    class Watched(Trainer):
        def training_step(self, model, inputs, *rest):
            seen.append(inputs["labels"].int().tolist())
            return super().training_step(model, inputs, *rest)

    arguments = transformers.TrainingArguments(
        folder,
        use_cpu=True,
        num_train_epochs=2,
        gradient_accumulation_steps=2,
        save_steps=2,
        learning_rate=1e-3,
        disable_tqdm=True,
    )
    model = tiny.model("distilbert", "AutoModelForSequenceClassification", num_labels=1)
    trainer = Watched(model, arguments, train_dataset=Loader(shards, batch_size, padding="longest"))
    trainer.train(resume_from_checkpoint=checkpoint)
    predicted = trainer.predict(Loader(shards, 8, padding="longest", seed=1, group_by_length=True))
    return {
        "rank": arguments.process_index,
        "seen": seen,
        "steps": [trainer.state.global_step, trainer.state.max_steps],
        "weights": model.classifier.weight.tolist(),
        "predicted_rows": predicted.label_ids.tolist(),
    }


def divide_again(shards):
    """What Accelerate's two ways of dividing an iterable meet with."""
    from accelerate import Accelerator, DataLoaderConfiguration
    from torch.utils.data import DataLoader

    messages = []
    for dispatches in (False, True):
        accelerator = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(dispatch_batches=dispatches))
        loader = Loader(shards, 4, rank=accelerator.process_index, world_size=2)
        try:
            next(iter(accelerator.prepare(DataLoader(loader, batch_size=1))))
        except ValueError as error:
            messages.append(str(error))
    return messages


def disobeyed(shards, folder):
    messages = []
    for config in ({"split_batches": True}, {"even_batches": False}):
        arguments = transformers.TrainingArguments(folder, use_cpu=True, accelerator_config=config)
        try:
            Trainer(tiny.model("bert"), arguments, train_dataset=Loader(shards)).train()
        except ValueError as error:
            messages.append(str(error))
    return messages


if __name__ == "__main__":
    shards, folder = sys.argv[1:]
    runs = {"unbroken": train(shards, f"{folder}/unbroken")}
    for step in (2, 4, 6):
        runs[f"from {step}"] = train(shards, f"{folder}/{step}", f"{folder}/unbroken/checkpoint-{step}")
    runs["disobeyed"] = disobeyed(shards, folder)
    runs["refusals"] = divide_again(shards)
    Path(folder, f"rank-{runs['unbroken']['rank']}.json").write_text(json.dumps(runs))
