"""The typed keyword arguments are those that the native code takes."""

import inspect
import re

import pytest
import wordpiece_arrow
from mypy import api
from wordpiece_arrow import _options, options

# Python has other keywords for these: one for each extra column, and `column` and `prefix`, which take lists.
SPELLED_OTHERWISE = {"with", "columns", "prefixes"}


@pytest.mark.parametrize(
    ("typed", "function", "arguments"),
    [
        (options.TokenizerSettings, wordpiece_arrow.Tokenizer, []),
        (options.WindowOptions, wordpiece_arrow.Tokenizer().windows, ["a"]),
        (options.JobOptions, wordpiece_arrow.encode_files, ["a", "b"]),
        (options.TrainOptions, wordpiece_arrow.train, ["a"]),
        (options.CompareOptions, wordpiece_arrow.compare, ["a"]),
        (options.LoaderOptions, wordpiece_arrow.Loader, ["a"]),
    ],
)
def test_each_native_option_has_a_type(typed, function, arguments):
    with pytest.raises(ValueError, match="the options are") as refusal:
        function(*arguments, wrong=1)
    native = set(re.findall(r"\w+", str(refusal.value).split("the options are")[1]))
    in_table = native - SPELLED_OTHERWISE - set(inspect.signature(function).parameters)
    taken_out_first = {*_options.EXTRAS, *options.LoadSettings.__annotations__}
    assert in_table <= set(typed.__annotations__) <= in_table | taken_out_first


def test_mypy_finds_a_wrong_name_and_a_wrong_value(tmp_path):
    program = """
import wordpiece_arrow
wordpiece_arrow.Tokenizer(ignore_case=True).encode(["a"], padding="longest", return_tensors="np")["input_ids"]
wordpiece_arrow.encode_files("a", "b", context_sise=8)
wordpiece_arrow.Loader("a", padding="widest")
"""
    report, _, _ = api.run(["--config-file=", "--ignore-missing-imports", f"--cache-dir={tmp_path}", "-c", program])
    assert re.findall(r"<string>:(\d+): error", report) == ["4", "5"], report
