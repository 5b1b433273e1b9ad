"""The typed keyword arguments are those that the native code takes."""

import re

import pytest
import wordpiece_arrow
from mypy import api
from wordpiece_arrow import _options, options

# Python spells these otherwise, or names them in a signature.
SPELLED_OTHERWISE = {
    "with",
    "keep",
    "like",
    "types",
    "columns",
    "prefix",
    "prefixes",
    "label_names",
    "special_tokens",
    "seed",
    "rank",
    "world_size",
}


@pytest.mark.parametrize(
    ("typed", "call", "named"),
    [
        (options.TokenizerSettings, lambda shards: wordpiece_arrow.Tokenizer(wrong=1), set()),
        (options.WindowOptions, lambda shards: wordpiece_arrow.Tokenizer().windows("a", wrong=1), set()),
        (options.JobOptions, lambda shards: wordpiece_arrow.encode_files("a", "b", wrong=1), {"column"}),
        (options.TrainOptions, lambda shards: wordpiece_arrow.train("a", wrong=1), set()),
        (options.CompareOptions, lambda shards: wordpiece_arrow.compare("a", wrong=1), set()),
        (options.LoaderOptions, lambda shards: wordpiece_arrow.Loader(shards, wrong=1), {"separate_documents"}),
    ],
)
def test_each_native_option_has_a_type(shards, typed, call, named):
    with pytest.raises(ValueError, match="the options are") as refusal:
        call(shards)
    native = set(re.findall(r"\w+", str(refusal.value).split("the options are")[1])) - SPELLED_OTHERWISE - named
    taken_out_first = {*_options.EXTRAS, *options.LoadSettings.__annotations__}
    assert native <= set(typed.__annotations__) <= native | taken_out_first


def test_mypy_finds_a_wrong_name_and_a_wrong_value(tmp_path):
    program = """
import wordpiece_arrow
wordpiece_arrow.Tokenizer(ignore_case=True).encode(["a"], padding="longest", return_tensors="np")["input_ids"]
wordpiece_arrow.encode_files("a", "b", context_sise=8)
wordpiece_arrow.Loader("a", padding="widest")
"""
    report, _, _ = api.run(["--config-file=", "--ignore-missing-imports", f"--cache-dir={tmp_path}", "-c", program])
    assert re.findall(r"<string>:(\d+): error", report) == ["4", "5"], report
