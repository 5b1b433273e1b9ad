"""The SQL functions, for engines that call back into Python with Arrow arrays."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from ._arrays import joined
from ._options import EXTRAS, Option, PathOrUrl
from ._tokenizer import Tokenizer, as_tokenizer


def register(
    connection: Any, tokenizer: Tokenizer | PathOrUrl | None = None, *, prefix: str = "wordpiece_", **options: Option
) -> None:
    """Gives a DuckDB connection, or a DataFusion `SessionContext`, five functions of one argument.

    They are `wordpiece_encode`, `wordpiece_ids`, `wordpiece_count`, `wordpiece_tokenize` and
    `wordpiece_decode`. The options, those of `Tokenizer.encode`, are fixed here and shape the first
    two. To use other options or another tokenizer as well, register again with another `prefix`.
    """
    chosen = as_tokenizer(tokenizer, options)
    if str(options.get("padding")).lower() == "longest":
        raise ValueError("padding to the longest row would depend on how the engine batches rows")
    skip_special_tokens = options.pop("skip_special_tokens", True)
    splitting = {"split_special_tokens": options.get("split_special_tokens")}

    def callback(kernel: str, fixed: dict[str, Option]) -> Callable[[Any], pa.Array]:
        # One thread: the engine runs callbacks in parallel itself.
        return lambda column: joined(chosen._run(kernel, [column], 1, fixed))

    functions = {
        "encode": (callback("encode", options), pa.string()),
        "ids": (callback("ids", {name: options[name] for name in options if name not in EXTRAS}), pa.string()),
        "count": (callback("count", splitting), pa.string()),
        "tokenize": (callback("tokenize", splitting), pa.string()),
        "decode": (callback("decode", {"skip_special_tokens": bool(skip_special_tokens)}), pa.list_(pa.int64())),
    }
    for name, (function, takes) in functions.items():
        _add(connection, prefix + name, function, takes, function(pa.nulls(0, takes)).type)


def _add(
    connection: Any, name: str, function: Callable[[Any], pa.Array], takes: pa.DataType, gives: pa.DataType
) -> None:
    if hasattr(connection, "create_function"):
        types = connection.from_arrow(pa.schema({"takes": takes, "gives": gives}).empty_table()).types
        connection.create_function(name, function, types[:1], types[1], type="arrow")
    elif hasattr(connection, "register_udf"):
        from datafusion import udf

        connection.register_udf(udf(function, [takes], gives, "immutable", name))
    else:
        raise TypeError(f"expected a DuckDB connection or a DataFusion SessionContext, not {type(connection).__name__}")
