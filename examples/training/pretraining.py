"""Goes on with a model's masked pre-training, on any file with a column `text`."""

import arguments
from transformers import AutoModelForMaskedLM, AutoTokenizer
from wordpiece_arrow import Loader, encode_files
from wordpiece_arrow.transformers import Trainer

task, training = arguments.parse()
shards = f"{training.output_dir}/shards"
encode_files(task.data, shards, task.model, pack=True, whole_documents=True, context_size=128)

loader = Loader(shards, mlm=True, whole_word_mask=True, mask_at_least_one=True, separate_documents=True)
model = AutoModelForMaskedLM.from_pretrained(task.model)
trainer = Trainer(model, training, train_dataset=loader, processing_class=AutoTokenizer.from_pretrained(task.model))
trainer.train()
trainer.save_model()
