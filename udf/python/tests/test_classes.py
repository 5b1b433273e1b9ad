"""Each tokenizer class of transformers agrees with ours, is refused by name, or departs as the docs say."""

import inspect
import io
import json
import pickle
import random
import re
import string

import pytest
import sentencepiece
import tokenizers
import transformers
import wordpiece_arrow
from conftest import ROOT
from transformers import AutoTokenizer
from transformers.models.auto.tokenization_auto import TOKENIZER_MAPPING_NAMES, tokenizer_class_from_name

pytestmark = pytest.mark.filterwarnings("ignore")

WORDS = ["the", "red", "fox", "Red", "foxes", "one", "two", "three", "it's", "café", "12", "345", "and/or", "森林", "."]
TEXTS = [
    "The red fox.",
    " a",
    "  red  fox ",
    "one\n\ntwo\tthree",
    "I'LL ``say'' 1234567 cafe\u0301 ﬁx",
    "and/or <b>森林ガス</b> 🫨",
    "ΟΔΟΣ",
    "",
]
SPECIAL = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "[CLS]", "[SEP]", "[PAD]", "[UNK]", "[MASK]", "<|endoftext|>"]
CONFIG = "tokenizer_config.json"
# They hold other tokenizers, or stand for no class of their own.
NO_CLASSES = {"MistralCommonBackend", "RagTokenizer", "TokenizersBackend", "PreTrainedTokenizerFast"}
CLASSES = sorted({name.removesuffix("Fast") for name in TOKENIZER_MAPPING_NAMES.values() if name} - NO_CLASSES)


def corpus():
    draw = random.Random(1)
    return [" ".join(draw.choices(WORDS, k=8)) for _ in range(200)] + [string.printable]


def train_pieces(algorithm, **settings):
    model = io.BytesIO()
    size = 130 + 256 * settings.get("byte_fallback", False)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(corpus()),
        model_writer=model,
        model_type=algorithm,
        vocab_size=size,
        hard_vocab_limit=False,
        character_coverage=1.0,
        minloglevel=2,
        **settings,
    )
    return model.getvalue()


def small_vocabulary(algorithm):
    """The arguments from which a class builds itself. Each letter is there with every usual affix."""
    letters = sorted({*"".join(TEXTS + WORDS), *tokenizers.pre_tokenizers.ByteLevel.alphabet(), "▁"} - {"🫨"})
    merges = [(start, word[0]) for start in "▁Ġ" for word in ("red", "fox", "the")] + [
        ("e", "d"),
        ("o", "x"),
        ("1", "2"),
    ]
    merges += [("▁", "▁"), ("Ġ", "Ġ"), ("Ċ", "Ċ"), ("/", "o"), ("'", "L")]
    tokens = [*SPECIAL, *letters, *("".join(merge) for merge in merges), *(f"<0x{byte:02X}>" for byte in range(256))]
    tokens += [f"##{letter}" for letter in letters] + [f"{letter}</w>" for letter in letters]
    if algorithm == "Unigram":
        return {"vocab": [(token, 0.0 if token in SPECIAL else -1.0 - id / 1024) for id, token in enumerate(tokens)]}
    return {"vocab": {token: id for id, token in enumerate(tokens)}} | (
        {"merges": merges} if algorithm == "BPE" else {}
    )


def edit(path, **keys):
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | keys))


def assert_agrees(folder):
    theirs = AutoTokenizer.from_pretrained(folder)
    ours = wordpiece_arrow.Tokenizer(folder)
    assert ours.engine.startswith("native")
    special = theirs.all_special_tokens[-1]
    texts = TEXTS + ([f"red{special}fox {special} red"] if theirs.is_fast else [])
    names = ["input_ids", "token_type_ids", *(["offset_mapping"] if theirs.is_fast else [])]
    # The classes for documents take boxes with their words, and leave the text itself to their base class.
    encode = transformers.TokenizersBackend._encode_plus if theirs.is_fast else type(theirs)._encode_plus
    for text, pair in [(text, None) for text in texts] + [("red fox", "one two")]:
        asked = {"return_token_type_ids": True, "return_offsets_mapping": "offset_mapping" in names}
        expected = encode(theirs, text, pair, **asked)
        got = ours.encode([text], pair and [pair], truncation="none", offset_mapping=True).to_pylist()[0]
        for name in names if theirs.is_fast else ["input_ids"]:
            assert got[name] == json.loads(json.dumps(expected[name])), f"{name} of {text!r}"
    assert ours.padding_side == theirs.padding_side
    assert pickle.loads(pickle.dumps(ours)) == ours


def assert_departs_as_documented(name, folder):
    with pytest.raises(AssertionError):
        assert_agrees(folder)
    page = (ROOT / "docs/tokenizer.md").read_text()
    assert f"`{name}`" in page.partition("### Where transformers is not followed")[2].partition("\n#")[0]


def reads_tokenizer_json(name):
    try:
        kind = tokenizer_class_from_name(name)
        return issubclass(kind, transformers.TokenizersBackend) and name not in ("RoFormerTokenizer", "CpmTokenizer")
    except (ImportError, TypeError):
        return False


