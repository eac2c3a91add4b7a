"""What the reader tells the user about the choices it made."""

import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from bestow_pyg.utils.warn import warn

WARNING = 'Warning: '
_PRINTS_PROPOSALS = ContextVar('prints_proposals', default=True)


class TableWarning(UserWarning):
    """A table was read, but perhaps not as its author meant."""


class Notes(list[str]):
    """One sentence for each choice. Doubtful ones are also warnings."""

    def warn(self, message: str) -> None:
        self.append(WARNING + message)
        warn(TableWarning(message))


class UnsaidNotes(Notes):
    """For a repeated step, whose warnings were given the first time."""

    def warn(self, message: str) -> None:
        self.append(WARNING + message)


class TableNotes(Notes):
    """Passes each note on to the database's, with its table named."""

    def __init__(self, name: str, notes: Notes) -> None:
        self.name, self.notes = name, notes

    def append(self, message: str) -> None:
        if (named := self._named(message)) not in self.notes:
            self.notes.append(named)

    def warn(self, message: str) -> None:
        if WARNING + (named := self._named(message)) not in self.notes:
            self.notes.warn(named)

    def _named(self, message: str) -> str:
        return message if self.name in message else f'{self.name}: {message}'


def print_proposal(line: str) -> None:
    if _PRINTS_PROPOSALS.get():
        print(line, file=sys.stderr)


@contextmanager
def printing_proposals(verbose: bool) -> Iterator[None]:
    token = _PRINTS_PROPOSALS.set(verbose)
    try:
        yield
    finally:
        _PRINTS_PROPOSALS.reset(token)


def option(name: str, typed: str = 'NAME') -> str:
    """An option, as the command line and as Python spell it."""
    return f'--{name.replace("_", "-")} {typed} ({name}= in Python)'


def type_option(column: str, kind: str) -> str:
    return option('column_types', repr(f'{column}={kind}'))


def quote(value: object) -> str:
    """A user's value, short enough for a message."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + '...')


def listing(values: Iterable[object], limit: int = 12) -> str:
    values = list(values)
    shown = ', '.join(map(quote, values[:limit]))
    hidden = len(values) - limit
    return f'{shown} and {hidden:,} more' if hidden > 0 else shown


def count(number: int, noun: str) -> str:
    return f'{number:,} {noun}{"" if number == 1 else "s"}'


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Raises unless ``value`` is ``None`` or one of ``choices``."""
    if value is not None and value not in choices:
        raise ValueError(
            f'{name} must be one of {listing(choices)}, but it is {value!r}.'
        )
