"""The keyword arguments that each call takes, for editors and type checkers.

docs/tokenizer.md, docs/inputs.md, docs/jobs.md and docs/loader.md say what they mean. None is always the default.
"""

# This file is written by: WRITE_PYTHON_TYPES=1 cargo test --lib python_types
# ruff: noqa: E501
# fmt: off

from typing import Literal, TypeAlias, TypedDict

Tensors: TypeAlias = Literal["np", "pt"]


class LoadSettings(TypedDict, total=False):
    ignore_case: bool | None
    strip_accents: bool | None
    add_prefix_space: bool | None
    pad_token: str | None
    start_token: str | None
    unknown_token: str | None
    separator_token: str | None
    mask_token: str | None


class TokenizerSettings(LoadSettings, total=False):
    context_size: int | None


class TextOptions(TypedDict, total=False):
    add_special_tokens: bool | None
    split_special_tokens: bool | None


class IdOptions(TextOptions, total=False):
    context_size: int | None
    max_length: int | None
    padding: Literal["none", "max_length", "longest"] | None
    pad_to_multiple_of: int | None
    padding_side: Literal["right", "left"] | None
    truncation: Literal["longest_first", "only_first", "only_second", "none"] | None
    truncation_side: Literal["right", "left"] | None
    whole_words: bool | None
    whole_sentences: bool | None
    prefix: str | None


class EncodeOptions(IdOptions, total=False):
    offset_mapping: bool | None
    word_ids: bool | None
    sequence_ids: bool | None
    special_tokens_mask: bool | None
    position_ids: bool | None
    length: bool | None
    source_file: bool | None
    source_row: bool | None
    window_text: bool | None
    char_start: bool | None
    char_end: bool | None
    offset_unit: Literal["code_points", "bytes"] | None


class WindowOptions(EncodeOptions, total=False):
    overlap: int | None


class SqlOptions(LoadSettings, total=False):
    context_size: int | None
    max_length: int | None
    padding: Literal["none", "max_length", "longest"] | None
    pad_to_multiple_of: int | None
    padding_side: Literal["right", "left"] | None
    truncation: Literal["longest_first", "only_first", "only_second", "none"] | None
    truncation_side: Literal["right", "left"] | None
    overlap: int | None
    whole_words: bool | None
    whole_sentences: bool | None
    add_special_tokens: bool | None
    split_special_tokens: bool | None
    offset_mapping: bool | None
    word_ids: bool | None
    sequence_ids: bool | None
    special_tokens_mask: bool | None
    position_ids: bool | None
    length: bool | None
    source_file: bool | None
    source_row: bool | None
    window_text: bool | None
    char_start: bool | None
    char_end: bool | None
    offset_unit: Literal["code_points", "bytes"] | None
    skip_special_tokens: bool | None


class ReadOptions(TypedDict, total=False):
    template: str | None
    input_format: Literal["parquet", "jsonl", "csv", "tsv", "text", "json", "arrow", "conll", "squad", "zip", "excel"] | None
    sheet: str | None
    encoding: str | None
    delimiter: str | None
    quoting: bool | None
    escape: str | None
    line_ends: Literal["any", "lf", "cr"] | None
    word_field: int | None
    tag_field: int | None
    lists: Literal["words", "text", "rows"] | None
    keep_blank_lines: bool | None
    header: bool | None
    all_varchar: bool | None
    on_bad_row: Literal["fail", "skip"] | None


class JobOptions(ReadOptions, LoadSettings, total=False):
    overwrite: bool | None
    append: bool | None
    splits: Literal["auto", "none"] | None
    hold_out_by: str | None
    hold_out_seed: int | None
    shard_size: int | str | None
    compression: Literal["snappy", "zstd", "none"] | None
    threads: int | None
    pair_column: str | None
    label_column: str | None
    label_separator: str | None
    answer_column: str | None
    min_tokens: int | None
    max_tokens: int | None
    on_null: Literal["empty", "skip", "fail"] | None
    pack: bool | None
    whole_documents: bool | None
    end_token: str | None
    padding: Literal["none", "max_length", "longest"] | None
    pad_to_multiple_of: int | None
    padding_side: Literal["right", "left"] | None
    truncation: Literal["longest_first", "only_first", "only_second", "none"] | None
    truncation_side: Literal["right", "left"] | None
    overlap: int | None
    whole_words: bool | None
    whole_sentences: bool | None
    add_special_tokens: bool | None
    split_special_tokens: bool | None
    offset_mapping: bool | None
    word_ids: bool | None
    sequence_ids: bool | None
    special_tokens_mask: bool | None
    position_ids: bool | None
    length: bool | None
    source_file: bool | None
    source_row: bool | None
    window_text: bool | None
    char_start: bool | None
    char_end: bool | None
    offset_unit: Literal["code_points", "bytes"] | None


class TrainOptions(ReadOptions, total=False):
    column: str | None
    algorithm: Literal["wordpiece", "bpe", "unigram", "word", "char"] | None
    score: Literal["frequency", "likelihood"] | None
    min_frequency: int | None
    limit_alphabet: int | None
    max_words: int | None
    ignore_case: bool | None
    strip_accents: bool | None
    count_column: str | None
    threads: int | None


class CompareOptions(ReadOptions, total=False):
    column: str | None
    by: str | None
    threads: int | None


class LoaderOptions(LoadSettings, total=False):
    remainder: Literal["repeat", "drop"] | None
    drop_last: bool | None
    shuffle_bytes: int | str | None
    group_by_length: bool | None
    padding: Literal["none", "max_length", "longest"] | None
    pad_to_multiple_of: int | None
    pad_id: int | None
    mlm: bool | None
    mlm_probability: float | None
    whole_word_mask: bool | None
    mask_at_least_one: bool | None
    first_position: int | None
    shuffle_row_groups: int | None
