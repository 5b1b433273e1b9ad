"""Compares two lists of class names, as a job does: in any letter case and Unicode form."""

import unicodedata
from itertools import zip_longest


def folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name.strip()).upper().lower()


def first_difference(names: list[str], place: str, known: list[str], known_place: str) -> str | None:
    """The first id that means another class in `known`, which may have more classes. None if there is none."""
    spellings = set(known)
    for id, (name, other) in enumerate(zip_longest(names, known[: len(names)])):
        if other is None:
            return f"class {id} is {name!r} {place}, and absent {known_place}"
        # A list may tell two spellings apart.
        if name != other and (name in spellings or folded(name) != folded(other)):
            return f"class {id} is {name!r} {place}, and {other!r} {known_place}"
    return None
