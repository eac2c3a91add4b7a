"""The labelled pairs that ``RandomLinkSplit`` leaves on its graphs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch_geometric.data import TemporalData

from bestow_pyg.data.columns.features import Features
from bestow_pyg.data.graphs.typed import Store
from bestow_pyg.data.masks import as_tensor
from bestow_pyg.links.graph import LinkGraph

_NO_PAIRS = np.empty((2, 0), np.int64)


@dataclass(frozen=True, eq=False)
class LabelledPairs:
    """``[2, P]`` links and non-links, and any times of both in that order."""

    true: np.ndarray
    false: np.ndarray
    time: np.ndarray | None = None

    @classmethod
    def of(cls, data: Any, graph: LinkGraph) -> 'LabelledPairs':
        """Any label but 0 is a link's class, or its value."""
        store = data if graph.edge_type is None else data[graph.edge_type]
        true, false, pairs = (
            graph.read_pairs(store[name], name) if name in store else _NO_PAIRS
            for name in (f'{x}edge_label_index' for x in ('pos_', 'neg_', ''))
        )
        is_link = np.ones(pairs.shape[1], bool)
        if pairs.size and 'edge_label' in store:
            labels = as_tensor(store['edge_label']).double().numpy()
            if len(labels) != len(is_link) or np.isnan(labels).any():
                raise ValueError(
                    f'Expected edge_label to hold 1 or 0 for each of the '
                    f'{len(is_link):,} pairs of edge_label_index, but got '
                    f'{len(labels):,} labels with {np.isnan(labels).sum()} '
                    f'gaps.'
                )
            is_link[:] = labels.reshape(len(labels), -1).any(1)
        time = None
        if graph.is_dated and pairs.size and 'edge_label_time' in store:
            time = graph.read_time(store['edge_label_time'], len(is_link))
            time = np.append(time[is_link], time[~is_link])
        return cls(
            np.hstack([true, pairs[:, is_link]]),
            np.hstack([false, pairs[:, ~is_link]]),
            time,
        )


@dataclass(frozen=True, eq=False)
class GivenSplit:
    """The pairs of the training graph, and those of the validation graph."""

    train: LabelledPairs
    val: LabelledPairs

    @classmethod
    def of(cls, train: Any, val: Any, graph: LinkGraph) -> 'GivenSplit':
        none = LabelledPairs(_NO_PAIRS, _NO_PAIRS)
        if train is None:
            return cls(none, none)
        if val is None:
            return cls(LabelledPairs.of(train, graph), none)
        return cls(*(LabelledPairs.of(x, graph) for x in (train, val)))

    @property
    def true(self) -> np.ndarray:
        return np.hstack([self.train.true, self.val.true])


def unpack_splits(data: Any) -> tuple[Any, Any]:
    """The training graph, and any validation graph. A test graph is unread."""
    if not isinstance(data, list | tuple):
        return data, None
    if any(isinstance(each, TemporalData) for each in data):
        raise TypeError(
            'Expected one TemporalData, whose latest events then validate, '
            'but got several. Pass all the events before the test as one: '
            'data[: len(train) + len(val)].'
        )
    has_pairs = [
        any(str(key).endswith('edge_label_index') for key in graph.keys())  # noqa: SIM118
        for graph in data
        if hasattr(graph, 'stores')
    ]
    if len(data) not in (2, 3) or has_pairs[:2] != [True, True]:
        raise TypeError(
            f'Expected one graph, or the (train, val, test) of '
            f'RandomLinkSplit, but got a {type(data).__name__} of {len(data)} '
            f'items. Join several graphs with Batch.from_data_list.'
        )
    return data[0], data[1]


def with_links(graph: LinkGraph, ends: np.ndarray) -> LinkGraph:
    """With these edges too, of a typical weight, and with no edge columns."""
    relation = graph.relation
    if (weight := relation.weight) is not None:
        typical = np.median(weight) if len(weight) else 1
        weight = np.append(weight, np.full(ends.shape[1], typical, 'f'))
    ends = np.hstack([relation.ends, ends])
    store = Store(Features.empty(ends.shape[1]))
    return graph.with_relation(
        replace(relation, ends=ends, weight=weight, store=store)
    )
