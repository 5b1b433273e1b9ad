"""The Trainer holds data and arguments against the model before the first step."""

import pickle

import numpy as np
import peft
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny
import torch
import transformers
from wordpiece_arrow import Loader, Tokenizer, encode_files
from wordpiece_arrow.transformers import Trainer, _trainer

UNCASED = "google-bert/bert-base-uncased"
CASED = "google-bert/bert-base-cased"
ROBERTA = "FacebookAI/roberta-base"
CLASSIFIER = "AutoModelForSequenceClassification"
TAGGER = "AutoModelForTokenClassification"
MNLI = {0: "CONTRADICTION", 1: "NEUTRAL", 2: "ENTAILMENT"}
OWN_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b"]


@pytest.fixture
def run(tmp_path_factory):
    """Writes a run with these labels, and gives its folder."""

    def write(labels=(0, 1), tokenizer=None, text=None, **options):
        folder = tmp_path_factory.mktemp("run")
        rows = {"text": text or ["a b"] * len(labels)}
        if labels is not None:
            rows["label"] = list(labels)
            options.setdefault("label_column", "label")
        encode_files(rows, folder, tokenizer, **{"padding": "none", **options})
        return folder

    return write


@pytest.fixture
def trainer(tmp_path):
    def make(model, train=None, settings=(), kind=Trainer, **keywords):
        usual = {"use_cpu": True, "max_steps": 1, "disable_tqdm": True, "save_strategy": "no"}
        arguments = transformers.TrainingArguments(tmp_path / "model", **usual | dict(settings))
        loader = train if train is None or isinstance(train, Loader) else Loader(train)
        return kind(model, arguments, train_dataset=loader, **keywords)

    return make


def classifier(**config):
    return tiny.model("bert", CLASSIFIER, **config)


def from_config_of(name, **config):
    config = transformers.AutoConfig.from_pretrained(name, **tiny.SIZES, intermediate_size=8, **config)
    return transformers.AutoModelForSequenceClassification.from_config(config)


def checkpoint(folder, name, with_tokenizer=True):
    from_config_of(name).save_pretrained(folder)
    if with_tokenizer:
        Tokenizer(name).save(folder)
    return transformers.AutoModelForSequenceClassification.from_pretrained(folder)


def assert_trains(trainer):
    result = trainer.train()
    assert result.global_step == 1 and np.isfinite(result.training_loss)


def assert_refused(trainer, cause):
    """Without a step, so the model has not run."""
    trainer.model.register_forward_pre_hook(lambda *_: pytest.fail("the model ran"))
    with pytest.raises(ValueError, match=cause):
        trainer.train()


@pytest.mark.parametrize(
    ("name", "source", "settings", "cause"),
    [
        (ROBERTA, UNCASED, {}, r"the id 0 is '\[PAD\]' in the shards and '<s>' there"),
        (UNCASED, CASED, {}, "the id 1 is"),
        (CASED, CASED, {"ignore_case": True}, r"'The' becomes \['the'\]"),
        (UNCASED, UNCASED, {"strip_accents": False}, "'café' becomes"),
    ],
)
def test_another_tokenizers_shards_are_refused_for_any_use(run, trainer, name, source, settings, cause):
    loader = Loader(run(tokenizer=Tokenizer(source, **settings)))
    for processing_class in (None, transformers.AutoTokenizer.from_pretrained(name)):
        own = trainer(from_config_of(name), loader, processing_class=processing_class)
        for call in (own.evaluate, own.predict):
            with pytest.raises(ValueError, match=f"another tokenizer.*{cause}"):
                call(loader)
        assert_refused(own, cause)


def test_a_leading_space_and_added_tokens_are_no_other_tokenizer(run, trainer, tmp_path):
    assert_trains(trainer(from_config_of(ROBERTA), run(tokenizer=Tokenizer(ROBERTA, add_prefix_space=True))))
    shards = run(tokenizer=Tokenizer(CASED, added_tokens=["HOUSE"]), text=["a HOUSE", "b"])
    assert_refused(trainer(checkpoint(tmp_path, CASED), shards), "resize_token_embeddings")
    model = checkpoint(tmp_path, CASED)
    model.resize_token_embeddings(29_056, mean_resizing=False)
    assert_trains(trainer(model, shards))


