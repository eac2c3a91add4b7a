"""A whole graph, such as networkx's, as a node table and an edge table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy

from bestow_pyg.tables.cells.ids import locate
from bestow_pyg.tables.cells.names import match_column
from bestow_pyg.tables.cells.sheets import Sheet, named_sheet
from bestow_pyg.tables.cells.text import TEXT, to_text
from bestow_pyg.tables.cells.vectors import holds_number_lists
from bestow_pyg.tables.notes import Notes, count, listing, option

ENDS = ['source', 'target']
_NAMING_ATTRIBUTES = ('label', 'name', 'id')


@dataclass(frozen=True)
class GraphTables:
    """A graph's nodes and edges, with their attributes.

    Attributes:
        nodes: The first column holds the ids.
        edges: The columns ``ENDS`` hold row positions in ``nodes``. An
            undirected edge is listed in both directions.
        aliases: The other names that the file has for its nodes.
        is_numbered: Whether the nodes only have places, as a matrix's do.
    """

    nodes: Sheet
    edges: Sheet
    aliases: Sequence[pd.Series] = ()
    is_numbered: bool = False

    @property
    def name(self) -> str:
        return self.nodes.name

    @property
    def id_column(self) -> str:
        return self.nodes.cells.columns[0]

    def edge_sheet(self, names: pd.Series) -> Sheet:
        """The edges, with their ends called by the nodes' ``names``."""
        cells = self.edges.cells
        ends = {end: names.array[cells[end].to_numpy(int)] for end in ENDS}
        return replace(self.edges, cells=cells.assign(**ends))

    def names_among(
        self, ids: pd.Index, notes: Notes, by_ids: bool = False
    ) -> pd.Series:
        """The nodes' names, in the spelling that a node table uses."""
        cells = self.nodes.cells
        if self.is_numbered:
            return name_places(self.nodes.name, len(cells), ids, notes, by_ids)
        choices = [cells[self.id_column], *self.aliases]
        choices += [cells[n] for n in _NAMING_ATTRIBUTES if n in cells]
        spelled = [names for names in map(to_text, choices) if names.is_unique]
        return max(
            spelled or [to_text(choices[0])],
            key=lambda names: (locate(ids, names)[0] >= 0).sum(),
        )


def name_places(
    name: str, size: int, ids: pd.Index, notes: Notes, by_ids: bool
) -> pd.Series:
    """The node that each row of an unlabelled matrix stands for.

    Args:
        by_ids: Whether its rows go by ids that count them in another order.
    """
    if size != len(ids):
        raise ValueError(
            f'{name} is a matrix of {count(size, "node")} with no ids, but '
            f'the node table has {count(len(ids), "row")}. Give each node a '
            f'row in both, or list the edges as pairs of ids.'
        )
    for first in (0, 1):
        numbers = pd.Series(np.arange(first, first + size)).astype(TEXT)
        rows = locate(ids, numbers)[0]
        if (rows >= 0).all() and (np.diff(rows) < 0).any():
            span = f'the ids {first} to {first + size - 1}'
            if not by_ids:
                raise ValueError(
                    f'The rows of the matrix in {name} may be {span}, or '
                    f'follow the node table, which has those ids in another '
                    f'order. For the first, pass '
                    f'{option("edge_format", "matrix")}. For the second, head '
                    f'its rows and columns with the ids, or list the edges.'
                )
            notes.append(f"{name}: the matrix's rows are {span}.")
            return numbers
    notes.append(f"{name}: the matrix's rows follow the node table's.")
    return pd.Series(ids)


