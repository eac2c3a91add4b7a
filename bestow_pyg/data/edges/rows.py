"""Makes each distinct labelled edge a row, linked to the nodes at its ends."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from bestow_pyg.data.columns.features import Features
from bestow_pyg.data.dataset import Dataset
from bestow_pyg.data.edges import copies
from bestow_pyg.data.edges.cells import SavedCells, as_saved, joined
from bestow_pyg.data.edges.given import GivenEdges
from bestow_pyg.data.edges.known import KnownEdges, node_keys
from bestow_pyg.data.edges.reading import EdgeReading
from bestow_pyg.data.graphs.graph import EdgeList
from bestow_pyg.data.graphs.stores import LABELLED_EDGES as ROWS
from bestow_pyg.data.graphs.stores import with_times_settled
from bestow_pyg.data.graphs.typed import Relation, Store
from bestow_pyg.data.graphs.weights import with_weights_capped
from bestow_pyg.data.splits.split import MIN_VALIDATION_ROWS, count_parts
from bestow_pyg.data.time.strays import without_early_strays

# A row takes its label from the first of these among its copies.
_TRAIN, _KNOWN, _VALIDATION, _OTHER, _UNLABELLED = range(5)


@dataclass(frozen=True, eq=False)
class EdgeRoles:
    """The masks and the weights of the caller's edges, as arrays."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    weights: np.ndarray | None = None
    fold_mask: Any = None


@dataclass(frozen=True, eq=False)
class EdgeRows:
    """The caller's distinct edges, and then the fit's that it does not list.

    Attributes:
        given: With the graph as it may be read, its labelled edges still in.
        edges: The rows, as edges of that graph, with their own cells.
        row_of: The row of each of the caller's edges.
        y: Each row's label, or ``None`` if there are no labels at all.
    """

    given: GivenEdges
    edges: Relation
    keys: np.ndarray
    row_of: np.ndarray
    y: np.ndarray | None
    roles: EdgeRoles

    @classmethod
    def of(
        cls,
        given: GivenEdges,
        reading: EdgeReading,
        roles: EdgeRoles,
        known: KnownEdges | None = None,
        trusts_known: bool = True,
    ) -> 'EdgeRows':
        """Without ``trusts_known``, the caller's edges override the known."""
        cells = reading.own_cells(given)
        given = reading.prepare(given, cells)
        ends, labels, size = given.asked.ends, given.dataset.labels, len(cells)
        keys = _row_keys(given, reading, cells)
        y, order = None, np.full(size, _UNLABELLED)
        if labels.y is not None:
            y, has_label = labels.cells, labels.present(True).numpy()
            order[has_label] = _TRAIN if reading.is_dated else _OTHER
        order[roles.val], order[roles.train] = _VALIDATION, _TRAIN
        train, weights = roles.train, roles.weights
        if known is not None:
            places = _find_nodes(given, known.ends)
            is_listed = copies.find_first(known.keys, keys) >= 0
            is_kept = (places >= 0).all(0) & (trusts_known | ~is_listed)
            kept = np.flatnonzero(is_kept)
            keys = np.append(keys, known.keys[kept])
            ends = np.hstack([ends, places[:, kept]])
            cells = joined(cells, known.cells.store().take(kept))
            y = _joined_labels(y, size, known.y, kept)
            order = np.append(order, np.full(len(kept), _KNOWN))
            train = np.append(train, (known.trained | ~is_listed)[kept])
            if weights is not None:
                old = known.weights
                old = np.ones(len(kept)) if old is None else old[kept]
                weights = np.append(weights, old)
        row_of, distinct = pd.factorize(keys)
        first = copies.find_first(distinct, keys)
        by_order = np.argsort(order, kind='stable')
        source = by_order[copies.find_first(distinct, keys[by_order])]

        def any_copy(mask: np.ndarray) -> np.ndarray:
            return np.bincount(row_of[: len(mask)], mask, len(distinct)) > 0

        train = any_copy(train)
        val = any_copy(roles.val) & ~train
        roles = EdgeRoles(
            train,
            val,
            any_copy(roles.test) & ~train & ~val,
            None if weights is None else weights[source],
            None if roles.fold_mask is None else roles.fold_mask[source],
        )
        edges = replace(
            given.asked,
            ends=ends[:, first],
            store=cells.take(first),
            weight=None,
        )
        if reading.is_symmetric:
            # Either order of the ends gives the same row.
            is_turned = np.greater(*_end_keys(given.graph.nodes, edges))
            ends = np.where(is_turned, edges.ends[::-1], edges.ends)
            edges = replace(edges, ends=ends)
        y = None if y is None else y[source]
        return cls(given, edges, distinct, row_of[:size], y, roles)

    def with_validation(self, seed: int) -> 'EdgeRows':
        """Sets rows aside, so that their edges can be hidden from all rows."""
        roles = self.roles
        rows = np.flatnonzero(roles.train)
        parts = count_parts(len(rows))
        if not parts or roles.val.sum() >= MIN_VALIDATION_ROWS:
            return self
        val = np.zeros_like(roles.train)
        val[np.random.default_rng(seed).permutation(rows)[::parts]] = True
        if (folds := roles.fold_mask) is not None:
            folds = folds & torch.from_numpy(~val)[:, None]
        roles = replace(
            roles, train=roles.train & ~val, val=val, fold_mask=folds
        )
        return replace(self, roles=roles)

    def known(self) -> KnownEdges:
        """The training and validation rows."""
        roles, nodes = self.roles, self.given.graph.nodes
        rows = np.flatnonzero(roles.train | roles.val)
        edges = self.edges.take(rows)
        assert self.y is not None
        y = pd.DataFrame(self.y[rows]).infer_objects().to_numpy()
        return KnownEdges(
            self.keys[rows],
            _end_keys(nodes, edges),
            as_saved(y.reshape(len(rows), *self.y.shape[1:])),
            None if roles.weights is None else roles.weights[rows],
            roles.train[rows],
            SavedCells.of(edges.store),
        )

    def dataset(self, reading: EdgeReading, columns: pd.DataFrame) -> Dataset:
        """``columns`` join the rows' own."""
        given, roles, store = self.given, self.roles, self.edges.store
        table = pd.concat([store.features.table, columns], axis=1)
        features = replace(store.features, table=table)
        ids, upfront = pd.Index(self.keys), store.upfront | {*columns}
        rows = replace(store, features=features, ids=ids, upfront=upfront)
        relations = [*self._links(reading), self._own_relation(reading)]
        typed = replace(
            given.graph,
            nodes=given.graph.nodes | {ROWS: rows},
            relations={
                **given.graph.relations,
                **{each.key: each for each in relations},
            },
            predicted=ROWS,
        )
        typed, doubts = without_early_strays(
            with_times_settled(typed, reading.is_dated)
        )
        typed, edges, capped = with_weights_capped(typed, EdgeList.empty())
        labels = given.dataset.labels
        if labels.y is not None and labels.has_several_targets:
            labels = replace(labels, target_names=labels.column_names())
        masks = {
            'train_mask': torch.from_numpy(roles.train),
            'val_mask': torch.from_numpy(roles.val),
            'test_mask': torch.from_numpy(roles.test),
            'fold_mask': roles.fold_mask,
        }
        if (graphs := given.dataset.masks['batch']) is not None:
            masks['batch'] = graphs.new_full([len(rows)], -1)
            masks['batch'][self.row_of] = graphs
        return Dataset(
            typed,
            edges,
            replace(labels, y=self.y),
            masks,
            self.keys.tolist(),
            None,
            len(rows),
            None,
            sample_weight=roles.weights,
            doubts=(*doubts, *capped),
            are_edges=True,
            given=given.dataset,
            row_of=torch.from_numpy(self.row_of),
        )

    def _links(self, reading: EdgeReading) -> list[Relation]:
        edges, rows = self.edges, np.arange(len(self.keys))
        source, target = (np.stack([rows, end]) for end in edges.ends)
        links = {'source': (edges.source, source)}
        links['target'] = edges.target, target
        is_directed = edges.source == edges.target and not reading.is_symmetric
        if is_directed and not reading.is_dated:
            pairs = (copies.hash_rows(*edges.ends[::x]) for x in (-1, 1))
            reverse = np.stack([rows, copies.find_first(*pairs)])
            is_link = (reverse[1] >= 0) & np.not_equal(*edges.ends)
            links['reverse'] = ROWS, reverse[:, is_link]
        return [
            Relation(ROWS, name, far, ends, Store(Features.empty(len(ends.T))))
            for name, (far, ends) in links.items()
        ]

    def _own_relation(self, reading: EdgeReading) -> Relation:
        """The labelled relation, in which no row can find its own edge."""
        edges = self.given.edges
        store = edges.store
        if reading.is_dated and store.time is not None:
            if reading.in_graph and store.later is None:
                # The rows are these same events.
                own, rows = (
                    copies.hash_rows(*x.ends, x.store.times)
                    for x in (edges, self.edges)
                )
                edges = edges.take(np.flatnonzero(~np.isin(own, rows)))
            time = edges.store.times
            time = np.where(time > -np.inf, np.nextafter(time, np.inf), time)
            return replace(edges, store=replace(edges.store, time=time))
        own = self.edges.ends
        if edges.source == edges.target:
            own = np.hstack([own, own[::-1]])
        return edges.take(np.flatnonzero(~copies.is_among(edges.ends, own)))