def test_only_a_new_model_may_have_a_vocabulary_of_its_own(run, trainer, tmp_path):
    own = run(tokenizer=Tokenizer(OWN_TOKENS))
    assert_trains(trainer(from_config_of(CASED, vocab_size=len(OWN_TOKENS)), own))
    assert_trains(trainer(classifier(), own))
    resized = checkpoint(tmp_path, CASED)
    resized.resize_token_embeddings(Tokenizer().vocab_size, mean_resizing=False)
    stated = transformers.AutoTokenizer.from_pretrained(UNCASED)
    with pytest.raises(ValueError, match="pass that as processing_class"):
        trainer(resized, run()).train()
    assert_trains(trainer(resized, run(), processing_class=stated))


def test_a_checkpoint_without_a_tokenizer_goes_by_its_size(run, trainer, tmp_path):
    assert_trains(trainer(checkpoint(tmp_path, UNCASED, with_tokenizer=False), run()))
    model = checkpoint(tmp_path, UNCASED, with_tokenizer=False)
    assert_refused(trainer(model, run(tokenizer=CASED)), "28996 tokens and the model 30522.*processing_class")


def test_the_hubs_cache_serves_offline(run, trainer, monkeypatch):
    Tokenizer(CASED)
    wrong, right = (run(tokenizer=Tokenizer(CASED, ignore_case=lowers)) for lowers in (True, False))
    models = from_config_of(CASED), from_config_of(CASED)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert_refused(trainer(models[0], wrong), "another tokenizer")
    assert_trains(trainer(models[1], right))


def test_a_model_keeps_the_tokenizer_that_it_was_trained_with(run, trainer, tmp_path):
    first = trainer(classifier(), run(tokenizer=CASED))
    assert_trains(first)
    first.save_model()
    saved = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "model")
    assert transformers.AutoTokenizer.from_pretrained(tmp_path / "model")("Paris")["input_ids"] == [101, 2123, 102]
    for own in (first, trainer(first.model), trainer(saved)):
        assert own.predict(Loader(run(tokenizer=CASED))).predictions.shape == (2, 2)
        with pytest.raises(ValueError, match="another tokenizer"):
            own.predict(Loader(run()))


