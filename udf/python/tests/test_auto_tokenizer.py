"""Our AutoTokenizer against transformers' own."""

import copy
import itertools
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import datasets
import numpy as np
import pytest
import tiny
import tokenizers
import torch
import transformers
from conftest import TEXTS
from sentence_transformers import SentenceTransformer
from wordpiece_arrow.transformers import AutoTokenizer

BERT = "google-bert/bert-base-cased"
MODELS = [BERT, "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base", "answerdotai/ModernBERT-base"]
WORDS = [
    "the",
    "Sunflowers",
    "café",
    "東京",
    "it's",
    "42",
    ",",
    " ",
    "\n",
    "😀",
    "\U0001fae8",
    "[MASK]",
    "<mask>",
    "ﬁn",
]
ATTRIBUTES = ["ids", "type_ids", "tokens", "offsets", "word_ids", "sequence_ids", "special_tokens_mask", "n_sequences"]


def both(source, **settings):
    return AutoTokenizer.from_pretrained(source, **settings), transformers.AutoTokenizer.from_pretrained(
        source, **settings
    )


@pytest.fixture(scope="module", params=[*MODELS, "openai-community/gpt2", "google-t5/t5-small"])
def pair(request):
    ours, theirs = both(request.param)
    for tokenizer in (ours, theirs):
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return ours, theirs


def ran_on_kernels(batch):
    return not isinstance(batch.encodings, list)


def draw_call(draw):
    is_split = draw.random() < 0.3

    def text():
        words = draw.choices(WORDS, k=draw.randint(1, 12))
        return words if is_split else " ".join(words)

    rows = draw.randint(1, 4)
    inputs = draw.choice(
        [
            [text()],
            [text(), text()],
            [[text() for _ in range(rows)]],
            [[text() for _ in range(rows)], [text() for _ in range(rows)]],
            [[(text(), text()) for _ in range(rows)]],
        ]
    )
    choices = {
        "add_special_tokens": [False],
        "padding": [True, "max_length"],
        "padding_side": ["left"],
        "pad_to_multiple_of": [4],
        "truncation": [True, True, "only_first", "only_second"],
        "max_length": [16, 24],
        "stride": [2],
        "return_overflowing_tokens": [True],
        "return_offsets_mapping": [True],
        "return_special_tokens_mask": [True],
        "return_token_type_ids": [True, False],
        "return_attention_mask": [False],
        "return_length": [True],
        "return_tensors": ["np", "pt"],
        "split_special_tokens": [True],
    }
    options = {name: draw.choice(values) for name, values in choices.items() if draw.random() < 0.4}
    return inputs, options | {"is_split_into_words": is_split}


def plain(value):
    if isinstance(value, np.ndarray) and value.dtype == object:
        return [plain(row) for row in value]
    return (type(value), value.dtype, value.tolist()) if hasattr(value, "tolist") else value


def described(encoding):
    places = list(itertools.product(range(6), range(encoding.n_sequences)))
    by_place = ["word_to_tokens", "word_to_chars", "char_to_token", "char_to_word"]
    by_token = ["token_to_sequence", "token_to_word", "token_to_chars"]
    return (
        {name: getattr(encoding, name) for name in ATTRIBUTES}
        | {name: [getattr(encoding, name)(*place) for place in places] for name in by_place}
        | {name: [getattr(encoding, name)(at) for at in range(min(len(encoding), 30))] for name in by_token}
    )


@pytest.mark.filterwarnings("ignore:`max_length` is ignored")
def test_any_call_gives_transformers_result(pair):
    ours, theirs = pair
    draw = random.Random(1)
    on_kernels = 0
    for _ in range(400):
        ours.truncation_side = theirs.truncation_side = draw.choice(["right", "right", "left"])
        inputs, options = draw_call(draw)
        try:
            expected = theirs(*inputs, **options)
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                raise
            continue
        found = ours(*inputs, **options)
        assert list(found) == list(expected), (inputs, options)
        assert {name: plain(found[name]) for name in found} == {name: plain(expected[name]) for name in found}, (
            inputs,
            options,
        )
        assert list(map(described, found.encodings)) == list(map(described, expected.encodings)), (inputs, options)
        on_kernels += ran_on_kernels(found)
    assert on_kernels > 250


def test_it_is_transformers_own_class_and_travels(pair, tmp_path):
    ours, theirs = pair
    assert isinstance(ours, type(theirs))
    for again in (pickle.loads(pickle.dumps(ours)), copy.deepcopy(ours)):
        assert ran_on_kernels(again("a fox")) and again("a fox") == ours("a fox")
    ours.save_pretrained(tmp_path)
    saved = transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert type(saved) is type(theirs) and saved(TEXTS[:5]) == ours(TEXTS[:5])
    batch = pickle.loads(pickle.dumps(ours(WORDS)))
    assert list(map(described, batch.encodings)) == list(map(described, theirs(WORDS).encodings))