def save_small(name, folder):
    kind = tokenizer_class_from_name(name)
    algorithm = re.search(r"\b(Unigram|WordPiece|BPE)\(", inspect.getsource(kind))
    algorithm = algorithm[1] if algorithm else getattr(kind.model, "__name__", "BPE")
    arguments = small_vocabulary(algorithm)
    needs = {"tags_dict": {}, "entity_vocab": {token: 0 for token in ("[UNK]", "[PAD]", "[MASK]", "[MASK2]")}}
    arguments |= {key: value for key, value in needs.items() if key in inspect.signature(kind.__init__).parameters}
    kind(**arguments).save_pretrained(folder)


@pytest.mark.parametrize("name", list(filter(reads_tokenizer_json, CLASSES)))
def test_a_class_means_what_it_means_to_transformers(tmp_path, name):
    save_small(name, tmp_path)
    if name == "DPRQuestionEncoderTokenizer":
        assert_departs_as_documented(name, tmp_path)
    else:
        assert_agrees(tmp_path)


OLDER_SPACES = [
    {
        "normalizer": {
            "type": "Sequence",
            "normalizers": [
                {"type": "Strip", "strip_left": True, "strip_right": True},
                {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": "▁"},
            ],
        },
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "add_prefix_space": True},
    },
    {
        "normalizer": {
            "type": "Sequence",
            "normalizers": [
                {"type": "Prepend", "prepend": "▁"},
                {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
            ],
        },
        "pre_tokenizer": None,
    },
]
MARKING = """Albert Barthez BigBird Camembert CodeLlama DebertaV2 Ergo Gemma Llama MBart MBart50 Nllb Pegasus RemBert
Siglip2 T5 XGLM XLMRoberta XLNet"""


@pytest.mark.parametrize("steps", OLDER_SPACES)
@pytest.mark.parametrize("name", MARKING.split())
def test_a_class_deals_with_spaces_in_its_own_way_whatever_an_older_file_says(tmp_path, name, steps):
    save_small(f"{name}Tokenizer", tmp_path)
    edit(tmp_path / "tokenizer.json", **steps)
    assert_agrees(tmp_path)


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("Llama", {"legacy": True}),
        ("Llama", {"add_prefix_space": False}),
        ("Albert", {"do_lower_case": False, "keep_accents": True}),
        ("RemBert", {"do_lower_case": True, "keep_accents": False, "add_prefix_space": False}),
        ("DebertaV2", {"do_lower_case": True, "split_by_punct": True}),
        ("MBart", {"src_lang": "de_DE"}),
        ("Nllb", {"src_lang": "deu_Latn", "legacy_behaviour": True}),
    ],
)
def test_a_class_obeys_its_keys(tmp_path, name, keys):
    save_small(f"{name}Tokenizer", tmp_path)
    edit(tmp_path / CONFIG, **keys)
    assert_agrees(tmp_path)


@pytest.mark.parametrize(
    "name", sorted(set(CLASSES) - set(filter(reads_tokenizer_json, CLASSES)) - {"EsmTokenizer", "SiglipTokenizer"})
)
def test_a_class_with_code_of_its_own_is_refused_by_name(tmp_path, name):
    save_small("BertTokenizer", tmp_path)
    edit(tmp_path / CONFIG, tokenizer_class=name)
    with pytest.raises(ValueError, match=name):
        wordpiece_arrow.Tokenizer(tmp_path)


@pytest.mark.parametrize(
    "name", ["CLIP", "CodeGen", "Cohere", "Deberta", "GPT2", "Herbert", "OpenAIGPT", "Qwen2", "Roberta"]
)
def test_merges_alone(tmp_path, name):
    arguments = small_vocabulary("BPE")
    vocab = arguments["vocab"]
    for token in (
        "<|startoftext|>",
        "<BOS_TOKEN>",
        "<|END_OF_TURN_TOKEN|>",
        "<UNK>",
        "<PAD>",
        "<CLS>",
        "<SEP>",
        "<MASK_TOKEN>",
    ):
        vocab[token] = len(vocab)
    (tmp_path / "vocab.json").write_text(json.dumps(vocab))
    (tmp_path / "merges.txt").write_text(
        "#version: 0.2\n" + "".join(" ".join(pair) + "\n" for pair in arguments["merges"])
    )
    edit(tmp_path / CONFIG, tokenizer_class=f"{name}Tokenizer")
    assert_agrees(tmp_path)


ALBERTS_IDS = {"pad_id": 0, "unk_id": 1, "bos_id": -1, "eos_id": -1, "control_symbols": ["[CLS]", "[SEP]", "[MASK]"]}
T5S_IDS = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
LIKE_LLAMA = {"byte_fallback": True, "normalization_rule_name": "identity", "remove_extra_whitespaces": False}


