"""The fitted graph's nodes, and finding them again in a later graph."""

import hashlib
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data

from bestow_pyg.data.blocks import Block
from bestow_pyg.data.graph import Graph, neighbour_sum
from bestow_pyg.data.masks import as_tensor
from bestow_pyg.storable import storable

Ids = list[str] | list[int]

_CHUNK_ROWS = 2**16


@storable
@dataclass(frozen=True, eq=False)
class Roster:
    """One row for each node of the fitted graph.

    Attributes:
        known: The training nodes; ``labels`` is 0 elsewhere.
        trained: Those of them that the learners were fitted on.
        wiring: For each node, a checksum of who its neighbours are.
    """

    ids: Ids | None
    feature_digest: str
    wiring: Tensor
    degree: Tensor
    labels: Tensor
    known: Tensor
    trained: Tensor
    held_out: Tensor
    num_folds: int
    positions: Tensor | None
    hidden: Tensor | None

    def __len__(self) -> int:
        return len(self.known)

    def match(
        self, ids: Ids | None, features: list[Block], graph: Graph
    ) -> 'Match':
        """Nodes are known by id, else where the old rows are a prefix."""
        size, num_nodes = len(self), graph.num_nodes
        is_prefix = (
            num_nodes >= size and digest(features, size) == self.feature_digest
        )
        old = torch.arange(num_nodes, device='cpu')
        by_id = ids is not None and self.ids is not None
        if by_id:
            then, now = (pd.Index(x).astype(str) for x in (self.ids, ids))
            old = as_tensor(then.get_indexer(now))
        else:
            old[size if is_prefix else 0 :] = -1
        found = old >= 0
        same_wiring = torch.isclose(
            wire(graph, old)[found], self.wiring[old[found]], rtol=1e-6, atol=0
        )
        if not (by_id or features or same_wiring.all()):
            # With no features, only the edges can show that rows are old.
            old[:] = -1
        same_graph = (
            size == num_nodes == int(found.sum()) and same_wiring.all()
        )
        in_order = same_graph and (old.diff() > 0).all()
        return Match(
            old,
            bool(same_graph),
            bool(in_order and is_prefix),
            bool(same_wiring.all()) or self._degrees_agree(graph, old),
        )

    def _degrees_agree(self, graph: Graph, old: Tensor) -> bool:
        """Unrelated graphs often share ids, such as 0, 1, 2 and so on."""
        found = old >= 0
        degrees = graph.adjacency.degree.cpu()[found], self.degree[old[found]]
        return bool(torch.stack(degrees).log1p().corrcoef()[0, 1] > 0.5)


@dataclass(frozen=True, eq=False)
class Match:
    """``old`` gives each node's row in the roster, or -1 if it is new.

    Attributes:
        same_graph: The same nodes and edges, in any order.
        identical: Also in the same order, with the same features.
        wired_alike: The old nodes have much the same edges as they had.
    """

    old: Tensor
    same_graph: bool
    identical: bool
    wired_alike: bool

    @property
    def found(self) -> Tensor:
        return self.old >= 0

    @property
    def related(self) -> bool:
        return bool(self.found.any()) and self.wired_alike

    def carry(self, values: Tensor) -> Tensor:
        """The roster's rows in the new order, with zeros for new nodes."""
        carried = values.new_zeros(len(self.old), *values.shape[1:])
        carried[self.found] = values[self.old[self.found]]
        return carried


def read_ids(data: Data) -> Ids | None:
    """Whole numbers as they are, and anything else as text."""
    if (ids := getattr(data, 'node_id', None)) is None:
        return None
    ids = pd.Index(ids.tolist() if hasattr(ids, 'tolist') else ids)
    if ids.dtype.kind != 'i':
        ids = ids.astype(str)
    if ids.has_duplicates:
        raise ValueError(
            f'data.node_id repeats the id {ids[ids.duplicated()][0]!r}. Give '
            f'each node its own.'
        )
    return ids.tolist()


def read_hidden(data: Data) -> Tensor | None:
    """The nodes that only link others, and are not the user's rows."""
    hidden = getattr(data, 'hidden_mask', None)
    return None if hidden is None else as_tensor(hidden)


def digest(features: list[Block], num_rows: int) -> str:
    """Of the first rows. Computed summaries may round apart, so skip them."""
    state = hashlib.sha256()
    for block in features:
        if block.kind == 'vector' and block.name != 'x':
            continue
        for rows in torch.arange(num_rows, device='cpu').split(_CHUNK_ROWS):
            values = block.take(rows)
            if block.is_dense:
                state.update(values.nan_to_num(1e38).cpu().numpy().tobytes())
            elif block.kind == 'text':
                state.update(pd.util.hash_array(values).tobytes())
            elif block.name == 'x':
                values.sort_indices()
                state.update(values.indices.astype(np.int64).tobytes())
                state.update(values.data.astype(np.float16).tobytes())
    return state.hexdigest()


def wire(graph: Graph, old: Tensor) -> Tensor:
    """Sums a scrambled number for each old neighbour of each node."""
    scrambled = ((old + 1) * 2_654_435_761 % 1_000_003).double()
    adjacency = next(iter(graph.directions.values()))
    sums = neighbour_sum(adjacency, scrambled[:, None].to(graph.device))
    return sums[:, 0].cpu()