def test_a_run_gives_the_tokenizer_that_made_it(shards, tok):
    batch = AutoTokenizer.from_pretrained(shards)(TEXTS[:5])
    assert ran_on_kernels(batch) and batch["input_ids"] == tok.ids(TEXTS[:5]).to_pylist()


@pytest.mark.parametrize("source", MODELS[:2])
def test_it_follows_each_change_to_the_tokenizer(source):
    def lower(tokenizer):
        if source == BERT:
            tokenizer.backend_tokenizer.normalizer.lowercase = True
        else:
            tokenizer.backend_tokenizer.normalizer = tokenizers.normalizers.Sequence(
                [tokenizers.normalizers.Lowercase()]
            )

    def retemplate(tokenizer):
        tokenizer._tokenizer.post_processor = tokenizers.processors.TemplateProcessing("$A")

    changes = [
        lower,
        lambda tokenizer: tokenizer.add_tokens(["Sunflowers"]),
        lambda tokenizer: tokenizer.add_tokens(["the"]),
        lambda tokenizer: tokenizer.backend_tokenizer.add_tokens(["ai"]),
        lambda tokenizer: copy.copy(tokenizer).add_tokens(["ot"]),
        lambda tokenizer: tokenizer.add_special_tokens({"pad_token": "<gap>"}),
        lambda tokenizer: setattr(tokenizer, "pad_token", "a"),
        retemplate,
    ]
    ours, theirs = both(source)
    texts = ["Sunflowers bathe <gap> a lot, SAID Bob", ""]
    for change in changes:
        before = ours(texts, padding=True)
        change(ours), change(theirs)
        after = ours(texts, padding=True)
        assert ran_on_kernels(after) and before != after == theirs(texts, padding=True)


def test_it_follows_a_setting_of_the_backends_model():
    tokenizer = AutoTokenizer.from_pretrained(BERT)
    tokenizer("Sunflowers")
    tokenizer.backend_tokenizer.model.max_input_chars_per_word = 5
    assert tokenizer("Sunflowers")["input_ids"] == [101, 100, 102]


def test_added_tokens_that_a_changed_normalizer_has_left_behind():
    ours, theirs = both(BERT)
    for tokenizer in (ours, theirs):
        tokenizer.add_tokens(["Sunflowers"])
        tokenizer("a")
        tokenizer.backend_tokenizer.normalizer.lowercase = True
    with pytest.warns(UserWarning, match="changed in place"):
        assert ours("Sunflowers") == theirs("Sunflowers")


def test_a_batch_keeps_its_tokens_when_the_tokenizer_changes_later():
    batches = []
    for tokenizer in both("FacebookAI/roberta-base", padding_side="left"):
        batches.append(tokenizer(["a <mask>", "a Sunflowers"], padding=True))
        tokenizer.padding_side = "right"
        tokenizer.add_tokens(["Sunflowers"])
    found, expected = ([encoding.tokens for encoding in batch.encodings + batch.encodings] for batch in batches)
    assert found == expected
    with pytest.raises(AttributeError, match="only be read"):
        batches[0].encodings[0].pad(10)


def test_wrong_input_gives_transformers_own_error():
    ours, theirs = both(BERT)
    for inputs in ([1], [["a", None]], [["a"], "b"], [["a"], ["b", "c"]], ["\ud800"], [[]]):
        with pytest.raises(Exception) as expected:
            theirs(*inputs)
        with pytest.raises(expected.type):
            ours(*inputs)


def test_a_tokenizer_that_we_do_not_run_natively_stays_as_it_is(tmp_path):
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "a": 1}, "?"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.UnicodeScripts()
    transformers.TokenizersBackend(tokenizer_object=backend).save_pretrained(tmp_path)
    with pytest.warns(UserWarning, match="transformers' own code"):
        tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    assert type(tokenizer) is transformers.TokenizersBackend and tokenizer.encode("a") == [1]


def test_threads_that_use_different_lengths_get_their_own_tokens():
    ours, theirs = both("FacebookAI/xlm-roberta-base")
    # An unknown token is spelled as in the text, which only transformers' backend can tell.
    texts = ["\U0001fae8 red fox " * 20] * 8
    lengths = [5, 9, 14, 20]
    expected = [theirs(texts, truncation=True, max_length=length).tokens(0) for length in lengths]
    with ThreadPoolExecutor(len(lengths)) as pool:
        found = pool.map(lambda length: ours(texts, truncation=True, max_length=length).tokens(0), lengths * 100)
        assert list(found) == expected * 100


