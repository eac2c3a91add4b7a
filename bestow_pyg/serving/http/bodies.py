"""A request's bytes as frames, and an answer's frame as plain values."""

import datetime
import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bestow_pyg.data.limits import MAX_CELL_LENGTH, MAX_COLUMNS
from bestow_pyg.serving.http.interface import Interface
from bestow_pyg.tables.cells.names import find_table, match_column
from bestow_pyg.tables.cells.parser import Parser
from bestow_pyg.tables.cells.sheets import named_sheet
from bestow_pyg.tables.cells.text import is_gap, to_text
from bestow_pyg.tables.cells.vectors import widths_of
from bestow_pyg.tables.notes import UnsaidNotes, listing, quote
from bestow_pyg.tables.schema.stored import EDGE_TABLE, SourceSchema
from bestow_pyg.utils.warn import warn

MAX_BYTES = 16 * 2**20
MAX_ROWS = 10_000
MAX_EXPLAINED_ROWS = 20
MAX_EDGES = 100_000
MAX_CELLS = 2_000_000
MAX_TOP = 100
# A cell may be a vector or a small document.
MAX_CELL_DEPTH = 4
LARGEST = float(np.finfo(np.float32).max)
_WHOLE = range(-(2**63), 2**64)
_LONGEST_WHOLE = 20
_PARSED = 'number', 'date'


