"""Turns the flags of a question about events into ``EventLabels``' own."""

import csv
import re
from collections.abc import Iterable
from typing import Any

import typer

_COUNTING = 'any', 'none', 'count'
_SUMMARISING = 'sum', 'mean', 'min', 'max'
# In this order, since a column may be called 'time in store'.
_CONDITIONS = [
    re.compile(pattern, re.I | re.S)
    for pattern in (
        r'([^=<>]+?)\s+(not\s+in|in)\s*[(\[](.*)[)\]]',
        r'([^=<>]+?)\s*([=!<>]=|[=<>])\s*([^=<>\s].*)',
        r'([^=<>]+?)\s+(not\s+in|in)\s+([^=<>]+)',
    )
]
# The parameters of ``bestow fit`` that recommendations have a use for.
_FOR_RECOMMENDING = {
    *('nodes', 'out', 'overwrite', 'quiet', 'schema', 'events', 'by'),
    *('horizon', 'recommend', 'top', 'repeats', 'as_of', 'id_column', 'drop'),
    *('column_types', 'time', 'known_at', 'known_later', 'known_upfront'),
    *('decimal', 'date_order', 'separator', 'encoding', 'preset', 'metric'),
    *('learners', 'num_folds', 'random_state', 'time_limit', 'device'),
    *('n_jobs', 'checkpoint_dir', 'memory_limit', 'work_dir', 'parquet'),
}


def parse_ends(context: typer.Context) -> tuple[str, str, str] | None:
    """With ``--recommend``, the names of the events and their two ends."""
    given = context.params
    if given['recommend'] is None:
        refuse_given(context, ['top', 'repeats'], 'needs --recommend NAME')
        return None
    if not (given['events'] and given['by'] and given['horizon']):
        raise typer.BadParameter(
            '--recommend needs --events, --by and --horizon, as in --events '
            'orders --by customer_id --recommend product_id --horizon 28D.'
        )
    unused = given.keys() - _FOR_RECOMMENDING
    refuse_given(context, unused, 'does not apply to --recommend')
    return given['events'], ','.join(given['by']), given['recommend']


def refuse_given(
    context: typer.Context, names: Iterable[str], reason: str
) -> None:
    """Raises if the user gave any of these parameters."""
    for parameter in context.command.params:
        source = context.get_parameter_source(str(parameter.name))
        if parameter.name in names and source and source.name != 'DEFAULT':
            flag = '/'.join([*parameter.opts, *parameter.secondary_opts])
            flag = flag if flag.startswith('-') else 'An edge file'
            raise typer.BadParameter(f'{flag} {reason}. Leave it out.')


def parse_question(
    events: str | None, own: dict[str, Any], others: dict[str, Any]
) -> dict[str, Any] | None:
    """The arguments of ``EventLabels``.

    Args:
        own: The question's flags, by their names in Python.
        others: The flags that a question excludes.
    """
    own = {name: x for name, x in own.items() if x not in (None, [])}
    if events is None:
        for name in own:
            flag = name.replace('_', '-')
            raise typer.BadParameter(f'--{flag} needs --events TABLE.')
        if not others['--target']:
            raise typer.BadParameter(
                'Say what to predict: --target NAME, or --events TABLE.'
            )
        return None
    if not (own.get('by') and own.get('horizon')):
        raise typer.BadParameter(
            '--events needs --by and --horizon, as in --events orders --by '
            'customer_id --horizon 30D.'
        )
    if given := [flag for flag in others if others[flag]]:
        raise typer.BadParameter(
            f'--events makes its own dated labels, so leave out {given[0]}.'
        )
    how = own.get('how', 'any').lower()
    if how not in _COUNTING + _SUMMARISING:
        raise typer.BadParameter(
            f'--how takes {", ".join(_COUNTING + _SUMMARISING)}, but got '
            f'{how!r}.'
        )
    if how in _SUMMARISING and 'value' not in own:
        raise typer.BadParameter(f'--how {how} needs --value NAME.')
    where = [*map(parse_condition, own.get('where', ()))]
    return own | {'events': events, 'how': how, 'where': where}


def parse_condition(text: str) -> tuple[str, str, str | list[str]]:
    """Values stay text, since the column's type decides how they are read."""
    matches = (pattern.fullmatch(text.strip()) for pattern in _CONDITIONS)
    if not (found := next(filter(None, matches), None)):
        raise typer.BadParameter(
            f"--where takes a column, an operator and a value, such as 'kind "
            f"== tea', 'amount >= 5' or 'status not in void,test', but got "
            f'{text!r}. Put it in quotes.'
        )
    column, operator, value = map(str.strip, found.groups())
    operator = ' '.join(operator.lower().split())
    if not operator.endswith('in'):
        if re.search(r'\s(and|or|&|\|)\s.*[=<>]', value, re.I):
            raise typer.BadParameter(
                f'--where takes one condition, but got {text!r}. Repeat '
                f"--where for each that must hold; for a choice, use 'COLUMN "
                f"in A,B'."
            )
        return _unquoted(column), operator, _unquoted(value)
    mark = "'" if value.startswith("'") else '"'
    (values,) = csv.reader([value], quotechar=mark, skipinitialspace=True)
    return _unquoted(column), operator, [*filter(None, map(str.strip, values))]


def _unquoted(text: str) -> str:
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in '\'"`'
    return text[1:-1] if is_quoted else text
