"""The ``bestow`` command."""

import gc
import sys
from collections.abc import Sequence

from bestow_pyg.cli.addresses import mask_urls
from bestow_pyg.cli.commands import app

_BAD_INPUT = (ValueError, TypeError, ImportError, MemoryError, OSError)


def main(argv: Sequence[str] | None = None) -> None:
    """Runs a command, and exits. Bad input gets one message and status 1."""
    if argv is None:
        _collect_rarely()
    arguments, urls = mask_urls(sys.argv[1:] if argv is None else argv)
    try:
        app(arguments, prog_name='bestow', obj=urls)
    except _BAD_INPUT as error:
        message = str(error) or type(error).__name__
        if isinstance(error, OSError) and error.filename:
            message = f'{error.filename}: {error.strerror}.'
        print(f'Error: {message}', file=sys.stderr)
        sys.exit(1)


def _collect_rarely() -> None:
    """Searching the imports' objects for garbage takes seconds."""
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 500)