@pytest.mark.parametrize("source", ["facebook/esm2_t6_8M_UR50D", "google/siglip-base-patch16-224"])
@pytest.mark.filterwarnings("ignore:This sequence already has")
def test_a_class_that_transformers_runs_in_python(source, monkeypatch):
    ours, theirs = both(source)
    texts = ["MKTAYIAK", "A photo of <b>2</b> cats, è\u0323 ΟΔΟΣ.", ""]
    calls = [
        {},
        {"padding": True, "return_tensors": "np"},
        {"padding": "max_length", "max_length": 6, "truncation": True},
    ]
    others = [(["K<unk>K"], {}), (texts, {"text_pair": texts}), (texts, {"return_special_tokens_mask": True})]

    def results(tokenizer, cases):
        return [{name: plain(value) for name, value in tokenizer(text, **keys).items()} for text, keys in cases]

    assert results(pickle.loads(pickle.dumps(ours)), others) == results(theirs, others)
    cases = [(text, keys) for text in (texts, texts[0]) for keys in calls]
    expected = results(theirs, cases)
    monkeypatch.setattr(type(theirs), "tokenize", None)
    assert results(ours, cases) == expected


def test_collators_and_the_trainer(tmp_path):
    ours, theirs = both(BERT)
    rows = [ours(text, padding="max_length", max_length=128, return_offsets_mapping=True) for text in TEXTS[:8]]
    for whole_words in (False, True):
        collate = transformers.DataCollatorForLanguageModeling
        masked = [
            collate(own, seed=1, whole_word_mask=whole_words, mask_replace_prob=1, random_replace_prob=0)
            for own in (ours, theirs)
        ]
        chosen = rows if whole_words else [{"input_ids": row["input_ids"]} for row in rows]
        torch.testing.assert_close(*(dict(collator(copy.deepcopy(chosen))) for collator in masked))
    data = datasets.Dataset.from_dict({"text": TEXTS[:8], "label": [0, 1] * 4}).map(lambda row: ours(row["text"]))
    model = tiny.model("bert", "AutoModelForSequenceClassification")
    arguments = transformers.TrainingArguments(tmp_path, use_cpu=True, max_steps=2, disable_tqdm=True)
    trainer = transformers.Trainer(model, arguments, train_dataset=data, processing_class=ours)
    assert isinstance(trainer.data_collator, transformers.DataCollatorWithPadding)
    assert np.isfinite(trainer.train().training_loss)


@pytest.mark.filterwarnings("error:.*couldn't be hashed")
def test_datasets_map_on_several_processes_keeps_its_cache():
    ours, theirs = both(BERT)
    before = datasets.fingerprint.Hasher.hash(ours)
    ours(TEXTS, padding=True)
    assert datasets.fingerprint.Hasher.hash(ours) == before == datasets.fingerprint.Hasher.hash(both(BERT)[0])

    def encode(rows):
        batch = ours(rows["text"])
        return {**batch, "is_ours": [ran_on_kernels(batch)] * len(rows["text"])}

    data = datasets.Dataset.from_dict({"text": TEXTS}).map(encode, batched=True, num_proc=2)
    assert data["input_ids"] == theirs(TEXTS)["input_ids"] and all(data["is_ours"])


@pytest.mark.parametrize(
    ("task", "head", "options"),
    [
        ("text-classification", "AutoModelForSequenceClassification", {}),
        ("token-classification", "AutoModelForTokenClassification", {"aggregation_strategy": "first"}),
        ("token-classification", "AutoModelForTokenClassification", {"aggregation_strategy": "simple", "stride": 4}),
    ],
)
def test_pipelines(task, head, options):
    model = tiny.model("bert", head).eval()
    found, expected = (
        transformers.pipeline(task, model, tokenizer=own, **options)(TEXTS[:9])
        for own in both(BERT, model_max_length=24 if "stride" in options else 512)
    )
    assert found == expected and all(found)


def test_sentence_transformers():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = SentenceTransformer(name, device="cpu")
    expected = model.encode([*TEXTS[:9], "long " * 400])
    model[0].processor = AutoTokenizer.from_pretrained(name, model_max_length=model.max_seq_length)
    assert ran_on_kernels(model.tokenizer("a"))
    np.testing.assert_array_equal(model.encode([*TEXTS[:9], "long " * 400]), expected)