def test_a_model_is_found_inside_an_adapter_or_a_module_of_your_own(run, trainer, tmp_path):
    class Own(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = checkpoint(tmp_path, CASED)

        def forward(self, input_ids, labels):
            return self.inner(input_ids, labels=labels)

    def adapted():
        return peft.get_peft_model(checkpoint(tmp_path, CASED), peft.LoraConfig(task_type="SEQ_CLS"))

    for make in (Own, adapted):
        assert_refused(trainer(make(), run()), "another tokenizer")
        assert_trains(trainer(make(), run(["cat", "dog"], CASED)))
    assert_refused(trainer(adapted(), run([1, 2], CASED)), "go from 1 to 2")


def test_classes_take_the_models_ids_in_any_case(run, trainer):
    loader = Loader(run(["entailment", "neutral", "contradiction", "entailment"]))
    own = trainer(classifier(id2label=MNLI), loader, compute_metrics=lambda seen: {"ids": seen.label_ids.tolist()})
    (batch,) = own.get_train_dataloader()
    assert sorted(batch["labels"].tolist()) == [0, 1, 2, 2]
    assert own.predict(loader).label_ids.tolist() == own.evaluate(loader)["eval_ids"] == [2, 1, 0, 2]
    assert own.predict(Loader(run(["Neutral", "Entailment"]))).label_ids.tolist() == [1, 2]
    assert own.model.config.id2label == MNLI


def test_tags_and_multi_hot_labels_take_the_models_ids(run, trainer):
    tagger = tiny.model("bert", TAGGER, id2label={0: "o", 1: "b-per", 2: "b-loc"})
    tags = Loader(run([["O", "B-LOC"]], text=[["in", "oslo"]]))
    assert trainer(tagger).predict(tags).label_ids.tolist() == [[-100, 0, 2, -100]]
    kinds = Loader(run([["ant", "dog"], ["ant"]]))
    own = trainer(classifier(id2label={0: "DOG", 1: "CAT", 2: "ANT"}), kinds)
    assert own.predict(kinds).label_ids.tolist() == [[1, 0, 1], [0, 0, 1]]
    assert_trains(own)


def test_spellings_that_a_list_tells_apart_stay_apart(run, trainer):
    loader = Loader(run(["a", "A"], label_names=["a", "A"]))
    assert trainer(classifier(id2label={0: "A", 1: "a"})).predict(loader).label_ids.tolist() == [1, 0]


def test_a_tokenizers_classes_survive_pickling(run, tmp_path):
    Tokenizer().save(tmp_path)
    classifier(id2label={0: "DOG", 1: "CAT"}).config.save_pretrained(tmp_path)
    tokenizer = pickle.loads(pickle.dumps(Tokenizer(tmp_path)))
    assert Loader(run(["cat", "dog"], tokenizer)).label_names == ["DOG", "CAT"]


@pytest.mark.parametrize(
    ("names", "saved"),
    [
        (["ant", "bee", "cat"], ["ant", "bee", "cat"]),
        (["ant", "bee"], ["ant", "bee", "LABEL_2"]),
        (["neutral", "odd", "other"], ["neutral", "odd", "other"]),
        (["entailment", "neutral", "other"], ["other", "neutral", "entailment"]),
    ],
)
def test_new_names_replace_the_models_own(run, trainer, tmp_path, names, saved):
    loader = Loader(run(names))
    own = trainer(classifier(id2label=MNLI), loader)
    before = own.predict(loader).label_ids
    assert own.model.config.id2label == MNLI
    assert_trains(own)
    own.save_model()
    config = transformers.AutoConfig.from_pretrained(tmp_path / "model")
    assert config.id2label == dict(enumerate(saved))
    assert config.label2id == {name: id for id, name in enumerate(saved)}
    assert [saved[id] for id in before] == [saved[id] for id in own.predict(loader).label_ids] == names


def test_classes_that_cannot_be_matched_are_refused(run, trainer):
    named, numbered = run(["cat", "dog"]), run([1, 0])
    assert_refused(trainer(classifier(num_labels=1), named), "2 labels and the model 1")
    own = trainer(classifier(), named)
    assert own.predict(Loader(run(["dog", "dog"]))).label_ids.tolist() == [1, 1]
    with pytest.raises(ValueError, match="the class 'emu', which is not among the model's: 'cat', 'dog'"):
        own.evaluate(Loader(run(["dog", "emu"])))
    with pytest.raises(ValueError, match="these labels have no names"):
        own.evaluate(Loader(numbered))
    assert_trains(own)
    with pytest.raises(ValueError, match="these labels have no names"):
        trainer(own.model).predict(Loader(numbered))
    assert_refused(trainer(own.model, numbered), "these labels have no names")
    with pytest.raises(ValueError, match="training data have none"):
        trainer(classifier(), numbered).evaluate(Loader(named))


def test_names_that_you_give_a_trained_model_count(run, trainer):
    own = trainer(classifier(), run(["neg", "pos"]))
    assert_trains(own)
    own.model.config.id2label = {0: "worse", 1: "better"}
    assert own.predict(Loader(run(["better", "worse"]))).label_ids.tolist() == [1, 0]


def test_a_module_without_a_config_keeps_the_classes_of_its_first_training(run, trainer):
    class Own(torch.nn.Embedding):
        def forward(self, input_ids, labels):
            logits = super().forward(input_ids).mean(1)
            return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}

    model = Own(Tokenizer().vocab_size, 2)
    for order in ("dog,cat", "cat,dog"):
        own = trainer(model, run(["cat", "dog"], label_names=order))
        assert_trains(own)
        assert own.predict(Loader(run(["cat", "dog"]))).label_ids.tolist() == [1, 0]


def test_integers_are_the_ids_of_a_model_that_came_with_names(run, trainer):
    for labels in ([2, 0], [[0, 2], [1]]):
        own = trainer(classifier(id2label=MNLI), run(labels))
        assert_trains(own)
        assert own.model.config.id2label == MNLI


@pytest.mark.parametrize(
    ("labels", "config", "cause"),
    [
        ([0, 1] * 100 + [-1], {}, "some labels are -1.*leave their rows out"),
        ([1, 2, 3, 4] * 50 + [5], {"num_labels": 5}, 'go from 1 to 5.*label_names="1,2,3,4,5"'),
        ([0, 1, 2], {}, "pass num_labels=3"),
        ([-100, -100], {}, "every label is -100"),
        ([0, 1], {"problem_type": "multi_label_classification"}, "single_label_classification"),
    ],
)
def test_classes_that_the_model_lacks_are_refused_at_once(run, trainer, labels, config, cause):
    shards = run(labels)
    assert_refused(trainer(classifier(**config), shards), cause)
    assert_refused(trainer(classifier(**config), Loader({shards: 1})), cause)
    with pytest.raises(ValueError, match=cause):
        trainer(classifier(**config)).evaluate(Loader(shards))


def test_evaluation_data_is_checked_before_training(run, trainer):
    sets = {"secret": Loader(run([-1, -1]))}
    assert_refused(trainer(classifier(), run(), {"eval_strategy": "epoch"}, eval_dataset=sets), "some labels are -1")
    assert_trains(trainer(classifier(), run(), eval_dataset=sets))


