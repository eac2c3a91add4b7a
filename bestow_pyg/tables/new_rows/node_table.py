"""New rows and edges for a graph that came from ``read_tables``."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from torch_geometric.data import Data

from bestow_pyg.data.additions import PLAIN_EDGES
from bestow_pyg.data.graphs.stores import NODES, split_homogeneous
from bestow_pyg.data.keyed import (
    KEY,
    SOURCE,
    TARGET,
    HeldKeys,
    KeyedRows,
    Layout,
    hash_keys,
    keyed_edges,
)
from bestow_pyg.tables.assembly.contents import read_contents
from bestow_pyg.tables.assembly.plain import edge_list_store
from bestow_pyg.tables.cells.names import match_column
from bestow_pyg.tables.cells.parser import Parser
from bestow_pyg.tables.cells.sheets import FileFormat
from bestow_pyg.tables.cells.text import TEXT, to_text, value_to_text
from bestow_pyg.tables.links.derived import add_links, apply_links
from bestow_pyg.tables.new_rows.rows import open_rows, read_rows, time_store
from bestow_pyg.tables.notes import Notes, UnsaidNotes, listing
from bestow_pyg.tables.schema.stored import (
    EDGE_TABLE,
    NODE_TABLE,
    NodeTableSpec,
    SourceSchema,
)
from bestow_pyg.tables.sources.files import as_sheet, open_source
from bestow_pyg.tables.survey.node_tables.arguments import EdgeTable
from bestow_pyg.tables.survey.node_tables.edges import (
    find_pairs,
    saved_edges,
    survey_edges,
)
from bestow_pyg.tables.survey.node_tables.row_ids import (
    INDEX,
    IdSource,
    read_row_ids,
)
from bestow_pyg.tables.survey.opened import OpenTable

_EDGES = '/'.join(PLAIN_EDGES)


class NodeRowReader:
    """Gives rows with their ids as keys, and edges with their ends'."""

    def __init__(self, schema: SourceSchema) -> None:
        assert schema.node_table is not None
        self._schema, self._spec = schema, schema.node_table
        # The numbers that the reader gave to rows serve only their edges.
        self._id_key = f'{KEY} number' if schema.numbers_rows else KEY

    def split(self, data: Data) -> dict[str, tuple[Layout, KeyedRows]]:
        """Without the links and the hidden nodes that the reader made."""
        data = apply_links(data, self._schema)
        size, hidden = data.num_nodes, data.get('hidden_mask')
        nodes, edges = split_homogeneous(data, size)
        ids = data.get('node_id') or [str(row + 1) for row in range(size)]
        keys = {
            self._id_key: hash_keys(
                [x if isinstance(x, str) else value_to_text(x) for x in ids]
            )
        }
        layout = Layout.of_edges(PLAIN_EDGES, self._id_key)
        pairs = keyed_edges(layout, edges, {NODES: keys})
        rows = np.arange(size - (0 if hidden is None else int(hidden.sum())))
        if self._schema.numbers_rows:
            nodes.pop('node_id', None)
        if self._spec.link_types:
            nodes['links_from'] = _link_columns(data, self._spec)
            pairs = replace(pairs, kept=self._given_edges(data, len(rows)))
        return {
            NODES: (Layout(), KeyedRows(size, nodes, keys, kept=rows)),
            _EDGES: (layout, pairs),
        }

    def read(
        self, rows: Any, edges: Any, held: HeldKeys, only_names: bool
    ) -> dict[str, KeyedRows]:
        found, notes = {}, Notes()
        own: list[str | None] = []
        if not _is_empty(rows):
            table = open_rows(NODE_TABLE, rows, self._schema, notes)
            own, shown = self._read_ids(table, held)
            keys = hash_keys(own)
            store: dict[str, Any] = {}
            if not (only_names and keys.all()):
                any_new = bool((held.numbers(NODES, keys) < 0).any())
                contents, store = read_rows(
                    table, self._schema, any_new, only_names
                )
                store |= contents.node_store()
                if self._spec.link_types:
                    store['links_from'] = contents.link_columns
                if keys.all():
                    store['node_id'] = shown
            found[NODES] = KeyedRows(len(table), store, {KEY: keys}, shown)
        if not _is_empty(edges):
            found |= self._read_edges(edges, own, held, only_names, notes)
        return found

    def _given_edges(self, data: Data, size: int) -> np.ndarray:
        """The edges that are left without the reader's own links."""
        ends = data.edge_index.cpu().numpy()
        is_given = ends.max(0, initial=0) < size
        if self._spec.link_nearest:
            made = Data(num_nodes=size)
            if 'time' in data:
                made.time = data.time[:size]
            columns = _link_columns(data, self._spec)[:size]
            spec = replace(self._spec, link_by=[])
            add_links(made, columns, UnsaidNotes(), spec)
            pairs = pd.Series(ends[0] * data.num_nodes + ends[1])
            near = made.edge_index.numpy()
            is_given &= ~(
                pairs.isin(near[0] * data.num_nodes + near[1])
                & ~pairs.duplicated(keep='last')
            ).to_numpy()
        return np.flatnonzero(is_given)

    def _read_ids(
        self, table: OpenTable, held: HeldKeys
    ) -> tuple[list[str | None], list[Any]]:
        """As keys, and as the answers show them. A row may have no id."""
        sheet, by_index = table.sheet, self._spec.ids_from_index
        names = [INDEX] if by_index else table.roles.key or []
        column = next((match_column(sheet.cells, x) for x in names), None)
        keys, shown = read_row_ids(
            sheet,
            IdSource(column, by_index),
            self._spec.keep_types,
            table.notes,
        )
        is_numbered = by_index and not column and sheet.index is None
        if is_numbered and (held.numbers(NODES, hash_keys(keys)) >= 0).any():
            raise ValueError(
                f"The fit's rows are named by their index, and {sheet.name} "
                f'is merely numbered from 0, as rows that are already there '
                f'are. Give it its ids as an index, or in a column {INDEX!r}.'
            )
        known = keys.tolist() if column or by_index else [None] * len(keys)
        return known, shown.tolist()

    def _plain_pairs(
        self, source: Any, own: list[str | None], held: HeldKeys
    ) -> np.ndarray | None:
        """The ends' keys, if the edges are only exact ids of known rows.

        There is then nothing to parse, mend or refuse.
        """
        saved = saved_edges(self._schema)
        if (
            saved is None
            or not isinstance(source, pd.DataFrame)
            or source.columns.tolist() != saved.roles.link_columns
            or source.index.dtype.kind != 'i'
            or self._schema.required_columns(EDGE_TABLE)
            or self._spec.weight_column
            or self._spec.edge_format not in (None, 'pairs')
        ):
            return None
        cells = source.to_numpy(object).T.ravel().tolist()
        if not {*map(type, cells)} <= {int, str}:
            return None
        keys = hash_keys([*map(str, cells)])
        unknown = keys[held.numbers(NODES, keys, self._id_key) < 0]
        is_known = {*unknown.tolist()} <= {*hash_keys(own).tolist()}
        return keys.reshape(2, -1) if is_known else None

    def _read_edges(
        self,
        source: Any,
        own: list[str | None],
        held: HeldKeys,
        only_names: bool,
        notes: Notes,
    ) -> dict[str, KeyedRows]:
        """Looks up only the ids that the edges and the call's rows mention."""
        schema = self._schema
        saved = saved_edges(schema)
        if (pairs := self._plain_pairs(source, own, held)) is not None:
            keys = {SOURCE: pairs[0], TARGET: pairs[1]}
            return {_EDGES: KeyedRows(pairs.shape[1], {}, keys)}
        earlier = (saved or schema.tables[NODE_TABLE]).file_format
        opened = open_source(source, 'edge', notes, FileFormat(), earlier)
        columns = [to_text(x) for _, x in as_sheet(opened).cells.items()]
        cells = [name for x in columns for name in x.tolist() if name]
        cells += [name.removesuffix('.0') for name in cells]
        is_held = held.numbers(NODES, hash_keys(cells), self._id_key) >= 0
        names = [*filter(None, own), *np.array(cells, object)[is_held]]
        ids = pd.Index([*dict.fromkeys(names or cells)], dtype=TEXT)
        said = EdgeTable(shape=self._spec.edge_format or 'pairs')
        sheet, ends = find_pairs(opened, ids, said, schema, notes)
        if sheet.cells.empty:
            return {}
        # An end may be a row that has not come yet.
        awaited = {x for end in ends for x in to_text(sheet.cells[end]) if x}
        awaited = {x.removesuffix('.0') for x in awaited - {*names}}
        ids = pd.Index([*dict.fromkeys([*names, *awaited])], dtype=TEXT)
        if only_names and saved:
            tables = schema.tables | {EDGE_TABLE: replace(saved, columns={})}
            spec = replace(self._spec, weight_column=None)
            schema = replace(schema, tables=tables, node_table=spec)
        parser = Parser(
            sheet, UnsaidNotes() if only_names else notes, earlier=earlier
        )
        table, weight = survey_edges(parser, ends, said, schema)
        contents = read_contents(table)
        store = edge_list_store(table, contents, weight, ids)
        store |= time_store(contents, schema, notes)
        sources, targets = hash_keys(ids)[store['edge_index'].numpy()]
        keys = {SOURCE: sources, TARGET: targets}
        found = {_EDGES: KeyedRows(len(sources), store, keys)}
        if held.layouts[NODES].is_implied and not (only_names or own):
            new = sorted(awaited - {*names})
            keys = {KEY: hash_keys(new)}
            found[NODES] = KeyedRows(len(new), {'node_id': new}, keys)
        return found


def _link_columns(data: Data, spec: NodeTableSpec) -> pd.DataFrame:
    columns = data.get('link_table', data.table)
    if missing := [x for x in spec.link_types if x not in columns]:
        raise ValueError(
            f'The model links rows by {listing(missing)}, which data lacks. '
            f'Read it with like=model.table_options_.'
        )
    return columns[[*spec.link_types]]


def _is_empty(source: Any) -> bool:
    return source is None or getattr(source, 'shape', (1,))[0] == 0
