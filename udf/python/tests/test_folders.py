"""A model folder gives what transformers' AutoTokenizer gives, and saving or pickling loses nothing."""

import json
import pickle
import shutil

import pytest
import transformers
import wordpiece_arrow
from huggingface_hub import hf_hub_download
from transformers import AutoTokenizer

BERT = "google-bert/bert-base-uncased"
ROBERTA = "FacebookAI/roberta-base"
CONFIG = "tokenizer_config.json"
FILES = {BERT: ["tokenizer.json", "vocab.txt"], ROBERTA: ["tokenizer.json", "vocab.json", "merges.txt"]}
CLASSES = {BERT: "BertTokenizer", ROBERTA: "RobertaTokenizer"}
TEXTS = ["Crème Brûlée", "東京 qzx <ent> x[unused3]y", "one [SEP] two </s>", "word " * 30, ""]
ENTITY = {"content": "<ent>", "special": True, "normalized": False}
# The model, and the keys to add to each of its files. None leaves a file out.
CASES = {
    "nothing stated": (BERT, {}),
    "cased": (BERT, {CONFIG: {"do_lower_case": False}}),
    "accents kept": (BERT, {CONFIG: {"strip_accents": False}}),
    "ideographs joined": (BERT, {CONFIG: {"tokenize_chinese_chars": False}}),
    "left sides": (BERT, {CONFIG: {"padding_side": "left", "truncation_side": "left"}}),
    "special tokens split": (BERT, {CONFIG: {"split_special_tokens": True}}),
    "added tokens": (BERT, {"added_tokens.json": {"qzx": 30522}}),
    "added tokens decoder": (BERT, {CONFIG: {"added_tokens_decoder": {"30522": ENTITY}}}),
    "special tokens map": (BERT, {"special_tokens_map.json": {"additional_special_tokens": ["[unused3]"]}}),
    "a named token": (BERT, {CONFIG: {"bos_token": "<ent>"}}),
    "vocab.txt alone": (BERT, {"tokenizer.json": None, CONFIG: {"never_split": ["[SEP]"]}}),
    "class in config.json": (BERT, {"tokenizer.json": None, CONFIG: None, "config.json": {"model_type": "bert"}}),
    "ModernBERT's class is generic": (
        BERT,
        {CONFIG: {"do_lower_case": False, "pad_token": "[PAD]"}, "config.json": {"model_type": "modernbert"}},
    ),
    "prefix space": (ROBERTA, {CONFIG: {"add_prefix_space": True}}),
    "merges alone": (ROBERTA, {"tokenizer.json": None}),
}


def make_folder(folder, model, changes):
    for name in FILES[model]:
        shutil.copyfile(hf_hub_download(model, name), folder / name)
    (folder / CONFIG).write_text(json.dumps({"tokenizer_class": CLASSES[model]}))
    for name, keys in changes.items():
        path = folder / name
        if keys is None:
            path.unlink()
        else:
            path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | keys))
    return folder


def their_ids(folder):
    return AutoTokenizer.from_pretrained(folder)(TEXTS, max_length=20, truncation=True, padding="max_length").input_ids


def our_ids(tokenizer):
    return tokenizer.ids(TEXTS, context_size=20, padding="max_length").to_pylist()


@pytest.mark.parametrize("case", CASES)
def test_a_folder_gives_the_ids_of_transformers_and_so_does_its_copy(tmp_path, case):
    expected = their_ids(make_folder(tmp_path, *CASES[case]))
    tokenizer = wordpiece_arrow.Tokenizer(tmp_path)
    assert our_ids(tokenizer) == expected
    assert our_ids(pickle.loads(pickle.dumps(tokenizer))) == expected
    tokenizer.save(tmp_path / "saved")
    assert wordpiece_arrow.Tokenizer(tmp_path / "saved") == tokenizer
    assert their_ids(tmp_path / "saved") == expected


def test_a_setting_beats_the_folder(tmp_path):
    make_folder(tmp_path, BERT, {CONFIG: {"do_lower_case": False}})
    assert wordpiece_arrow.Tokenizer(tmp_path, ignore_case=True).tokenize("Red").to_pylist() == [["red"]]


@pytest.mark.parametrize(("keys", "size"), [({"max_len": 77}, 77), ({"model_max_length": float("inf")}, 512)])
def test_lengths(tmp_path, keys, size):
    assert wordpiece_arrow.Tokenizer(make_folder(tmp_path, BERT, {CONFIG: keys})).context_size == size


def test_a_word_splitter_that_we_lack_is_refused_by_name(tmp_path):
    keys = {"tokenizer_class": "BertJapaneseTokenizer", "word_tokenizer_type": "mecab"}
    with pytest.raises(ValueError, match=r"(?i)mecab"):
        wordpiece_arrow.Tokenizer(make_folder(tmp_path, BERT, {CONFIG: keys}))


def test_saving_and_pickling_keep_named_tokens_and_a_large_context(tmp_path):
    tokenizer = wordpiece_arrow.Tokenizer(make_folder(tmp_path, ROBERTA, {}), context_size=2_000_000)
    tokenizer.save(tmp_path / "saved")
    theirs = AutoTokenizer.from_pretrained(tmp_path / "saved")
    assert (theirs.unk_token, theirs.bos_token, theirs.eos_token) == ("<unk>", "<s>", "</s>")
    assert pickle.loads(pickle.dumps(tokenizer)).context_size == 2_000_000
    assert wordpiece_arrow.Tokenizer(tmp_path / "saved").context_size == 2_000_000


