"""Groups of flags, each of which reaches its command as one argument."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bestow_pyg.cli import flags

_PARSERS: dict[str, Callable[[Any], Any]] = {
    'separator': flags.parse_separator,
    'edge_columns': flags.split,
    'column_types': flags.parse_types,
    'learners': flags.split,
    'keep_steps': flags.parse_steps,
}


class Group:
    """A dataclass of flags, which are named as the arguments in Python."""


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer each ``Group`` parameter of a command as its flags."""
    groups = {}
    shown: list[inspect.Parameter] = []
    for own in inspect.signature(command).parameters.values():
        if inspect.isclass(kind := own.annotation) and issubclass(kind, Group):
            fields = inspect.signature(kind).parameters
            groups[own.name] = kind, fields
            shown += fields.values()
        else:
            shown.append(own)

    @functools.wraps(command)
    def run(**given: Any) -> None:
        made = {
            name: kind(**{field: given.pop(field) for field in fields})
            for name, (kind, fields) in groups.items()
        }
        command(**given, **made)

    run.__annotations__ = {x.name: x.annotation for x in shown}
    run.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [x.replace(kind=x.KEYWORD_ONLY) for x in shown]
    )
    return run


@dataclass
class Spelling(Group):
    """How a file writes its cells."""

    decimal: flags.Decimal = None
    date_order: flags.DateOrder = None
    separator: flags.Separator = None
    encoding: flags.Encoding = None


@dataclass
class Layout(Group):
    """What a source may have otherwise than the one that was fitted."""

    as_of: flags.AsOf = None
    id_column: flags.IdColumn = None
    unlabelled: flags.Unlabelled = None
    edge_columns: flags.EdgeColumns = None
    weight_column: flags.WeightColumn = None
    edge_format: flags.EdgeFormat = None
    edge_header: flags.EdgeHeader = None


@dataclass
class Splitting(Group):
    splits: flags.Splits = None
    split: flags.Split = None


@dataclass
class Room(Group):
    memory_limit: flags.MemoryLimit = None
    work_dir: flags.WorkDir = None


def arguments(*groups: Group) -> dict[str, Any]:
    """The flags of ``groups``, parsed."""
    return {
        name: _PARSERS[name](value) if name in _PARSERS else value
        for group in groups
        for name, value in vars(group).items()
    }
