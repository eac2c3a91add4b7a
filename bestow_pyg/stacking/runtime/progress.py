"""Notes and progress bars, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

_SHOWN: ContextVar[Any] = ContextVar('bars', default=None)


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
        """Yields a function that takes the share of the work that is done.

        A bar inside another is shown below it, until it is full.
        """
        from rich import progress

        with ExitStack() as stack:
            if (bars := _SHOWN.get()) is None:
                bars = progress.Progress(
                    progress.TextColumn(
                        '  {task.description:<42}', markup=False
                    ),
                    progress.BarColumn(bar_width=20),
                    progress.TimeElapsedColumn(),
                    console=self._console,
                    disable=self._console.quiet,
                    redirect_stdout=False,
                )
                stack.enter_context(bars)
            task = bars.add_task(title, total=1)
            if _SHOWN.get() is not None:
                stack.callback(bars.remove_task, task)
            else:
                stack.callback(_SHOWN.set, None)
                _SHOWN.set(bars)
            yield lambda done: bars.update(task, completed=done)
            bars.update(task, completed=1)
