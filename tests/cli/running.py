import contextlib
import io

import pytest

from bestow_pyg.cli import main


def bestow(*arguments):
    """Runs the command, and returns its status, output and error output."""
    out, err = io.TextIOWrapper(io.BytesIO(), 'utf-8'), io.StringIO()
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as stopped,
    ):
        main([str(argument) for argument in arguments])
    out.seek(0)
    return stopped.value.code, out.read(), err.getvalue()


def succeed(command, *more):
    """The output and the error output of a command that must not fail."""
    status, out, err = bestow(*command.split(), *more)
    assert status == 0, err
    return out, err


# The smallest fit that still reads the links.
QUICK = '--preset fast --learners linear --num-layers 1 --num-folds 2'
BARE = f'{QUICK} --no-importance --backtest 0'