def test_labels_must_suit_the_head(run, trainer):
    tags = run([[0, 4]], text=[["in", "oslo"]])
    assert_refused(trainer(tiny.model("bert", TAGGER, num_labels=4), tags), "num_labels=5")
    assert_refused(trainer(classifier(num_labels=4), tags), TAGGER)
    assert_refused(trainer(tiny.model("bert", TAGGER), run()), CLASSIFIER)
    named = run([["O", "B-LOC"]], text=[["in", "oslo"]])
    assert_refused(trainer(tiny.model("bert", "AutoModelForMaskedLM"), named), "predicts tokens")
    assert_refused(trainer(classifier(), run([0, None], label_column=None, keep="label")), "null")
    assert_refused(trainer(classifier(), Loader(run(None, text=["a"]), mlm=True)), "mlm makes labels of tokens")
    assert_trains(trainer(classifier(num_labels=1), run([-1.0, 0.5])))


@pytest.mark.parametrize(("start", "end"), [(1, 4), (-1, -1), (2, 1)])
def test_an_answer_must_lie_in_its_row(trainer, tmp_path, start, end):
    rows = {"text": ["a b c d e", "a b"], "start_positions": [1, start], "end_positions": [5, end]}
    encode_files(rows, tmp_path / "run", keep=["start_positions", "end_positions"], context_size=8)
    cause = "some labels are -1" if start < 0 else f"positions {start} to {end}"
    assert_refused(trainer(tiny.model("bert", "AutoModelForQuestionAnswering"), tmp_path / "run"), cause)


def test_a_loss_of_your_own_may_take_any_label(run, trainer):
    def loss(outputs, labels, num_items_in_batch):
        return (outputs.logits.sum(1) * labels).mean()

    assert_trains(trainer(classifier(), run([-1, 7]), compute_loss_func=loss))


@pytest.mark.filterwarnings("ignore:.*-1")
def test_rows_without_labels_are_predicted(run, trainer):
    own = trainer(classifier(), run(["cat", "dog"]), compute_metrics=lambda _: pytest.fail("there are no labels"))
    assert_trains(own)
    expected = own.predict(Loader(run(None, text=["a b"] * 2))).predictions
    for secret in (run([-1, -1]), run([-1, -1], label_names="cat,dog")):
        predicted = own.predict(Loader(secret))
        assert predicted.label_ids is None
        np.testing.assert_equal(predicted.predictions, expected)
    with pytest.warns(UserWarning, match="some rows have no label"):
        assert own.predict(Loader(run([-1, 0]))).label_ids is None
    strangers = run(["ant", "emu"])
    with pytest.raises(ValueError, match=r"columns=\[\]"):
        own.predict(Loader(strangers))
    np.testing.assert_equal(own.predict(Loader(strangers, columns=[])).predictions, expected)


@pytest.mark.parametrize("labels", [None, [0] * 100])
def test_rows_must_fit_the_models_positions(run, trainer, labels):
    def fitted(last_words, options, loader_options=(), kind="bert", **config):
        loader = Loader(run(labels, text=["a"] * 99 + ["a " * last_words], **options), **dict(loader_options))
        return trainer(tiny.model(kind, CLASSIFIER, max_position_embeddings=16, **config)).predict(loader)

    assert len(fitted(14, {}).predictions) == 100
    for options in ({}, {"context_size": 8, "truncation": "none"}):
        with pytest.raises(ValueError, match=r"a row has 17 tokens.*context_size=16"):
            fitted(15, options)
    with pytest.raises(ValueError, match="context_size=14"):
        fitted(14, {"context_size": 16}, kind="roberta")
    padded = {"context_size": 32, "padding": "max_length"}
    with pytest.raises(ValueError, match='padding="longest"'):
        fitted(1, padded)
    assert len(fitted(1, padded, {"padding": "longest"}).predictions) == 100
    relative = {"relative_attention": True, "position_biased_input": False, "pooler_hidden_size": 32}
    assert len(fitted(40, {}, kind="deberta-v2", **relative).predictions) == 100


def test_separated_documents_need_positions_only_for_themselves(run, trainer):
    shards = run(None, text=["a b c"] * 20, pack=True, whole_documents=True, context_size=64)
    model = tiny.model("bert", "AutoModelForMaskedLM", max_position_embeddings=8)
    assert_trains(trainer(model, Loader(shards, mlm=True, separate_documents=True)))
    assert_refused(trainer(model, Loader(shards, mlm=True)), "a row has 60 tokens")


