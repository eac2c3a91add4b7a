"""Notes and warnings, which commands print to standard error."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console

from bestow_pyg.tables.notes import WARNING, TableWarning

remarks = Console(markup=False, emoji=False, highlight=False, stderr=True)


@contextmanager
def plain_warnings(has_notes: bool = True) -> Iterator[None]:
    """Shows a warning as one sentence, without the line that raised it."""
    with warnings.catch_warnings():
        # These are among the notes, which are printed in order.
        warnings.simplefilter(
            'ignore' if has_notes else 'always', TableWarning
        )
        warnings.showwarning = lambda given, *_, **__: _show_warning(given)
        yield


def _show_warning(warning: Warning | str) -> None:
    # A ShiftWarning has them. Importing that class would import torch.
    if (findings := getattr(warning, 'findings', None)) is not None:
        show_findings(findings)
    else:
        note(f'{WARNING}{warning}')


def show_findings(findings: Sequence[str]) -> None:
    lines = [
        f'{WARNING}The rows to predict differ from those that gave the score, '
        f'so the score and the intervals do not hold for them.',
        *findings,
    ]
    if findings:
        note('\n  '.join(lines))


def note(text: str) -> None:
    style = 'yellow' if text.startswith(WARNING) else 'dim'
    remarks.print(text, style=style, soft_wrap=True)
