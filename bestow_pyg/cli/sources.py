"""Which reader a command's source needs, and what each flag means to it."""

import contextlib
import io
import sys
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
from torch_geometric.data import Data, HeteroData

from bestow_pyg.tables import Table, read_tables
from bestow_pyg.tables.database.events import Question, survey_with_labels
from bestow_pyg.tables.database.graph import build_graph
from bestow_pyg.tables.database.layout import Layout
from bestow_pyg.tables.database.opened import OpenTable
from bestow_pyg.tables.database.saved import Saved
from bestow_pyg.tables.database.schema import read_schema
from bestow_pyg.tables.database.sources import (
    holds_tables,
    refuse_credentials,
)
from bestow_pyg.tables.database.survey import Request, announce, survey
from bestow_pyg.tables.headers import match_column
from bestow_pyg.tables.notes import WARNING, Notes
from bestow_pyg.tables.options import Options

_READER_FLAGS = (
    'unlabelled',
    'decimal',
    'date_order',
    'separator',
    'encoding',
    'sample_weight',
)
# Flags that say of one table what a schema would, and their fields there.
_TABLE_FLAGS = {
    'id_column': 'key',
    'time': 'time',
    'known_at': 'known_at',
    'known_later': 'known_later',
    'drop': 'drop',
    'column_types': 'column_types',
}


@dataclass(frozen=True)
class TableOutline:
    """A table of a database, without its cells."""

    name: str
    num_rows: int
    layout: Layout


@dataclass(frozen=True, eq=False)
class Input:
    """A graph that a command read.

    Attributes:
        tables: Those of a database.
        predicted: The name of the one to predict.
        ids: For a database, what names each row to answer for, by its place.
        question: What ``--events`` asked.
    """

    data: Data | HeteroData
    tables: list[TableOutline] = field(default_factory=list)
    predicted: str | None = None
    ids: pd.DataFrame | None = None
    question: Question | None = None

    @property
    def rows(self) -> Any:
        """The store of the labelled rows; empty if there are no labels."""
        stores = self.data.node_stores
        return next((store for store in stores if 'y' in store), {})

    @property
    def has_links(self) -> bool:
        stores = self.data.edge_stores
        return any(store.edge_index.numel() for store in stores)

    def columns(self) -> Iterator[tuple[str, str, pd.Series]]:
        """Each column that is learnt from: its name, type and cells."""
        data = self.data
        stores = [('', '', data), ('edges.', 'edge_', data)]
        if isinstance(data, HeteroData):
            stores = [(f'{x}.', '', store) for x, store in data.node_items()]
            stores += [(f'{x[1]}.', 'edge_', s) for x, s in data.edge_items()]
        for owner, on, store in stores:
            table = getattr(store, f'{on}table', {})
            if not on and 'hidden_mask' in store:
                table = table[~store.hidden_mask.numpy()]
            for name, cells in table.items():
                yield f'{owner}{name}', store[f'{on}column_types'][name], cells


def read_for_fit(
    options: dict[str, Any],
    table: str | None = None,
    schema: Path | None = None,
    question: Question | None = None,
) -> Input:
    """Reads a node table with the flags of ``read_tables``, or a database."""
    source = options['nodes']
    if table or schema or question or holds_tables(source):
        return _read_database(options, table, schema, question, None)
    read = Input(_read_tables(options))
    if not read.has_links:
        read.data.notes.append(
            f'{WARNING}There are no edges, so this is a model of the table '
            f'alone. Give an edge table, --link-nearest or --link-by.'
        )
    return read


def read_like(options: dict[str, Any], like: Mapping[str, Any]) -> Input:
    """Reads a later source as a model's ``table_options_`` say."""
    question = None
    if like.get('kind') == 'events':
        question, like = Question(**like['question']), like['database']
    if like.get('kind') == 'database':
        saved = Saved.from_dict(like)
        return _read_database(options, None, None, question, saved)
    return Input(_read_tables({**options, 'like': like}))