@pytest.mark.parametrize(
    ("name", "file", "algorithm", "settings", "keys"),
    [
        ("AlbertTokenizer", "spiece.model", "unigram", ALBERTS_IDS, {}),
        ("BigBirdTokenizer", "spiece.model", "unigram", {"control_symbols": ["[CLS]", "[SEP]"]}, {}),
        ("CamembertTokenizer", "sentencepiece.bpe.model", "unigram", {}, {}),
        ("DebertaV2Tokenizer", "spm.model", "unigram", ALBERTS_IDS | {"unk_piece": "[UNK]", "pad_piece": "[PAD]"}, {}),
        ("SiglipTokenizer", "spiece.model", "unigram", T5S_IDS | {"byte_fallback": True}, {}),
        ("T5Tokenizer", "spiece.model", "unigram", T5S_IDS, {}),
        ("XLMRobertaTokenizer", "sentencepiece.bpe.model", "unigram", {}, {}),
        ("XLNetTokenizer", "spiece.model", "unigram", {"control_symbols": ["<cls>", "<sep>", "<pad>", "<mask>"]}, {}),
        (
            "LlamaTokenizer",
            "tokenizer.model",
            "bpe",
            LIKE_LLAMA | {"user_defined_symbols": ["<b>"]},
            {"add_bos_token": True},
        ),
        (
            "TokenizersBackend",
            "tokenizer.model",
            "bpe",
            LIKE_LLAMA | {"user_defined_symbols": ["<b>"]},
            {"add_bos_token": True},
        ),
        ("TokenizersBackend", "tokenizer.model", "bpe", {}, {"legacy": False}),
        ("TokenizersBackend", "tokenizer.model", "unigram", {}, {}),
    ],
)
def test_a_sentencepiece_model_alone(tmp_path, name, file, algorithm, settings, keys):
    (tmp_path / file).write_bytes(train_pieces(algorithm, **settings))
    edit(tmp_path / CONFIG, tokenizer_class=name, **keys)
    assert_agrees(tmp_path)
    assert wordpiece_arrow.Tokenizer(tmp_path / file) == wordpiece_arrow.Tokenizer(tmp_path)


def test_rembert_keeps_its_special_tokens(tmp_path):
    (tmp_path / "sentencepiece.model").write_bytes(train_pieces("unigram", **ALBERTS_IDS | {"pad_id": 1, "unk_id": 2}))
    edit(tmp_path / CONFIG, tokenizer_class="RemBertTokenizer")
    assert_departs_as_documented("RemBertTokenizer", tmp_path)
    theirs = AutoTokenizer.from_pretrained(tmp_path)
    expected = [[theirs.cls_token_id, *ids, theirs.sep_token_id] for ids in theirs(TEXTS).input_ids]
    assert wordpiece_arrow.Tokenizer(tmp_path).ids(TEXTS).to_pylist() == expected


@pytest.mark.parametrize("kept", [0, 10, 1000, -10])
def test_a_sentencepiece_model_that_is_cut_short_is_refused(tmp_path, kept):
    (tmp_path / "spm.model").write_bytes(train_pieces("unigram")[:kept])
    with pytest.raises(ValueError, match=r"spm\.model.*cut short"):
        wordpiece_arrow.Tokenizer(tmp_path)


@pytest.mark.parametrize("keys", [{}, {"eos_token": None}])
def test_proteins_and_dna(tmp_path, keys):
    tokens = ["<cls>", "<pad>", "<eos>", "<unk>", "ACGTAC", "TTTTTT", *"ACGTMK.-", "<null_1>", "<mask>"]
    (tmp_path / "vocab.txt").write_text("\n".join(tokens))
    edit(tmp_path / CONFIG, tokenizer_class="EsmTokenizer", **keys)
    texts = ["MKTA", "M K\nT", "ACGTACGTTTTTTTA", "AxyzC x y\x1cz<mask>K<null_1>", ""]
    ours = wordpiece_arrow.Tokenizer(tmp_path)
    assert ours.ids(texts).to_pylist() == AutoTokenizer.from_pretrained(tmp_path)(texts).input_ids


def test_a_folder_without_a_vocabulary_says_what_it_holds_and_what_to_do(tmp_path):
    (tmp_path / "tekken.json").write_text("{}")
    with pytest.raises(FileNotFoundError, match=r"only \"tekken\.json\".*save_pretrained"):
        wordpiece_arrow.Tokenizer(tmp_path)


@pytest.mark.parametrize("name", ["tokenizer.json", "vocab.txt", "vocab.json", "spm.model"])
def test_a_pointer_of_git_lfs_is_named(tmp_path, name):
    (tmp_path / name).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
    with pytest.raises(ValueError, match="Git LFS"):
        wordpiece_arrow.Tokenizer(tmp_path)


def test_siglip_decodes_its_bytes():
    tokenizer = wordpiece_arrow.Tokenizer("google/siglip-base-patch16-224")
    assert tokenizer.decode(tokenizer.ids(["A 父, 🙂"])).to_pylist() == ["a 父 🙂"]


@pytest.mark.parametrize(("name", "key"), [("WhisperTokenizer", "language"), ("NllbTokenizer", "src_lang")])
def test_a_language_that_the_template_cannot_have_is_refused(tmp_path, name, key):
    save_small(name, tmp_path)
    edit(tmp_path / CONFIG, **{key: "french"})
    with pytest.raises(ValueError, match=key):
        wordpiece_arrow.Tokenizer(tmp_path)
