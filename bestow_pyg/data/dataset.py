"""The one place that reads a PyG ``Data``."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data

from bestow_pyg.data.features import Features
from bestow_pyg.data.graph import EdgeList
from bestow_pyg.data.labels import Labels, Task
from bestow_pyg.data.masks import as_tensor, no_nodes, read_mask

Ids = list[str] | list[int]

_MASKS = 'train_mask', 'val_mask', 'test_mask', 'fold_mask'


@dataclass(frozen=True, eq=False)
class Dataset:
    """What a user's graph holds, before anything is encoded.

    Attributes:
        masks: By name, and unchecked, since a call reads only some of them.
        hidden: The nodes that only link others. They come last.
        num_rows: The nodes that the caller's masks and answers cover. Any
            after them are hidden nodes that were added since.
        table_options: How a reader made the graph, if one did.
    """

    features: Features
    edges: EdgeList
    labels: Labels
    masks: dict[str, Any]
    ids: Ids | None
    hidden: Tensor | None
    num_rows: int
    has_edge_attr: bool
    table_options: dict[str, Any] | None

    @classmethod
    def of(cls, data: Data) -> 'Dataset':
        features = Features.of(data)

        def get(name: str) -> Any:
            return getattr(data, name, None)

        hidden = get('hidden_mask')
        return cls(
            features,
            _read_edges(data),
            Labels(
                data.y, get('class_names'), get('task'), get('target_names')
            ),
            {name: get(name) for name in _MASKS},
            _read_ids(get('node_id')),
            None if hidden is None else as_tensor(hidden),
            features.num_nodes,
            get('edge_attr') is not None,
            get('table_options'),
        )

    @property
    def num_nodes(self) -> int:
        return self.features.num_nodes

    def mask(self, name: str, given: Any = None) -> Tensor | None:
        """The mask that was passed, else the graph's own, else ``None``."""
        mask = self.masks.get(name) if given is None else given
        if mask is None:
            return None
        added = no_nodes(self.num_nodes - self.num_rows)
        return torch.cat([read_mask(mask, self.num_rows, name), added])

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
        return train


def _read_edges(data: Data) -> EdgeList:
    for name in ('edge_index', 'adj_t'):
        if (adj := getattr(data, name, None)) is not None:
            return EdgeList(adj, getattr(data, 'edge_weight', None))
    return EdgeList(torch.empty(2, 0, dtype=torch.long, device='cpu'))


def _read_ids(given: Any) -> Ids | None:
    """Whole numbers as they are, and anything else as text."""
    if given is None:
        return None
    ids = pd.Index(given.tolist() if hasattr(given, 'tolist') else given)
    if ids.dtype.kind != 'i':
        ids = ids.astype(str)
    if ids.has_duplicates:
        raise ValueError(
            f'data.node_id repeats the id {ids[ids.duplicated()][0]!r}. Give '
            f'each node its own.'
        )
    return ids.tolist()
