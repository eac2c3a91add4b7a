"""Finds the groups that the rows to predict are in, and no labelled row is."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bestow_pyg.data.dataset import Dataset
from bestow_pyg.data.graphs.typed import Relation, TypedGraph
from bestow_pyg.data.splits.asked import are_enough, chance_of_so_few
from bestow_pyg.data.splits.regions import Network
from bestow_pyg.sparse.edges import Edges, check_values, read_edges
from bestow_pyg.utils.ranges import sample_evenly

_MIN_GROUPS, _MIN_COLUMN_GROUPS = 3, 5
_MAX_GROUP_SHARE = 2 / 3
_LEAST_EXCESS = 0.25
_NEARLY_ALL = 0.95
_CHANCE = 1e-3
_MAX_JOINS = 3
_CROWD = 10
_SAMPLED_ROWS = 5000
_COMPARED_COLUMNS = 8


@dataclass(frozen=True, eq=False)
class Groups:
    """Sets of rows that validate, or are held out, only as a whole.

    Attributes:
        codes: Each row's group, from 0 up.
        name: What the groups are, in the plural.
        kind: ``'given'`` by the user; ``'unlinked'`` where no label can reach
            a row to predict; a ``'region'`` of a graph; or else ``'shared'``.
    """

    codes: np.ndarray
    name: str
    kind: Literal['given', 'unlinked', 'region', 'shared'] = 'shared'

    def count(self, mask: Tensor) -> int:
        """How many groups have a row in ``mask``."""
        return int(np.count_nonzero(np.bincount(self.codes[mask.numpy()])))

    def unseen_share(self, rows: Tensor, labelled: Tensor) -> float:
        """The share of ``rows`` in whose group no row is ``labelled``."""
        seen = np.zeros(self.codes.max() + 1, bool)
        seen[self.codes[labelled.numpy()]] = True
        return float(1 - seen[self.codes[rows.numpy()]].mean())


def group_codes(values: Any) -> np.ndarray:
    """Each value's number. A missing value is a group of its own."""
    codes, distinct = pd.factorize(values)
    codes[codes < 0] = len(distinct) + np.arange((codes < 0).sum())
    return codes


def read_groups(given: Any, num_nodes: int, name: str) -> np.ndarray:
    values = np.asarray(given.cpu() if torch.is_tensor(given) else given)
    if values.shape != (num_nodes,):
        raise ValueError(
            f'{name} has shape {list(values.shape)}, but must hold one value '
            f'for each of the {num_nodes} nodes.'
        )
    return group_codes(values)


def find_groups(
    dataset: Dataset, labelled: Tensor, asked: Tensor, seed: int
) -> Groups | None:
    """The coarsest groups that part most ``asked`` rows from the labels."""
    graphs = _graphs(dataset)
    if graphs and graphs.count(labelled) > 1:
        unseen = 1.0
        if are_enough(asked, labelled):
            unseen = graphs.unseen_share(asked, labelled)
        if unseen >= _NEARLY_ALL:
            return graphs
    if not are_enough(asked, labelled):
        return None
    network = _among_rows(dataset)
    is_near = network is not None and network.is_near(labelled, asked, seed)
    candidates = [*_columns(dataset, labelled, asked)]
    candidates += _copies(dataset, labelled)
    if dataset.typed.is_hetero:
        candidates[:0] = _linked(dataset.typed, labelled, asked)
    elif network and not is_near:
        candidates[:0] = [_parts(network.components(), labelled, asked)]
    found = [x for x in candidates if _are_unseen(x, labelled, asked)]
    if found:
        return min(found, key=lambda groups: groups.count(labelled))
    if network is None or is_near:
        return None
    regions = network.regions(labelled, asked, seed)
    return None if regions is None else Groups(regions, 'regions', 'region')


def crowded_relations(dataset: Dataset, train: Tensor) -> tuple[str, ...]:
    """The relations by which most training rows have many siblings."""
    graph, rows = dataset.typed, train.numpy()

    def is_crowded(parents: np.ndarray) -> bool:
        sizes = np.bincount(parents)
        return bool(sizes[sizes >= _CROWD].sum() > rows.sum() / 2)

    if dataset.are_edges:
        # How many rows a node has depends on which edges a call asks about.
        links = graph.relations_of(graph.predicted)
        return tuple(x.key for x, far, _ in links if far != graph.predicted)
    if graph.is_hetero:
        found = _parents(graph, graph.predicted, np.arange(len(rows)))
        return tuple(key for key, x in found if is_crowded(x.codes[rows]))
    if dataset.hidden is None:
        return ()
    ((key, relation),) = graph.relations.items()
    source, target = relation.ends
    to_hubs = rows[source] & dataset.hidden.numpy()[target]
    return (key,) if is_crowded(target[to_hubs]) else ()


def _are_unseen(groups: Groups, labelled: Tensor, asked: Tensor) -> bool:
    """Whether far more asked rows than labelled ones have no label by them."""
    sizes = np.bincount(groups.codes[labelled.numpy()])
    size, num_asked = int(labelled.sum()), int(asked.sum())
    alone, unseen = (sizes == 1).sum(), groups.unseen_share(asked, labelled)
    num_seen = round(num_asked * (1 - unseen))
    return bool(
        unseen > max(0.5, alone / size + _LEAST_EXCESS)
        and np.count_nonzero(sizes) >= _MIN_GROUPS
        and sizes.max() <= _MAX_GROUP_SHARE * size
        and chance_of_so_few(num_seen, num_asked, size - alone, size) < _CHANCE
    )