def _end_keys(nodes: dict[str, Store], edges: Relation) -> np.ndarray:
    source, target = edges.ends
    return np.stack(
        [
            node_keys(nodes[edges.source])[source],
            node_keys(nodes[edges.target])[target],
        ]
    )


def _row_keys(
    given: GivenEdges, reading: EdgeReading, cells: Store
) -> np.ndarray:
    """Equal for the copies of one edge, in this graph or in a later one."""
    ends = _end_keys(given.graph.nodes, given.asked)
    if reading.is_dated:
        keys = copies.hash_rows(*ends, cells.times)
        return copies.hash_rows(keys, copies.count_before(keys))
    numbers = copies.number_repeats(given.asked.ends, cells, reading.repeats)
    ends = np.sort(ends, axis=0) if reading.is_symmetric else ends
    return copies.hash_rows(*ends, numbers)


def _find_nodes(given: GivenEdges, keys: np.ndarray) -> np.ndarray:
    types = given.asked.source, given.asked.target
    return np.stack(
        [
            copies.find_first(end, node_keys(given.graph.nodes[name]))
            for end, name in zip(keys, types, strict=True)
        ]
    )


def _joined_labels(
    y: np.ndarray | None, size: int, known: Any, kept: np.ndarray
) -> np.ndarray | None:
    if not len(kept):
        return y
    is_array = isinstance(known, np.ndarray)
    known = np.asarray(known, None if is_array else object)[kept]
    if y is None:
        y = np.full((size, *known.shape[1:]), pd.NA)
    if np.size(y[0]) != np.size(known[0]):
        raise ValueError(
            f'edge_label has {np.size(y[0])} columns, but had '
            f'{np.size(known[0])} at the fit. Give it the same targets.'
        )
    return np.concatenate([y, known.reshape(len(kept), *y.shape[1:])])
