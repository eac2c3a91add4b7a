"""What the reader tells the user about the choices it made."""

import warnings
from collections.abc import Iterable

WARNING = 'Warning: '


class TableWarning(UserWarning):
    """A table was read, but perhaps not as its author meant."""


class Notes(list[str]):
    """One sentence for each choice. Doubtful ones are also warnings."""

    def warn(self, message: str) -> None:
        self.append(WARNING + message)
        warnings.warn(message, TableWarning, stacklevel=2)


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
