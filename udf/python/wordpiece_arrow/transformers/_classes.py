"""From the ids that the data gives its classes to those of the model."""

import unicodedata
from collections import Counter
from typing import TypeAlias

Names: TypeAlias = list[str]


def _folded(name: str) -> str:
    """As a job compares names: in any letter case and Unicode form."""
    return unicodedata.normalize("NFKC", name.strip()).upper().lower()


def _placeholders(count: int) -> Names:
    return [f"LABEL_{id}" for id in range(count)]


def are_placeholders(names: Names) -> bool:
    return names == _placeholders(len(names))


def are_ids(names: Names | None) -> bool:
    """Whether the classes have no names, or only their own ids, as a job names lists of integers."""
    return names is None or names == [str(id) for id in range(len(names))]


def matches(names: Names, known: Names) -> dict[str, int]:
    """The id in `known` of each name that is there. Where a list tells two spellings apart, spelling counts."""
    ambiguous = {key for own in (names, known) for key, count in Counter(map(_folded, own)).items() if count > 1}

    def key(name: str) -> tuple[str, str]:
        return _folded(name), name if _folded(name) in ambiguous else ""

    ids = {key(name): id for id, name in enumerate(known)}
    return {name: ids[key(name)] for name in names if key(name) in ids}


def are_among(names: Names | None, known: Names | None) -> bool:
    return names is not None and known is not None and len(matches(names, known)) == len(names)


def after_training(known: Names, names: Names) -> Names:
    """The names of a classifier's outputs once it has been trained on these classes."""
    _check_room(names, known)
    kept = matches(names, known)
    if len(kept) == len(names) or (are_ids(names) and not are_placeholders(known)):
        return known
    # As for a job, a model that names half of the classes or fewer is for another task.
    if 2 * len(kept) <= len(names):
        kept = {}
    taken = set(kept.values())
    free = (id for id in range(len(known)) if id not in taken)
    renamed = _placeholders(len(known))
    for name in names:
        renamed[kept[name] if name in kept else next(free)] = name
    return renamed


def ids_among(names: Names, known: Names) -> list[int]:
    """For each id of the data, the model's. A model without names can only take the data's word."""
    found = matches(names, known)
    if len(found) == len(names):
        return [found[name] for name in names]
    if not are_placeholders(known) and not are_ids(names):
        stranger = next(name for name in names if name not in found)
        raise ValueError(
            f"the data has the class {stranger!r}, which is not among the model's: {shown(known)}; encode it with "
            "those label_names, or name the data's classes in the model's id2label"
        )
    _check_room(names, known)
    return list(range(len(names)))


def _check_room(names: Names, known: Names) -> None:
    if len(known) < len(names):
        raise ValueError(f"the data has {len(names)} labels and the model {len(known)}; pass num_labels={len(names)}")


def shown(names: Names) -> str:
    most = 10
    return ", ".join(map(repr, names[:most])) + (f" and {len(names) - most} more" if len(names) > most else "")