def from_matrix(matrix: Any, name: str) -> GraphTables:
    """A sparse or dense adjacency matrix. Its nodes are numbered from 1."""
    entries = scipy.sparse.coo_array(matrix)
    size = entries.shape[0]
    if entries.shape != (size, size) or entries.dtype.kind == 'c':
        raise ValueError(
            f'{name} is a {entries.dtype} matrix of shape {entries.shape}. '
            f'Expected real numbers, with a row and a column for each node.'
        )
    edges = pd.DataFrame(dict(zip(ENDS, entries.coords, strict=True)))
    if not np.isin(entries.data, (0, 1)).all():
        edges['weight'] = entries.data
    return GraphTables(
        named_sheet(name, pd.DataFrame({'id': np.arange(1, size + 1)})),
        named_sheet(name, edges[entries.data != 0]),
        is_numbered=True,
    )


def from_networkx(graph: Any, name: str, notes: Notes) -> GraphTables:
    places = {node: place for place, node in enumerate(graph)}
    links = list(graph.edges(data=True))
    if not graph.is_directed():
        links += [(v, u, attributes) for u, v, attributes in links if u != v]
    nodes = _attributes(
        [attributes for _, attributes in graph.nodes(data=True)],
        graph.graph.get('node_default', {}),
        f"{name}: the nodes'",
        notes,
    )
    edges = _attributes(
        [attributes for _, _, attributes in links],
        graph.graph.get('edge_default', {}),
        f"{name}: the edges'",
        notes,
    )
    ids = pd.Series(list(graph), dtype=object).infer_objects()
    for attribute in _NAMING_ATTRIBUTES:
        if attribute in nodes and to_text(nodes[attribute]).equals(
            to_text(ids)
        ):
            del nodes[attribute]
    key = 'id'
    while key in nodes:
        key = f'node {key}'
    nodes.insert(0, key, ids)
    # networkx counts an edge with no weight as 1.
    if weight := match_column(edges, 'weight'):
        edges[weight] = edges[weight].fillna(1)
    edges = edges.rename(columns={end: f'{end} attribute' for end in ENDS})
    for side, end in enumerate(ENDS):
        edges.insert(side, end, [places[link[side]] for link in links])
    return GraphTables(named_sheet(name, nodes), named_sheet(name, edges))


def _attributes(
    rows: list[dict], defaults: dict, whose: str, notes: Notes
) -> pd.DataFrame:
    rows = [{**defaults, **row} for row in rows] if defaults else rows
    table = pd.DataFrame(rows, index=range(len(rows)), dtype=object)
    table = table.rename(columns=str)
    nested = [
        name
        for name, column in table.items()
        if not all(map(pd.api.types.is_scalar, column))
        and not holds_number_lists(column)
    ]
    if nested:
        # These two say only how a program drew the graph.
        is_drawing = set(nested) <= {'viz', 'graphics'}
        (notes.append if is_drawing else notes.warn)(
            f'{whose} {listing(nested)} not used. An attribute must hold one '
            f'value, or a list of numbers.'
        )
    table = table.drop(columns=nested)
    # Integers with gaps stay as they are, since floats would round them.
    complete = table.columns[table.notna().all()]
    return table.assign(**{n: table[n].infer_objects() for n in complete})


def with_attributes(
    sheet: Sheet, ids: pd.Index, network: GraphTables, notes: Notes
) -> Sheet:
    """A node table, with the attributes that ``network`` has for its rows."""
    attributes = network.nodes.cells.iloc[:, 1:]
    if attributes.empty:
        return sheet
    names = network.names_among(ids, notes)
    twice = [name for name in attributes if match_column(sheet.cells, name)]
    new = [
        name
        for name, column in attributes.items()
        if name not in twice and not to_text(column).equals(names)
    ]
    if twice:
        notes.append(
            f'{network.nodes.name}: {listing(twice)} not used, as '
            f'{sheet.name} has that too.'
        )
    if new:
        notes.append(f'{network.nodes.name} adds the columns {listing(new)}.')
    rows = locate(ids, names)[0]
    found = attributes.loc[rows >= 0, new]
    found.index = sheet.cells.index[rows[rows >= 0]]
    found = found[~found.index.duplicated()]
    return replace(sheet, cells=sheet.cells.join(found))