def _graphs(dataset: Dataset) -> Groups | None:
    batch = dataset.masks.get('batch')
    if not isinstance(batch, Tensor) or batch.shape != (dataset.num_nodes,):
        return None
    return Groups(group_codes(batch.cpu().numpy()), 'graphs', 'unlinked')


def _parts(codes: np.ndarray, labelled: Tensor, asked: Tensor) -> Groups:
    """The components of the whole graph."""
    parts = Groups(codes, 'connected components')
    if parts.unseen_share(asked, labelled) < _NEARLY_ALL:
        return parts
    return Groups(codes, parts.name, 'unlinked')


def _among_rows(dataset: Dataset) -> Network | None:
    """The edges that lead straight from row to row, if there are any."""
    typed, size = dataset.typed, dataset.num_nodes
    if typed.is_hetero:
        own = [
            each
            for each in typed.relations.values()
            if each.source == each.target == typed.predicted
        ]
        return _network(typed, own) if own else None
    edges = read_edges(*dataset.edges, size)
    check_values(edges, size)
    return Network(edges, size) if len(edges.source) else None


def _network(graph: TypedGraph, relations: list[Relation]) -> Network:
    """The relations as one graph, in which the predicted rows come first."""
    names = [name for x in relations for name in (x.source, x.target)]
    starts, size = {}, 0
    for name in dict.fromkeys([graph.predicted, *names]):
        starts[name], size = size, size + len(graph.nodes[name])
    ends = [
        x.ends + np.array([[starts[x.source]], [starts[x.target]]])
        for x in relations
    ]
    source, target = torch.from_numpy(np.concatenate(ends, axis=1))
    return Network(Edges(source, target, None), size)


def _linked(
    graph: TypedGraph, labelled: Tensor, asked: Tensor
) -> Iterator[Groups]:
    """The components of all relations and of each, and the rows' parents."""
    relations, size = [*graph.relations.values()], len(labelled)
    apart = []
    for relation in relations:
        if graph.predicted in (relation.source, relation.target):
            network = _network(graph, [relation])
            if network.reached_share(labelled, asked, 2) > 0.5:
                relations = []
            else:
                apart.append((relation, network))
    if relations:
        codes = _network(graph, relations).components()[:size]
        yield _parts(codes, labelled, asked)
    for _, groups in _parents(graph, graph.predicted, np.arange(size)):
        yield groups
    for relation, network in apart:
        name = f'sets of rows that {relation.name} links'
        yield Groups(network.components()[:size], name)


def _parents(
    graph: TypedGraph, name: str, rows: np.ndarray, num_joins: int = _MAX_JOINS
) -> Iterator[tuple[str, Groups]]:
    """The rows by parent, with the key of the last relation that leads there.

    Args:
        rows: Each predicted row's row of ``name``, or -1.
    """
    for relation in graph.relations.values() if num_joins else ():
        types = relation.source, relation.target
        if name not in types or types[0] == types[1]:
            continue
        way = 1 if name == relation.source else -1
        (near, far), far_type = relation.ends[::way], types[::way][1]
        if (
            far_type == graph.predicted
            or np.bincount(near).max(initial=0) != 1
        ):
            continue
        parent = np.full(len(graph.nodes[name]) + 1, -1)
        parent[near] = far
        found = parent[rows]
        codes = group_codes(np.where(found < 0, np.nan, found))
        yield relation.key, Groups(codes, f'rows of {far_type}')
        yield from _parents(graph, far_type, found, num_joins - 1)


def _columns(
    dataset: Dataset, labelled: Tensor, asked: Tensor
) -> Iterator[Groups]:
    """Categories and whole numbers, if a sample's asked values are new."""
    features = dataset.features
    samples = [np.flatnonzero(each.numpy()) for each in (labelled, asked)]
    known, new = (
        features.table.iloc[sample_evenly(rows, _SAMPLED_ROWS)]
        for rows in samples
    )
    for name, kind in features.column_types().items():
        cells = new[name].dropna()
        is_code = kind == 'category' or (
            kind == 'number'
            and cells.dtype.kind in 'iuf'
            and (cells.to_numpy(float) % 1 == 0).all()
        )
        if is_code and (~cells.isin(known[name])).sum() > len(new) / 2:
            codes = group_codes(features.table[name])
            groups = Groups(codes, f'values of {name}')
            if groups.count(labelled) >= _MIN_COLUMN_GROUPS:
                yield groups


def _copies(dataset: Dataset, labelled: Tensor) -> Iterator[Groups]:
    """Rows that repeat each other, as after a join or oversampling."""
    cells = dataset.features.table.select_dtypes('floating')
    fractions = sample_evenly(cells, _SAMPLED_ROWS) % 1 > 0
    names = cells.columns[fractions.any()][:_COMPARED_COLUMNS]
    if len(names):
        hashes = pd.util.hash_pandas_object(cells[names], index=False)
        repeats = hashes[labelled.numpy()].duplicated(keep=False)
        if repeats.mean() > _LEAST_EXCESS:
            yield Groups(group_codes(hashes), 'sets of repeated rows')