def test_a_corpus_whose_manifest_suffices_is_not_read_first(shards, trainer, monkeypatch):
    monkeypatch.setattr("wordpiece_arrow.transformers._survey.Survey.of", lambda _: pytest.fail("it was read"))
    assert_trains(trainer(tiny.model("bert", "AutoModelForMaskedLM"), Loader(shards, mlm=True)))


def test_files_from_other_tools_must_fit_the_embeddings(trainer, tmp_path):
    pq.write_table(pa.table({"input_ids": [[1, 2], [3, 40]], "labels": [0, 1]}), tmp_path / "a.parquet")
    loader = Loader(tmp_path / "a.parquet", pad_id=0)
    assert_refused(trainer(classifier(vocab_size=40), loader), "the id 40")
    assert_trains(trainer(classifier(vocab_size=41), loader))


def test_predictions_have_the_order_of_the_data(run, trainer):
    shards = run(range(90), text=["a " * (row * 7 % 11) for row in range(90)], shard_size=1000)
    own = trainer(classifier(num_labels=90), settings={"dataloader_drop_last": True})
    plain = own.predict(Loader(shards, 4))
    mixed = own.predict(Loader(shards, 4, seed=1, group_by_length=True, drop_last=True))
    assert mixed.label_ids.tolist() == list(range(90))
    np.testing.assert_equal(mixed.predictions, plain.predictions)


def test_every_evaluation_has_the_same_masks(shards, trainer):
    own = trainer(tiny.model("bert", "AutoModelForMaskedLM"))
    feed = own.get_eval_dataloader(Loader(shards, 250, mlm=True))
    first, second = ([batch["labels"].tolist() for batch in feed] for _ in range(2))
    assert first == second


@pytest.mark.parametrize(
    ("settings", "options", "cause"),
    [
        ({"train_sampling_strategy": "batch_rebalance"}, {}, "batch_rebalance"),
        ({"train_sampling_strategy": "sequential"}, {"seed": 1}, "without seed"),
        ({"train_sampling_strategy": "group_by_length", "length_column_name": "size"}, {}, "length_column_name"),
        ({"data_seed": 2}, {"seed": 1}, "data_seed is 2"),
        ({"per_device_train_batch_size": 16}, {"batch_size": 4}, "per_device_train_batch_size is 16"),
        ({"auto_find_batch_size": True}, {"batch_size": 4}, "without a batch_size"),
        ({}, {"rank": 1, "world_size": 2}, "process 0 of 1"),
    ],
)
def test_an_argument_that_cannot_be_obeyed_is_refused(run, trainer, settings, options, cause):
    assert_refused(trainer(classifier(), Loader(run(), **options), settings), cause)


def test_what_a_loader_would_ignore_is_refused(run, trainer):
    class Weighted(Trainer):
        def _get_train_sampler(self, train_dataset=None):
            return torch.utils.data.WeightedRandomSampler([1, 9], 2)

    assert_refused(trainer(classifier(), run(), kind=Weighted), "_get_train_sampler")
    smoothing = {"label_smoothing_factor": 0.1}
    assert_refused(trainer(classifier(), run([["a"], ["b"]]), smoothing), "label_smoothing_factor")
    loaded = Loader(run(), 1)
    loaded.load_state_dict(loaded.state_dict())
    collating = {"data_collator": lambda rows: rows}
    for loader, keywords, cause in [
        (loaded, {}, "resume_from_checkpoint"),
        (Loader(run()), collating, "data_collator"),
    ]:
        assert_refused(trainer(classifier(), loader, **keywords), cause)
        with pytest.raises(ValueError, match=cause):
            trainer(classifier(), **keywords).predict(loader)


def test_a_release_without_a_method_that_we_override_is_refused(monkeypatch):
    monkeypatch.delattr(transformers.Trainer, "_init_training_state")
    with pytest.raises(ImportError, match=f"{transformers.__version__} has no _init_training_state"):
        _trainer.check_overrides()


def test_arguments_that_change_nothing_may_stay(run, trainer):
    padding = transformers.DataCollatorForTokenClassification(transformers.AutoTokenizer.from_pretrained(UNCASED))
    settings = {"dataloader_num_workers": 2, "data_seed": 1}
    own = trainer(classifier(), Loader(run(), 2, seed=1), settings, data_collator=padding)
    assert_trains(own)
    assert_trains(Trainer(classifier(), own.args, train_dataset=Loader(run(), 1)))
