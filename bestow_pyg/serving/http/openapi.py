"""The OpenAPI schemas of a model's own rows and answers."""

from typing import Any

import pandas as pd

from bestow_pyg.serving.http import bodies
from bestow_pyg.serving.http.interface import Interface
from bestow_pyg.tables.cells.vectors import widths_of
from bestow_pyg.tables.schema.stored import EDGE_TABLE, SourceSchema

Schema = dict[str, Any]

_NUMBER = {
    'type': ['number', 'null'],
    'minimum': -bodies.LARGEST,
    'maximum': bodies.LARGEST,
}
_SCALAR = {'type': ['string', 'number', 'boolean', 'null']}
_ID = {'type': ['string', 'integer', 'null']}
_KINDS: dict[str, Schema] = {
    'number': _NUMBER,
    'category': _SCALAR,
    'date': {'type': ['string', 'null'], 'examples': ['2025-01-31T12:00:00']},
    'text': {'type': ['string', 'null']},
}
_SHOWN_CATEGORIES = 5
_TEXT = {'type': 'string'}
WARNINGS = {'warnings': {'type': 'array', 'items': _TEXT}}


def object_of(properties: Schema, **more: Any) -> Schema:
    return {'type': 'object', 'properties': properties, **more}


def list_of(properties: Schema, **more: Any) -> Schema:
    return {'type': 'array', 'items': object_of(properties), **more}


def as_json(schema: Schema) -> Schema:
    return {'content': {'application/json': {'schema': schema}}}


ERROR = as_json(object_of({'error': _TEXT}, required=['error']))
CHANGED = object_of({'repeated': {'type': 'boolean'}} | WARNINGS)
REASON = {
    'kind': {'enum': ['base', 'column', 'neighbour', 'rest']},
    'cause': {},
    'value': {},
    'description': _KINDS['text'],
    'contribution': _NUMBER,
}
LINK = {'source': {}, 'target': {}, 'rank': _NUMBER, 'score': _NUMBER}
SHIFT = {'subject': _TEXT, 'finding': _TEXT, 'size': _NUMBER}


def request_schema(interface: Interface, route: str) -> Schema:
    schema = interface.schema
    most = bodies.MAX_EXPLAINED_ROWS if route == 'explain' else bodies.MAX_ROWS
    if interface.asks_for_links(route):
        columns = dict.fromkeys(interface.ends or (), _ID) | {'time': _SCALAR}
        rows = list_of(columns, maxItems=most)
        return object_of({'rows': rows}, additionalProperties=False)
    tables = {
        name: list_of(_columns(schema, name), maxItems=most)
        for name in schema.tables
    }
    fields = {'rows': tables[schema.predicted or next(iter(tables))]}
    if schema.node_table is None:
        by_table = object_of(tables, additionalProperties=False)
        fields['rows'] = {'anyOf': [fields['rows'], by_table]}
    elif EDGE_TABLE in tables:
        fields['edges'] = tables[EDGE_TABLE] | {'maxItems': bodies.MAX_EDGES}
    if route == 'explain':
        limits = {'minimum': 1, 'maximum': bodies.MAX_TOP}
        fields['top'] = {'type': 'integer', 'default': 5} | limits
    return object_of(fields, additionalProperties=False)


def answer_columns(table: pd.DataFrame) -> Schema:
    return {
        str(name): _NUMBER if dtype.kind == 'f' else _SCALAR
        for name, dtype in table.dtypes.items()
    }


def _columns(schema: SourceSchema, name: str) -> Schema:
    table, spec = schema.tables[name], schema.node_table
    roles, kinds = table.roles, dict(table.columns)
    if spec and name != EDGE_TABLE:
        kinds = spec.link_types | kinds
    elif spec and spec.weight_column:
        kinds[spec.weight_column] = 'number'
    names = [*schema.known_columns(name), *roles.link_columns, *kinds]
    columns = {x: _KINDS.get(kinds.get(x, ''), _SCALAR) for x in names}
    for column, known in table.categories.items():
        columns[column] = _SCALAR | {'examples': known[:_SHOWN_CATEGORIES]}
    for column in *(roles.key or ()), *roles.link_columns:
        columns[column] = _ID
    for column in *roles.time_columns, *roles.known_at_columns:
        is_number = schema.time_kind == 'number'
        columns[column] = _KINDS['number' if is_number else 'date']
    if name == schema.predicted and schema.target.task == 'regression':
        columns |= dict.fromkeys(schema.target.names, _NUMBER)
    for column, width in widths_of(table.columns).items():
        parts = [f'{column}[{place}]' for place in range(width)]
        if all(part in columns for part in parts):
            columns = {x: y for x, y in columns.items() if x not in parts}
            columns[column] = {
                'type': ['array', 'null'],
                'items': _NUMBER,
                'minItems': width,
                'maxItems': width,
            }
    return columns