def _read_tables(options: dict[str, Any]) -> Data:
    for name in 'nodes', 'edges', 'splits':
        refuse_credentials(options.get(name), f'The file of {name}')
    return read_tables(**options)


def _read_database(
    options: dict[str, Any],
    table: str | None,
    schema: Path | None,
    question: Question | None,
    like: Saved | None,
) -> Input:
    given = {k: v for k, v in options.items() if v not in (None, [], {})}
    source, notes = given.pop('nodes'), Notes()
    task, reading = given.pop('task', None), _take(given, _READER_FLAGS)
    request = Request(
        Options(target=given.pop('target', []), task=task, **reading),
        table,
        given.pop('split', None),
        _with_flags(
            read_schema(schema),
            question.events if question else table,
            {} if like else _take(given, _TABLE_FLAGS),
        ),
        like,
    )
    if given:
        names = ['edge file' if x == 'edges' else _flag(x) for x in given]
        raise ValueError(
            f'The source is read as several tables, which take no '
            f'{" or ".join(names)}. Their keys, links and '
            f'times are in the schema: see bestow schema, and --schema.'
        )
    if question is None:
        found = survey(source, request, notes)
    else:
        found, question = survey_with_labels(source, request, question, notes)
        task = task or ('binary' if question.is_yes_or_no else 'regression')
        asked = replace(request.options, task=task)
        request = replace(request, options=asked)
    with _shown_on_failure():
        for opened in found.tables.values():
            announce(opened, notes)
        data = build_graph(found, request, notes)

    predicted = found.tables[str(found.predicted)]
    if question is not None:
        data.table_options = {
            'kind': 'events',
            'question': asdict(question),
            'database': data.table_options,
        }
    tables = [
        TableOutline(name, len(opened), opened.layout)
        for name, opened in found.tables.items()
    ]
    ids = _name_rows(predicted, question)
    return Input(data, tables, predicted.name, ids, question)


def _take(given: dict[str, Any], names: Any) -> dict[str, Any]:
    return {name: given.pop(name) for name in names if name in given}


def _flag(name: str) -> str:
    return f'--{name.replace("_", "-")}'


def _with_flags(
    schema: dict[str, Table | None], table: str | None, flags: dict[str, Any]
) -> dict[str, Table | None]:
    """The schema, with what the flags add about ``table``."""
    if not flags:
        return schema
    if table is None:
        raise ValueError(
            f'The source holds several tables. Say which of them '
            f'{", ".join(map(_flag, flags))} is about, with --table NAME.'
        )
    name = match_column(schema, table) or table
    said = schema.get(name) or Table()
    # A schema's own lists and types hold beside the flags'.
    earlier = Layout().updated(said)
    fields = {_TABLE_FLAGS[flag]: value for flag, value in flags.items()}
    for listed in 'drop', 'known_later':
        fields[listed] = [*getattr(earlier, listed), *fields.get(listed, ())]
    fields['column_types'] = earlier.column_types | fields.get(
        'column_types', {}
    )
    return schema | {name: replace(said, **fields)}


@contextlib.contextmanager
def _shown_on_failure() -> Iterator[None]:
    """Holds back the proposals, which the notes repeat if the read ends."""
    held = io.StringIO()
    try:
        with contextlib.redirect_stderr(held):
            yield
    except ValueError:
        sys.stderr.write(held.getvalue())
        raise


def _name_rows(table: OpenTable, question: Question | None) -> pd.DataFrame:
    """The key; or, for want of one, the links and the time."""
    layout, cells = table.layout, table.sheet.cells.reset_index(drop=True)
    if layout.key:
        return cells[layout.key]
    times = [layout.time] if layout.time else []
    if question is not None:
        is_latest = cells[layout.time] == cells[layout.time].max()
        return cells.loc[is_latest, [*question.by, *times]]
    ids = cells[list(dict.fromkeys([*layout.link_columns, *times]))]
    numbers = pd.Series(ids.index + 1, name='row')
    return ids if 'row' in ids else pd.concat([numbers, ids], axis=1)
