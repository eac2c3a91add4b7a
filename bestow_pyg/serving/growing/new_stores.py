"""Reads a call's node and edge stores with the checks of a whole graph."""

from dataclasses import replace

from bestow_pyg.data.additions import Additions, NewEdges
from bestow_pyg.data.graphs.stores import (
    read_nodes,
    read_relation,
    with_times_settled,
)
from bestow_pyg.data.graphs.typed import Relation, TypedGraph
from bestow_pyg.data.time.times import TimeReader
from bestow_pyg.serving.growing.graph import GrowingGraph
from bestow_pyg.stacking.inference.reading import (
    with_fitted_edge_columns,
)


def read_additions(growing: GrowingGraph, additions: Additions) -> TypedGraph:
    """A graph of the sent rows alone. Its edges may lead to existing rows."""
    paths = growing.paths
    times = TimeReader(growing.typed.dates, bool(paths and paths.reads_times))
    nodes = {
        name: read_nodes(rows.store, len(rows.numbers), 'rows', times)
        for name, rows in additions.nodes.items()
    }
    relations = [
        _relation(growing, additions, edges, times)
        for edges in additions.edges
        if edges.kind != 'link'
    ]
    by_key = {each.key: each for each in relations}
    graph = replace(
        growing.typed, nodes=nodes, relations=by_key, dates=times.dates
    )
    graph = with_times_settled(graph, growing.is_dated)
    if paths is None:
        return graph
    graph = paths.delays.apply(graph) if paths.delays else graph
    return with_fitted_edge_columns(graph, paths)


def read_links(
    growing: GrowingGraph, additions: Additions, links: NewEdges
) -> Relation:
    """The edges that a reader made for ``link_by`` or ``link_nearest``."""
    relation = _relation(growing, additions, links, TimeReader(False, False))
    graph = replace(
        growing.typed, nodes={}, relations={relation.key: relation}
    )
    return with_times_settled(graph, growing.is_dated).relations[relation.key]


def _relation(
    growing: GrowingGraph,
    additions: Additions,
    edges: NewEdges,
    times: TimeReader,
) -> Relation:
    source, target = (
        max(growing.tables[name].size, additions.count(name))
        for name in edges.edge_type[::2]
    )
    sizes = source, target
    return read_relation(edges.edge_type, edges.store, sizes, 'edges', times)
