"""How tables were read, kept so that later ones are read the same way."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any

from bestow_pyg.data.columns import COLUMN_TYPES, ColumnType
from bestow_pyg.tables.labels import TASKS
from bestow_pyg.tables.notes import listing


@dataclass(frozen=True)
class Options:
    """The arguments of ``read_tables``; as a dict, ``table_options``."""

    target: str | list[str] | None = None
    task: str | None = None
    class_names: list[str] = field(default_factory=list)
    id_column: str | None = None
    column_types: dict[str, ColumnType] = field(default_factory=dict)
    drop: list[str] = field(default_factory=list)
    link_nearest: list[str] = field(default_factory=list)
    link_by: list[str] = field(default_factory=list)
    has_edges: bool = False
    edge_columns: list[str] = field(default_factory=list)
    weight_column: str | None = None
    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    unlabelled: list[str] | None = None
    keep_types: bool = False

    @property
    def targets(self) -> list[str]:
        return as_names(self.target)

    def __post_init__(self) -> None:
        _check('task', self.task, TASKS)
        _check('decimal', self.decimal, ('.', ','))
        _check('date_order', self.date_order, ('dmy', 'mdy'))
        for name, kind in self.column_types.items():
            _check(f'The type of {name!r}', kind or '', COLUMN_TYPES)
        if self.edge_columns and len(set(self.edge_columns)) != 2:
            raise ValueError(
                f'edge_columns must name two columns, source and target, but '
                f'it is {listing(self.edge_columns)}.'
            )
        if self.separator is not None and (
            len(self.separator) != 1 or self.separator in '"\r\n'
        ):
            raise ValueError(
                f"separator must be one character, such as ';', but it is "
                f'{self.separator!r}.'
            )

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> 'Options':
        names = [item.name for item in fields(cls)]
        return cls(**{name: saved[name] for name in names if name in saved})


def as_name(value: object) -> str | None:
    return None if value is None else str(value)


def as_names(value: object) -> list[str]:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [*map(str, value)]
    return [] if value is None else [str(value)]


def as_target(names: list[str]) -> str | list[str] | None:
    """One target is kept as its name, and several as a list."""
    return names if len(names) > 1 else next(iter(names), None)


def _check(name: str, value: str | None, choices: tuple[str, ...]) -> None:
    if value is not None and value not in choices:
        raise ValueError(
            f'{name} must be one of {listing(choices)}, but it is {value!r}.'
        )
