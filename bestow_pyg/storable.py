"""The dataclasses that a saved model may hold."""

from typing import TypeVar

T = TypeVar('T', bound=type)

STORABLE: dict[str, type] = {}


def storable(cls: T) -> T:
    """Lets a dataclass be saved field by field, and loaded without pickle.

    Its name and its fields' names become part of the saved format: a new
    field needs a default, and a renamed one needs a migration.
    """
    STORABLE[cls.__name__] = cls
    return cls
