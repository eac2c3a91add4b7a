"""Notes and progress bars, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Reporter:
    """Keeps every note, and shows them only if ``verbose``."""

    def __init__(self, verbose: bool) -> None:
        from rich.console import Console

        self.verbose = verbose
        self.notes: list[str] = []
        self._console = Console(
            stderr=True, quiet=not verbose, markup=False, highlight=False
        )

    def note(self, text: str) -> None:
        self.notes.append(text)
        self.say(text)

    def say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)

    @contextmanager
    def bar(self, title: str) -> Iterator[Callable[[float], None]]:
        """Yields a function that takes the share of the work that is done."""
        from rich import progress

        with progress.Progress(
            progress.TextColumn('  {task.description:<42}', markup=False),
            progress.BarColumn(bar_width=20),
            progress.TimeElapsedColumn(),
            console=self._console,
            disable=self._console.quiet,
            redirect_stdout=False,
        ) as bars:
            task = bars.add_task(title, total=1)
            yield lambda done: bars.update(task, completed=done)
            bars.update(task, completed=1)