@pytest.mark.filterwarnings("error::UserWarning")
def test_split_words_get_their_space_unless_the_caller_says_no(tmp_path):
    make_folder(tmp_path, ROBERTA, {})
    for settings, expected in [({}, ["Ġred", "Ġfox"]), ({"add_prefix_space": False}, ["red", "fox"])]:
        tokenizer = wordpiece_arrow.Tokenizer(tmp_path, **settings)
        for ours in tokenizer, pickle.loads(pickle.dumps(tokenizer)):
            assert ours.tokenize([["red", "fox"]]).to_pylist() == [expected]
            assert ours.tokenize(["red fox"]).to_pylist() == [["red", "Ġfox"]]


@pytest.mark.parametrize(
    ("model", "context_size", "first_position"),
    [
        ("sentence-transformers/all-MiniLM-L6-v2", 256, 0),
        ("sentence-transformers/all-mpnet-base-v2", 384, 2),
        (ROBERTA, 512, 2),
        ("openai-community/gpt2", 1024, 0),
    ],
)
def test_a_models_length_and_positions_survive_saving_and_pickling(tmp_path, model, context_size, first_position):
    tokenizer = wordpiece_arrow.Tokenizer(model)
    tokenizer.save(tmp_path)
    for ours in tokenizer, pickle.loads(pickle.dumps(tokenizer)), wordpiece_arrow.Tokenizer(tmp_path):
        assert (ours.context_size, ours.first_position) == (context_size, first_position)
        assert ours.encode(["fox"], position_ids=True)["position_ids"][0][0].as_py() == first_position


@pytest.mark.parametrize("algorithm", ["wordpiece", "bpe", "unigram", "word", "char"])
@pytest.mark.filterwarnings("ignore:the input yields only")
def test_a_trained_vocabulary_keeps_accents_in_transformers_too(tmp_path, algorithm):
    words = ["कुल", "कल", "ガス", "カス"]
    tokenizer = wordpiece_arrow.train({"text": words}, vocab_size=50, algorithm=algorithm)
    tokenizer.save(tmp_path)
    ids = tokenizer.ids(words).to_pylist()
    assert len(set(map(tuple, ids))) == len(words)
    assert ids == AutoTokenizer.from_pretrained(tmp_path)(words).input_ids


@pytest.mark.parametrize("scheme", ["always", "first", "never"])
@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("T5Tokenizer", {"legacy": False}),
        ("T5Tokenizer", {"add_prefix_space": False}),
        ("XLMRobertaTokenizer", {}),
        ("CamembertTokenizer", {}),
        ("AlbertTokenizer", {}),
        ("DebertaV2Tokenizer", {"add_prefix_space": True}),
        ("DebertaV2Tokenizer", {"add_prefix_space": False}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*add_prefix_space")
def test_a_class_marks_words_as_in_transformers_whatever_its_file_says(tmp_path, name, keys, scheme):
    pieces = ["<pad>", "</s>", "<unk>", "<s>", "[CLS]", "[SEP]", "▁", "▁red", "▁fox", "red", "fox"]
    getattr(transformers, name)(vocab=[(piece, -1.0) for piece in pieces]).save_pretrained(tmp_path)
    file = json.loads((tmp_path / "tokenizer.json").read_text())
    file["pre_tokenizer"] = file["decoder"] = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme}
    (tmp_path / "tokenizer.json").write_text(json.dumps(file))
    (tmp_path / CONFIG).write_text(json.dumps(json.loads((tmp_path / CONFIG).read_text()) | keys))

    theirs = AutoTokenizer.from_pretrained(tmp_path)
    texts = ["red fox", " red  fox ", f"red{theirs.eos_token}fox {theirs.eos_token} red"]
    tokenizer = wordpiece_arrow.Tokenizer(tmp_path)
    for ours in tokenizer, pickle.loads(pickle.dumps(tokenizer)):
        assert ours.ids(texts).to_pylist() == theirs(texts).input_ids


def test_merges_with_any_line_ends_load_and_too_few_are_refused(tmp_path):
    expected = wordpiece_arrow.Tokenizer(make_folder(tmp_path, ROBERTA, {"tokenizer.json": None}))
    merges = tmp_path / "merges.txt"
    merges.write_bytes(merges.read_bytes().replace(b"\n", b" \r"))
    assert wordpiece_arrow.Tokenizer(tmp_path) == expected
    merges.write_bytes(b"\n".join(merges.read_bytes().splitlines()[:6000]))
    with pytest.raises(ValueError, match="cut short"):
        wordpiece_arrow.Tokenizer(tmp_path)
    merges.write_bytes(b"")
    with pytest.raises(ValueError, match="no merges"):
        wordpiece_arrow.Tokenizer(tmp_path)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [({"model_max_length": "8"}, "must be a number"), ({"z_token": "<z>", "a_token": "<a>"}, "a_token and z_token")],
)
def test_a_config_that_leaves_the_ids_in_doubt_is_refused(tmp_path, keys, cause):
    with pytest.raises(ValueError, match=cause):
        wordpiece_arrow.Tokenizer(make_folder(tmp_path, BERT, {CONFIG: keys}))