class Refusal(ValueError):
    """A request that is answered with ``status`` and this message."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Body:
    """What a request holds. No string in it is ever taken for a source.

    Attributes:
        rows: A frame or, for a database, perhaps frames by table.
        top: How many causes ``/explain`` names.
    """

    rows: pd.DataFrame | dict[str, pd.DataFrame] | None
    edges: pd.DataFrame | None
    top: int = 5


def read_body(content: bytes, route: str, interface: Interface) -> Body:
    """Checks all that can be checked without the model."""
    schema, of_links = interface.schema, interface.asks_for_links(route)
    fields = ['rows', *['edges'] * bool(schema.node_table and not of_links)]
    fields += ['top'] * (route == 'explain')
    body = _parse(content)
    if not isinstance(body, dict):
        raise Refusal(
            422, f'The body is {_kind(body)}. Expected {{"rows": [...]}}.'
        )
    if unknown := [name for name in body if name not in fields]:
        raise Refusal(
            422,
            f'The body has {listing(unknown)}, but /{route} of this model '
            f'takes only {listing(fields)}.',
        )
    top = body.get('top', Body.top)
    if type(top) is not int or not 1 <= top <= MAX_TOP:
        raise Refusal(422, f'top must be a whole number from 1 to {MAX_TOP}.')

    rows, edges = body.get('rows'), body.get('edges')
    by_table = isinstance(rows, dict) and not (schema.node_table or of_links)
    lists: dict[str, Any] = {'rows': rows, 'edges': edges}
    if by_table:
        lists = {f'rows.{name}': each for name, each in body['rows'].items()}
    lists = {name: x for name, x in lists.items() if x not in (None, [])}
    columns = {name: _columns_of(name, x) for name, x in lists.items()}
    _check_size(lists, columns, route)
    frames = {
        name: _frame(name, each, columns[name], route, schema)
        for name, each in lists.items()
    }
    if of_links:
        for said, cells in frames['rows'].items():
            _refuse_first(
                'rows', said, cells, _are_nested(cells), 'an id or a time'
            )
        return Body(frames['rows'], None)
    tables: dict[str, pd.DataFrame] = {}
    for name, frame in frames.items():
        table = EDGE_TABLE if name == 'edges' else str(schema.predicted)
        if by_table:
            said = name.removeprefix('rows.')
            table = find_table(schema.tables, said, 'The rows name')
        if tables.setdefault(table, frame) is not frame:
            raise Refusal(422, f'The rows name {quote(table)} twice.')
        if table in schema.tables:
            _check_kinds(name, frame, schema, table)
    if by_table:
        return Body(tables, None, top)
    return Body(frames.get('rows'), frames.get('edges'), top)


def as_records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """One object for each row. A gap is ``None``, and a date is ISO text."""
    names = [*map(str, table.columns)]
    columns = [[*map(_plain, cells.array)] for _, cells in table.items()]
    return [
        dict(zip(names, row, strict=True))
        for row in zip(*columns, strict=True)
    ]


def _plain(value: Any) -> Any:
    if isinstance(value, tuple | list | np.ndarray):
        return [*map(_plain, value)]
    if pd.isna(value):
        return None
    if isinstance(value, float | np.floating):
        # By its text, a float32 of 0.1 does not become 0.10000000149.
        return float(str(value)) if np.isfinite(value) else None
    if isinstance(value, np.integer | np.bool_):
        return value.item()
    if isinstance(value, datetime.date):
        return value.isoformat()
    return value if isinstance(value, int | str) else str(value)


def _parse(content: bytes) -> Any:
    """Leaves bad bytes and numbers in place, so their cell can be named."""
    try:
        return json.loads(
            content.decode('utf-8-sig', 'surrogateescape'),
            object_pairs_hook=_as_object,
            parse_int=lambda x: (
                int(x) if len(x) <= _LONGEST_WHOLE else _WHOLE.stop
            ),
        )
    except json.JSONDecodeError as error:
        raise Refusal(400, f'The body is not JSON: {error}.') from None
    except RecursionError:
        raise Refusal(
            400,
            f'The body is nested too deeply. A cell may have '
            f'{MAX_CELL_DEPTH} levels.',
        ) from None


def _as_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        names = pd.Index([name for name, _ in pairs], dtype=object)
        raise Refusal(
            400,
            f'An object has {quote(names[names.duplicated()][0])} twice. '
            f'Give each key once.',
        )
    return found


def _columns_of(name: str, rows: Any) -> list[str]:
    if not isinstance(rows, list):
        raise Refusal(
            422,
            f'{name} is {_kind(rows)}. Expected a list, with an object for '
            f'each row. The server reads no file or URL.',
        )
    columns: dict[str, Any] = {}
    for place, row in enumerate(rows):
        if not isinstance(row, dict) or not row:
            raise Refusal(
                422,
                f'{name}[{place}] is {_kind(row)}. Expected an object with '
                f'a key for each column.',
            )
        columns |= row
    return list(columns)


def _check_size(
    lists: dict[str, Any], columns: dict[str, list[str]], route: str
) -> None:
    sizes = {name: len(rows) for name, rows in lists.items()}
    cells = sum(size * len(columns[name]) for name, size in sizes.items())
    edges = sizes.pop('edges', 0)
    most = MAX_EXPLAINED_ROWS if route == 'explain' else MAX_ROWS
    for noun, size, limit in (
        ('rows', sum(sizes.values()), most),
        ('edges', edges, MAX_EDGES),
        ('columns', sum(map(len, columns.values())), MAX_COLUMNS),
        ('cells', cells, MAX_CELLS),
    ):
        if size > limit:
            raise Refusal(
                413,
                f'The body has {size:,} {noun}, and the limit of /{route} '
                f'is {limit:,}. Send fewer at a time.',
            )
    if not lists:
        raise Refusal(422, 'The body has no rows. Send {"rows": [{...}]}.')


def _frame(
    name: str,
    rows: list[dict[str, Any]],
    columns: list[str],
    route: str,
    schema: SourceSchema,
) -> pd.DataFrame:
    if problem := _problem_of([name, *columns], 0):
        raise Refusal(422, f'A name in {quote(name)} {problem}.')
    inputs = {x for table in schema.tables.values() for x in table.columns}
    cells = np.full((len(rows), len(columns)), None, object)
    places = {column: place for place, column in enumerate(columns)}
    for place, row in enumerate(rows):
        for column, cell in row.items():
            if problem := _problem_of(cell, 0):
                raise Refusal(
                    422, f'{name}[{place}]: {quote(column)} {problem}.'
                )
            cells[place, places[column]] = cell
        # A gap erases a held row's cell, and a column left out keeps it.
        if len(row) < len(columns) and (
            route in ('update', 'remove')
            or (inputs.isdisjoint(row) and not inputs.isdisjoint(columns))
        ):
            raise Refusal(
                422,
                f'{name}[{place}] lacks '
                f'{listing(x for x in columns if x not in row)}, which other '
                f'rows have. Write null for a gap, or send rows with other '
                f'keys in another request.',
            )
    return pd.DataFrame(cells, columns=columns, dtype=object)


def _check_kinds(
    name: str, frame: pd.DataFrame, schema: SourceSchema, table: str
) -> None:
    """In a file, a few unreadable cells are gaps. A client can mend them."""
    spec = schema.tables[table]
    roles, kinds = spec.roles, dict(spec.columns)
    if table == schema.predicted and schema.target.task == 'regression':
        kinds |= dict.fromkeys(schema.target.names, 'number')
    ids = {*(roles.key or ()), *roles.link_columns}
    known = {*schema.known_columns(table), *ids, *widths_of(spec.columns)}
    unused = []
    for said, cells in zip(frame, frame.to_numpy().T, strict=True):
        column = said if said in known else match_column(known, said)
        kind, types = kinds.get(column or ''), {*map(type, cells)}
        is_bad = np.zeros(len(cells), bool)
        if column is None and not match_column(spec.other_columns, said):
            unused.append(said)
        elif types & {list, dict} and (column in ids or kind in _PARSED):
            is_bad = _are_nested(cells)
        elif str in types and kind in _PARSED and len(cells) > 1:
            text = to_text(frame[said])
            text = text.mask(text.isin(schema.target.unlabelled or ()), '')
            sheet = named_sheet('The request', text.to_frame())
            parser = Parser(sheet, UnsaidNotes(), earlier=spec.file_format)
            is_bad = parser.parse(said, kind, strict=False).isna().to_numpy()
            is_bad = is_bad & ~is_gap(text)
        # A type that the user declared says that such cells are gaps.
        if column not in roles.column_types:
            expected = 'an id' if column in ids else f'a {kind}'
            _refuse_first(name, said, cells, is_bad, expected)
    if unused and table != EDGE_TABLE:
        warn(f'{name}: {listing(unused)} not used: no such column was fitted.')


def _are_nested(cells: Any) -> np.ndarray:
    return np.array([isinstance(x, list | dict) for x in cells])


def _refuse_first(
    name: str, column: str, cells: Any, is_bad: np.ndarray, expected: str
) -> None:
    if is_bad.any():
        place = int(is_bad.argmax())
        raise Refusal(
            422,
            f'{name}[{place}]: {quote(column)} is {quote(cells[place])}, '
            f'which is not {expected}. Mend it, or write null.',
        )


def _problem_of(cell: Any, depth: int) -> str | None:
    if isinstance(cell, str):
        if len(cell) > MAX_CELL_LENGTH:
            return f'is over the limit of {MAX_CELL_LENGTH:,} characters'
        try:
            cell.encode()
        except UnicodeEncodeError:
            return 'is not valid UTF-8'
    elif isinstance(cell, float):
        if math.isnan(cell):
            return 'is NaN, which JSON does not have. Write null for a gap'
        if abs(cell) > LARGEST:
            return f'is a number beyond the limit of {LARGEST:.1e}'
    elif isinstance(cell, int) and cell not in _WHOLE:
        return 'is a whole number of over 64 bits. Send an id as a string'
    elif isinstance(cell, list | dict):
        if depth == MAX_CELL_DEPTH:
            return f'is nested more than {MAX_CELL_DEPTH} levels deep'
        parts = cell if isinstance(cell, list) else [*cell, *cell.values()]
        problems = (_problem_of(part, depth + 1) for part in parts)
        return next(filter(None, problems), None)
    return None


def _kind(value: Any) -> str:
    if isinstance(value, dict):
        return 'an object' if value else 'empty'
    kinds = {str: 'a string', list: 'a list', int: 'a number'}
    return (kinds | {float: 'a number'}).get(type(value)) or json.dumps(value)
