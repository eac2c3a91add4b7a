"""The columns of labelled edges that depend on both of their ends."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_array

from bestow_pyg.data.edges.cells import cells_of
from bestow_pyg.data.edges.copies import hash_rows, is_among
from bestow_pyg.data.edges.known import node_keys
from bestow_pyg.data.edges.reading import EdgeReading
from bestow_pyg.data.edges.rows import EdgeRows
from bestow_pyg.features.pairs.ends import End, EndSchema, Profiles
from bestow_pyg.features.pairs.products import as_matrix, inverse
from bestow_pyg.features.pairs.walks import Columns, Walks, WalkSettings
from bestow_pyg.utils.storable import storable

_NUM_PARTS = 8
_PREFIX = '(pair) '
_CPU = torch.device('cpu')


@storable('edge_pair_columns')
@dataclass(frozen=True, eq=False)
class PairColumns:
    """Which columns the rows get. Dated rows have their histories instead.

    Attributes:
        ends: The encodings of the node types at the two ends, by name.
        cells: That of the columns of the graph's edges.
        walks: How far walks are followed, if the graph has edges.
    """

    ends: dict[str, EndSchema]
    cells: EndSchema | None
    walks: WalkSettings | None

    @classmethod
    def fit(cls, rows: EdgeRows, reading: EdgeReading) -> 'PairColumns':
        if reading.is_dated:
            return cls({}, None, None)
        edges, nodes = rows.given.edges, rows.given.graph.nodes
        names = dict.fromkeys([edges.source, edges.target])
        walks = WalkSettings.of(2 * len(edges.store), quick=True).short()
        cells = cells_of(edges).features
        return cls(
            {name: EndSchema.fit(nodes[name].features) for name in names},
            EndSchema.fit(cells) if len(edges.store) else None,
            walks if len(edges.store) else None,
        )

    def of(self, rows: EdgeRows, reading: EdgeReading) -> pd.DataFrame:
        nodes = rows.given.graph.nodes
        ends = [
            x.encode(nodes[name].features) for name, x in self.ends.items()
        ]
        columns = ends[0].likeness(rows.edges.ends) if len(ends) == 1 else {}
        table = pd.DataFrame(columns, pd.RangeIndex(len(rows.keys)), dtype='f')
        if self.cells and self.walks:
            cells = self.cells.encode(cells_of(rows.given.edges).features)
            parts = _by_part(rows, reading, ends, cells, self.walks)
            table = table.join(pd.concat(parts))
        return table.add_prefix(_PREFIX)


def is_pair_column(name: object) -> bool:
    return isinstance(name, str) and name.startswith(_PREFIX)


def _by_part(
    rows: EdgeRows,
    reading: EdgeReading,
    ends: list[End],
    cells: End,
    settings: WalkSettings,
) -> Iterator[pd.DataFrame]:
    """A part of the rows at a time, on the graph without that part's pairs."""
    edges, nodes = rows.given.edges, rows.given.graph.nodes
    pairs, links, is_bipartite = rows.edges.ends, edges.ends, len(ends) > 1
    is_shown = np.ones(links.shape[1], bool)
    if not reading.in_graph:
        # A training row would pass on whether these are edges.
        asked = pairs[:, ~rows.roles.train]
        asked = asked if is_bipartite else np.hstack([asked, asked[::-1]])
        is_shown = ~is_among(links, asked)
    source, target = (
        node_keys(nodes[x]) for x in (edges.source, edges.target)
    )
    row_parts, link_parts = (
        hash_rows(*np.sort([source[a], target[b]], axis=0)) % _NUM_PARTS
        for a, b in (pairs, links)
    )
    shift = np.array([[0], [len(source) * is_bipartite]])
    size = int(shift[1, 0]) + len(target)
    for part in np.unique(row_parts):
        shown = np.flatnonzero(is_shown & (link_parts != part))
        matrix = as_matrix(links[:, shown] + shift, (size, size))
        walks = Walks(matrix.maximum(matrix.T), settings, is_bipartite, _CPU)
        chosen = np.flatnonzero(row_parts == part)
        own = pairs[:, chosen] + shift
        columns = walks.columns(own)
        of_sources = walks.matrix[own[0]][:, size - len(target) :]
        of_targets = walks.matrix[own[1]][:, : len(source)]
        columns |= _means(of_sources, ends[-1], "source's neighbours")
        columns |= _means(of_targets, ends[0], "target's neighbours")
        for side, name in enumerate(('source', 'target')) if cells.own else ():
            places = np.stack([links[side, shown], shown])
            edges_of = as_matrix(places, (size, len(is_shown)))
            columns |= _means(
                edges_of[pairs[side, chosen]], cells, f"{name}'s edges"
            )
        if not is_bipartite:
            smoothed = Profiles(ends[0], walks.matrix).smoothed_likeness(own)
            columns |= smoothed
        yield pd.DataFrame(columns, chosen, dtype='f')


def _means(links: csr_array, end: End, title: str) -> Columns:
    """Of the columns of the nodes, or edges, that each row's end has."""
    shares = inverse(links.sum(1))
    return {
        f'{title}: {name}': links @ np.nan_to_num(x) * shares
        for name, x in end.own.items()
    }
