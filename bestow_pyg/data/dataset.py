"""The one place that reads a PyG ``Data`` or ``HeteroData``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from bestow_pyg.data.batches import as_one_graph
from bestow_pyg.data.columns.features import Features, count_nodes
from bestow_pyg.data.given_split import (
    MASKS,
    GivenMask,
    find_graph_masks,
    is_boolean,
    read_split,
)
from bestow_pyg.data.graphs.graph import EdgeList
from bestow_pyg.data.graphs.plain import plain_graph
from bestow_pyg.data.graphs.stores import (
    EDGE_FEATURES,
    find_labels,
    find_predicted_type,
    read_hetero,
    read_homogeneous,
)
from bestow_pyg.data.graphs.typed import TypedGraph
from bestow_pyg.data.graphs.weights import with_weights_capped
from bestow_pyg.data.ids import KeyIds, as_whole
from bestow_pyg.data.masks import as_tensor, mask_column, no_nodes, read_mask
from bestow_pyg.data.reader_schema import ReaderSchema, schema_of
from bestow_pyg.data.targets.labels import Labels, Task
from bestow_pyg.data.time.strays import without_early_strays

Ids = Sequence[Any]


@dataclass(frozen=True, eq=False)
class Dataset:
    """What a user's graph holds, before anything is encoded.

    Attributes:
        typed: The node types and relations. A ``Data`` has one node type.
        edges: Those among the rows, for propagation, in the form that they
            came in. A ``HeteroData`` has none until a fit derives them.
        masks: By name, and unchecked, since a call reads only some of them.
            With them are the rows' ``fold_groups`` and ``batch``.
        hidden: The nodes that only link others. They come last.
        num_rows: The nodes that the caller's masks and answers cover. Any
            after them are hidden nodes that were added since.
        table_options: How a reader made the graph, if one did.
        unused: The edge features that are there, but were not to be read.
        sample_weight: Unchecked, like the masks.
        is_timeless: Whether the user says that the rows have no time.
        mask_sources: What the user calls each mask, such as ``'train_idx'``.
        doubts: The odd times and weights that were not read as written.
        are_edges: Whether the rows are labelled edges.
        given: If those were merged into rows, the caller's own, with their
            labels, masks and weights.
        row_of: The row of each of the caller's edges. Any later rows are edges
            of the fit.
    """

    typed: TypedGraph
    edges: EdgeList
    labels: Labels
    masks: dict[str, Any]
    ids: Ids | None
    hidden: Tensor | None
    num_rows: int
    table_options: ReaderSchema | None
    unused: tuple[str, ...] = ()
    sample_weight: Any = None
    mask_sources: dict[str, str] = field(default_factory=dict)
    is_timeless: bool = False
    doubts: tuple[str, ...] = ()
    are_edges: bool = False
    given: 'Dataset | None' = None
    row_of: Tensor | None = None

    @classmethod
    def of(
        cls,
        data: Data | HeteroData,
        node_type: str | None = None,
        use_edge_features: bool = False,
        use_time: bool = False,
        always_typed: bool = False,
    ) -> 'Dataset':
        """The rows are of ``node_type``, or else of the type with ``y``.

        Args:
            always_typed: Read a ``Data`` for a model that follows paths,
                even if it has no edge features and no times.
        """
        data = as_one_graph(data)
        unused: list[str] = []
        predicted = None
        if isinstance(data, HeteroData):
            predicted = find_predicted_type(data, node_type)
            typed = read_hetero(data, predicted, use_time)
            store, edges = data[predicted], EdgeList.empty()
        else:
            store, size, edges = data, count_nodes(data), _read_edges(data)
            if node_type is not None:
                raise ValueError(
                    f'The node type to predict is {node_type!r}, so expected '
                    f'a HeteroData, but got a Data.'
                )
            on_edges = [name for name in EDGE_FEATURES if name in data]
            if not use_edge_features or 'edge_index' not in data:
                unused, on_edges = on_edges, []
            if (
                always_typed
                or on_edges
                or 'known_later' in data
                or (use_time and _has_time(data))
            ):
                typed = read_homogeneous(data, size, use_time)
            else:
                typed = plain_graph(Features.of(data), edges)
        typed, doubts = without_early_strays(typed)
        typed, edges, capped = with_weights_capped(typed, edges)

        def get(name: str) -> Any:
            return getattr(store, name, None)

        hidden = get('hidden_mask')
        keep_types = typed.is_hetero or bool(get('keep_types'))
        masks = find_graph_masks(data, predicted)
        dataset = cls(
            typed,
            edges,
            Labels(
                find_labels(store, len(typed.rows)),
                get('class_names'),
                get('task'),
                get('target_names'),
                keep_types,
                get('unlabelled'),
            ),
            {
                name: get(name)
                for name in ('fold_mask', 'fold_groups', 'batch')
            },
            _read_ids(get('node_id'), keep_types),
            None if hidden is None else as_tensor(hidden),
            len(typed.rows),
            schema_of(data),
            tuple(unused),
            get('sample_weight'),
            is_timeless=bool(get('timeless')),
            doubts=(*doubts, *capped),
        )
        return dataset._with_masks(masks)

    @property
    def features(self) -> Features:
        """The own columns of the rows to predict."""
        return self.typed.rows.features

    @property
    def num_nodes(self) -> int:
        return self.features.num_nodes

    @property
    def is_dated(self) -> bool:
        return self.typed.is_dated

    @property
    def row_noun(self) -> str:
        """What notes call the rows, to one who gave a graph or a table."""
        if self.are_edges:
            return 'edges'
        return 'nodes' if self.table_options is None else 'rows'

    def with_typed(self, typed: TypedGraph) -> 'Dataset':
        return replace(self, typed=typed)

    def with_features(self, features: Features) -> 'Dataset':
        typed = self.typed
        rows = replace(typed.rows, features=features)
        return self.with_typed(typed.with_store(typed.predicted, rows))

    def on_split(self, split: int | Mapping | None) -> 'Dataset':
        """With a dict's masks for its own, or a column of each 2-D mask."""
        if isinstance(split, Mapping):
            node_type = self.typed.predicted if self.typed.is_hetero else None
            return self._with_masks(read_split(split, node_type))
        masks = {name: mask_column(self.masks[name], split) for name in MASKS}
        return replace(self, masks=self.masks | masks)

    def _with_masks(self, given: dict[str, GivenMask]) -> 'Dataset':
        masks = {name: mask.values for name, mask in given.items()}
        return replace(
            self,
            masks=self.masks | dict.fromkeys(MASKS) | masks,
            mask_sources={name: mask.source for name, mask in given.items()},
        )

    def mask(self, name: str, given: Any = None) -> Tensor | None:
        """The mask that was passed, else the graph's own, else ``None``."""
        if given is not None and self.given and self.row_of is not None:
            chosen = self.given.mask(name, given)
            rows = no_nodes(self.num_nodes)
            rows[self.row_of[chosen]] = True
            # The fit's own edges stay known, unless none is to be.
            rows[self.row_of.max() + 1 :] = name == 'known_mask' and rows.any()
            return rows
        mask = given
        if mask is None:
            mask = self.masks.get(name)
            name = self.mask_sources.get(name, name)
        if mask is None:
            return None
        size = self.num_rows
        if self.hidden is not None and np.shape(mask) == (
            (~self.hidden).sum(),
        ):
            # A mask over the user's own table lacks the hidden nodes.
            size = len(mask) if is_boolean(mask) else size
        added = no_nodes(self.num_nodes - size)
        noun = 'labelled edge' if self.are_edges else 'node'
        return torch.cat([read_mask(mask, size, name, noun), added])

    def training_nodes(
        self, given: Any, others: list[Tensor | None], task: Task | None = None
    ) -> Tensor:
        """The training mask, or else the labelled nodes outside ``others``."""
        train = self.mask('train_mask', given)
        if train is None:
            train = self.labels.labelled(task)
            for mask in others:
                if mask is not None:
                    train &= ~mask
        return self.labels.without_marked(train)


def _read_edges(data: Data) -> EdgeList:
    for name in ('edge_index', 'adj_t'):
        if (adj := getattr(data, name, None)) is not None:
            return EdgeList(adj, getattr(data, 'edge_weight', None))
    return EdgeList.empty()


def _has_time(data: Data) -> bool:
    return any(name in data for name in ('time', 'edge_time', 'known_at'))


def _read_ids(given: Any, keep_types: bool) -> Ids | None:
    """Unless types are kept, anything but a whole number becomes text."""
    if given is None:
        return None
    if (
        keep_types
        and isinstance(given, pd.MultiIndex)
        and all(given.names)
        and given.is_unique
        and np.min(given.codes, initial=0) >= 0
    ):
        return KeyIds.of(given)
    ids = pd.Index(given.tolist() if hasattr(given, 'tolist') else given)
    ids = as_whole(ids)
    if ids.dtype.kind != 'i' and not keep_types:
        ids = ids.astype(str)
    if ids.has_duplicates:
        raise ValueError(
            f'data.node_id repeats the id {ids[ids.duplicated()][0]!r}. Give '
            f'each node its own.'
        )
    return ids.tolist()
