"""Programs written against a release keep working.

``released_interface.json`` lists the public names and flags of 195d0a2.
"""

import inspect
import json
from pathlib import Path
from pkgutil import resolve_name

import pytest
import typer.main

from bestow_pyg.cli.commands import app

RELEASED = json.loads(
    Path(__file__).with_name('released_interface.json').read_text()
)


def parameters(function):
    """Each parameter's name, kind and, where it is plain, default."""
    if not callable(function):
        return []
    plain = bool | int | float | str | None
    return [
        [
            each.name,
            each.kind.name,
            each.default is not each.empty,
            each.default if isinstance(each.default, plain) else '...',
        ]
        for each in inspect.signature(function).parameters.values()
    ]


def flags():
    return {
        name: sorted(flag for each in command.params for flag in each.opts)
        for name, command in typer.main.get_command(app).commands.items()
    }


@pytest.mark.parametrize('name', RELEASED['signatures'])
def test_a_released_call_is_still_accepted(name):
    old, new = RELEASED['signatures'][name], parameters(resolve_name(name))
    by_name = {each[0]: each for each in new}
    for place, (argument, kind, optional, default) in enumerate(old):
        now = by_name[argument]
        if kind == 'POSITIONAL_OR_KEYWORD':
            assert new[place][:2] == [argument, kind]
        if optional:
            assert now[2:] == [True, default]
    added = set(by_name) - {each[0] for each in old}
    assert all(by_name[a][2] or 'VAR' in by_name[a][1] for a in added)


@pytest.mark.parametrize('command', RELEASED['flags'])
def test_a_released_flag_is_still_accepted(command):
    assert set(RELEASED['flags'][command]) <= set(flags()[command])
