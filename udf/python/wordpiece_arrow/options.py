"""The keyword arguments that each call takes, for editors and type checkers.

docs/tokenizer.md, docs/inputs.md, docs/jobs.md and docs/loader.md say what they mean. None is always the default.
"""

from typing import Literal, TypeAlias, TypedDict

Side: TypeAlias = Literal["right", "left"]
Padding: TypeAlias = Literal["none", "max_length", "longest"]
Truncation: TypeAlias = Literal["longest_first", "only_first", "only_second", "none"]
InputFormat: TypeAlias = Literal["parquet", "arrow", "json", "jsonl", "csv", "tsv", "text", "conll", "squad"]
Tensors: TypeAlias = Literal["np", "pt"]


class CaseSettings(TypedDict, total=False):
    ignore_case: bool | None
    strip_accents: bool | None


class LoadSettings(CaseSettings, total=False):
    """What changes a tokenizer that a call loads by name."""

    add_prefix_space: bool | None
    pad_token: str | None
    start_token: str | None
    unknown_token: str | None
    separator_token: str | None
    mask_token: str | None


class TokenizerSettings(LoadSettings, total=False):
    context_size: int | None


class TextOptions(TypedDict, total=False):
    """Of `count`, `tokenize` and `words`."""

    add_special_tokens: bool | None
    split_special_tokens: bool | None


class IdOptions(TextOptions, total=False):
    context_size: int | None
    max_length: int | None
    padding: Padding | None
    pad_to_multiple_of: int | None
    padding_side: Side | None
    truncation: Truncation | None
    truncation_side: Side | None
    whole_words: bool | None


class EncodeOptions(IdOptions, total=False):
    offset_unit: Literal["code_points", "bytes"] | None
    offset_mapping: bool | None
    word_ids: bool | None
    sequence_ids: bool | None
    special_tokens_mask: bool | None
    position_ids: bool | None
    length: bool | None
    source_row: bool | None


class WindowOptions(EncodeOptions, total=False):
    overlap: int | None


class SqlOptions(WindowOptions, LoadSettings, total=False):
    skip_special_tokens: bool | None


class ReadOptions(TypedDict, total=False):
    """Of every call that reads files."""

    template: str | None
    input_format: InputFormat | None
    encoding: str | None
    delimiter: str | None
    quoting: bool | None
    escape: str | None
    header: bool | None
    line_ends: Literal["any", "lf", "cr"] | None
    keep_blank_lines: bool | None
    word_field: int | None
    tag_field: int | None
    lists: Literal["words", "text"] | None
    all_varchar: bool | None
    on_bad_row: Literal["fail", "skip"] | None
    threads: int | None


class JobOptions(ReadOptions, WindowOptions, LoadSettings, total=False):
    pair_column: str | None
    label_column: str | None
    label_separator: str | None
    answer_column: str | None
    source_file: bool | None
    min_tokens: int | None
    max_tokens: int | None
    on_null: Literal["empty", "skip", "fail"] | None
    pack: bool | None
    whole_documents: bool | None
    end_token: str | None
    shard_size: int | str | None
    compression: Literal["snappy", "zstd", "none"] | None
    overwrite: bool | None
    append: bool | None
    splits: Literal["auto", "none"] | None


class TrainOptions(ReadOptions, CaseSettings, total=False):
    column: str | None
    count_column: str | None
    algorithm: Literal["wordpiece", "bpe", "unigram", "word", "char"] | None
    score: Literal["frequency", "likelihood"] | None
    min_frequency: int | None
    limit_alphabet: int | None
    max_words: int | None


class CompareOptions(ReadOptions, total=False):
    column: str | None
    by: str | None


class LoaderOptions(LoadSettings, total=False):
    remainder: Literal["repeat", "drop"] | None
    drop_last: bool | None
    shuffle_bytes: int | None
    shuffle_row_groups: int | None
    group_by_length: bool | None
    padding: Padding | None
    pad_to_multiple_of: int | None
    pad_id: int | None
    mlm: bool | None
    mlm_probability: float | None
    whole_word_mask: bool | None
    mask_at_least_one: bool | None
    first_position: int | None
