"""What a fit decides about its labelled edges, and reads later ones by."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bestow_pyg.data.edges import copies
from bestow_pyg.data.edges.cells import (
    cells_of,
    take_or_gaps,
    with_columns_of,
    without_columns,
)
from bestow_pyg.data.edges.given import EdgeType, GivenEdges
from bestow_pyg.data.edges.known import NodeMarks, with_node_ids
from bestow_pyg.data.graphs.typed import Store
from bestow_pyg.data.targets.labels import Labels
from bestow_pyg.utils.storable import storable
from bestow_pyg.utils.warn import warn

_NEARLY_ALL = 0.99
_MIN_NEGATIVES = 10
_X = 'edge_attr'


@storable('edge_reading')
@dataclass(frozen=True, eq=False)
class EdgeReading:
    """How the labelled edges of a graph become rows.

    Attributes:
        reads_times: Whether the graph's times are read at all.
        is_dated: Whether the labelled edges have times.
        in_graph: Whether they are all edges of the graph, and take their
            cells from there. If not, their presence could be their label.
        is_symmetric: Whether a pair and its reverse are one edge.
        mirrors: The relations that repeat the labelled one, and are not read.
        hidden: The columns of edges that repeat the label.
        columns: The columns that each labelled edge must have.
        largest: The largest class, if ``RandomLinkSplit`` could shift them.
    """

    edge_type: EdgeType | None
    reads_times: bool
    is_dated: bool
    in_graph: bool
    is_symmetric: bool
    repeats: copies.Repeats
    mirrors: tuple[str, ...]
    hidden: tuple[str | int, ...]
    columns: tuple[str, ...]
    largest: int | None
    nodes: NodeMarks

    @classmethod
    def fit(
        cls, given: GivenEdges, train: Tensor, use_time: bool, directed: bool
    ) -> 'EdgeReading':
        """Of the labels, only those under ``train`` are read."""
        rows, asked, edges = train.numpy(), given.asked, given.edges
        labels = given.dataset.labels.cells_at(train)
        codes = np.full(len(rows), -1)
        codes[rows] = pd.factorize(copies.hash_rows(*labels.T.to_numpy()))[0]
        _check_classes(labels)
        hidden = _find_hidden(given, rows, labels)
        cells = cells_of(without_columns(edges, hidden))
        is_found = copies.find_own_edges(asked, edges) >= 0
        in_graph = all(
            is_found[part].sum() >= _NEARLY_ALL * part.sum()
            for part in (rows, ~rows)
        )
        has_cells = cells.features.names() or cells.time is not None
        if has_cells and given.looks_split and rows.all():
            # The edges to predict will be in no graph, and so have no cells.
            in_graph = False
        reading = cls(
            given.edge_type,
            use_time,
            is_dated=False,
            in_graph=in_graph,
            is_symmetric=False,
            repeats='none',
            mirrors=tuple(copies.find_mirrors(given.graph, edges)),
            hidden=hidden,
            columns=(),
            largest=_largest_class(given.dataset.labels, labels),
            nodes=NodeMarks.of(given, asked.store.times),
        )
        own = reading.own_cells(given)
        reading = replace(
            reading,
            is_dated=own.time is not None,
            columns=_column_names(own),
            nodes=NodeMarks.of(given, own.times),
        )
        if reading.is_dated:
            # No row sees a label of its own time, so copies may stay apart.
            return reading
        repeats = copies.choose_repeats(asked.ends, own, codes)
        numbers = copies.number_repeats(asked.ends, own, repeats)
        is_symmetric = asked.source == asked.target and _is_symmetric(
            given, numbers, codes, in_graph, directed
        )
        return replace(reading, repeats=repeats, is_symmetric=is_symmetric)

    def own_cells(self, given: GivenEdges) -> Store:
        """The columns and the time of each labelled edge."""
        own, edges = (
            cells_of(without_columns(each, self.hidden))
            for each in (given.asked, given.edges)
        )
        lacking = {*self.columns, *['edge_time'] * self.is_dated}
        lacking -= {*_column_names(own, with_time=True)}
        if self.in_graph:
            found = copies.find_own_edges(given.asked, given.edges)
            own = with_columns_of(own, take_or_gaps(edges, found))
            if (found >= 0).mean() >= _NEARLY_ALL:
                lacking -= {*_column_names(edges, with_time=True)}
        if lacking:
            raise ValueError(
                f'At the fit each labelled edge had its own '
                f'{", ".join(sorted(lacking))}, which the edges of '
                f'edge_label_index now lack, so the answers would be worse '
                f'than score_. Put them in edge_label_attr, edge_label_table, '
                f'edge_label_weight or edge_label_time, or fit without them.'
            )
        return own

    def prepare(self, given: GivenEdges, own: Store) -> GivenEdges:
        """With ids on the nodes, and without what would show the labels."""
        are_fitted = self.nodes.are_in(given, own.times)
        graph = with_node_ids(given.graph, self.nodes.sizes, are_fitted)
        relations = {
            key: relation
            for key, relation in graph.relations.items()
            if key not in self.mirrors
        }
        relations[given.relation] = without_columns(given.edges, self.hidden)
        return replace(given, graph=replace(graph, relations=relations))

    def unshifted(self, given: GivenEdges) -> GivenEdges:
        """Undoes the shift of classes by which non-edges become class 0."""
        labels = given.dataset.labels
        if self.largest is None or not _has_negatives(labels.y, self.largest):
            return given
        warn(
            'edge_label ends in a run of class 0, as where RandomLinkSplit '
            'adds negative edges and raises each class by one. The fit had no '
            'negatives, so those edges count as unlabelled, and the answers '
            "are in the fit's classes. Give it neg_sampling_ratio=0."
        )
        y = labels.y.cpu().numpy().astype(object) - 1
        y[y < 0] = pd.NA
        dataset = replace(given.dataset, labels=replace(labels, y=y))
        return replace(given, dataset=dataset)

    def describe(self, given: GivenEdges) -> list[str]:
        """Notes on what is merged, and on what is not read."""
        notes = []
        if self.is_symmetric:
            notes.append(
                'The edges are undirected, so a pair and its reverse are one '
                'edge, with one answer.'
            )
        if copied := [
            *(x if isinstance(x, str) else f'{_X}[{x}]' for x in self.hidden),
            *map(given.graph.label, self.mirrors),
        ]:
            notes.append(
                f'Not read, as they repeat the labelled edges or their '
                f'labels: {", ".join(copied)}.'
            )
        cells = cells_of(without_columns(given.edges, self.hidden))
        names = _column_names(cells, with_time=True)
        if names and not self.in_graph:
            notes.append(
                f'A labelled edge does not read its own {", ".join(names)}, '
                f'since edges to predict outside edge_index have none. If '
                f'they do, put them in edge_label_attr, edge_label_table, '
                f'edge_label_weight or edge_label_time.'
            )
        return notes


def _column_names(cells: Store, with_time: bool = False) -> tuple[str, ...]:
    features, has_time = cells.features, with_time and cells.time is not None
    others = [_X] * (features.x is not None) + ['edge_time'] * has_time
    return *features.table.columns, *others


def _check_classes(labels: pd.DataFrame) -> None:
    if (labels == 1).all(axis=None):
        raise ValueError(
            'Every training edge has the label 1, so there is nothing to tell '
            'apart. To predict links use LinkEnsemble, or give '
            'RandomLinkSplit add_negative_train_samples=True.'
        )


def _find_hidden(
    given: GivenEdges, train: np.ndarray, labels: pd.DataFrame
) -> tuple[str | int, ...]:
    asked, edges = given.asked, given.edges
    found = copies.find_own_edges(asked, edges)
    # A label may be dated later than its edge.
    pairs = (copies.hash_rows(*each.ends) for each in (asked, edges))
    found = np.where(found < 0, copies.find_first(*pairs), found)[train]
    hidden = copies.find_label_copies(
        cells_of(edges).take(found[found >= 0]), labels[found >= 0]
    )
    own = cells_of(asked).take(np.flatnonzero(train))
    return tuple(dict.fromkeys(hidden + copies.find_label_copies(own, labels)))


def _is_symmetric(
    given: GivenEdges,
    numbers: np.ndarray,
    codes: np.ndarray,
    in_graph: bool,
    directed: bool,
) -> bool:
    agree = copies.reverses_agree(given.asked.ends, numbers, codes)
    # Where presence is the label, the reverses that are listed always agree.
    if agree is False or (agree and in_graph):
        return bool(agree)
    ends = (given.edges if len(given.edges.store) else given.asked).ends
    both_ways = copies.is_among(ends[::-1], ends).mean()
    return bool(both_ways >= (_NEARLY_ALL if directed else 0.5))


def _largest_class(given: Labels, labels: pd.DataFrame) -> int | None:
    if not _are_classes(given.y) or _has_negatives(given.y, -1):
        return None
    return int(labels.max(axis=None))


def _are_classes(y: object) -> bool:
    return isinstance(y, Tensor) and y.dtype == torch.long and y.dim() == 1


def _has_negatives(y: Tensor, largest: int) -> bool:
    """Whether class 0 is the whole tail, and the rest shows a shift."""
    if not _are_classes(y):
        return False
    head = y[: int((y > 0).sum())]
    if not 0 < len(head) < len(y) or y[len(head) :].any():
        return False
    is_long = len(y) - len(head) >= _MIN_NEGATIVES
    return bool(head.max() > largest or (is_long and (head.diff() > 0).any()))
