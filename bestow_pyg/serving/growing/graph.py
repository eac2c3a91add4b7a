"""An encoded graph that can grow, and from which subgraphs are taken."""

from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from bestow_pyg.data.columns.blocks import Block
from bestow_pyg.data.graphs.steps import Step
from bestow_pyg.data.graphs.typed import Relation, Store, hash_ids
from bestow_pyg.data.growing import Forkable, GrowingArray
from bestow_pyg.serving.growing.containers import GrowingBlock, GrowingIndex
from bestow_pyg.serving.growing.event_log import EventLog
from bestow_pyg.stacking.inference.matched_graph import MatchedGraph

_SIDES = {'along': (0,), 'against': (1,), 'both': (0, 1)}


class GrowingTable(Forkable):
    """The rows of a node type or a relation.

    Attributes:
        blocks: The encoded columns that paths read. The key says whether they
            are known only later.
        id_hashes: The hash of each row's id, if the rows have ids.
        positions: The number by which the user knows each row.
    """

    def __init__(
        self, store: Store, blocks: dict[bool, list[Block]], dated: bool
    ) -> None:
        self.size = len(store)
        self.blocks = {
            later: [*map(GrowingBlock, each)] for later, each in blocks.items()
        }
        self.time = self.known_at = self.id_hashes = None
        self.positions: GrowingArray | None = None
        if dated:
            self.time = GrowingArray(store.times, -np.inf)
            self.known_at = GrowingArray(store.known_at, np.inf)
            self.by_time = GrowingIndex(store.times)
        if store.ids is not None:
            self.id_hashes = GrowingArray(hash_ids(store.ids))

    def times(self, rows: np.ndarray) -> np.ndarray:
        if self.time is None:
            return np.full(len(rows), -np.inf)
        return self.time.values[rows]

    def put_times(
        self, rows: np.ndarray, times: np.ndarray, undo: ExitStack
    ) -> None:
        assert self.time is not None
        self.time.put(rows, times, undo)
        self.by_time.add(times, rows, undo)


class GrowingEdges(Forkable):
    """A relation's edges, indexed by each of their two ends.

    Attributes:
        is_link: Whether ``link_nearest`` or ``link_by`` made each.
    """

    def __init__(self, relation: Relation) -> None:
        self.name = relation.name
        self.types = relation.source, relation.target
        ends = relation.ends.astype(np.int64, copy=False)
        weight = relation.weight
        self.ends = GrowingArray(ends.T)
        self.weight = None if weight is None else GrowingArray(weight, 1)
        self.is_link = GrowingArray(np.zeros(ends.shape[1], bool))
        self.by_end = [GrowingIndex(end) for end in ends]

    def weights(self, edges: np.ndarray) -> np.ndarray | None:
        return None if self.weight is None else self.weight.values[edges]


@dataclass(frozen=True)
class Reached:
    """The edges that leave some nodes.

    Attributes:
        starts: For each edge, the position of its start among those nodes.
        far: The node that each edge leads to.
    """

    edges: np.ndarray
    starts: np.ndarray
    far: np.ndarray


class GrowingGraph(Forkable):
    """Everything that the forward pass reads, for every node so far.

    A plain graph has one node type and one relation.

    Attributes:
        whole: The graph before any addition. Its means and scales stay in use.
        first_layer: The cached predictions of each copy of the first layer's
            members that read no labels, by member number.
        ways_read: Each relation with the end from which some path follows it.
        logs: For a dated graph, the events of each history.
    """

    def __init__(self, matched: MatchedGraph) -> None:
        self.model, self.resources = matched.model, matched.resources
        self.plan, self.whole = self.model.stack.plan, matched.problem()
        self.blend = self.model.stack.richest_blend(whole := self.whole)
        self.paths = paths = self.plan.paths
        self.is_dated = bool(paths and paths.is_dated)
        typed = matched.dataset.typed
        self.typed, self.predicted = typed, typed.predicted
        read = paths.relations() if paths else []
        if not typed.is_hetero:
            read = list(typed.relations)
        read += [
            step.relation for step in (paths.dated_parents if paths else ())
        ]
        self.edges = {
            key: GrowingEdges(relation)
            for key, relation in typed.relations.items()
            if key in read
        }
        self.tables = {
            key: self._make_table(key) for key in (*typed.nodes, *self.edges)
        }
        steps = (
            {x for path in paths.all_paths() for x in path} if paths else ()
        )
        self.undirected = {x.relation for x in steps if x.direction == 'both'}
        self.ways_read = {(x.relation, y) for x in steps for y in sides(x)}
        self.features = [*map(GrowingBlock, whole.features)]
        self.labels, self.known, self.held_out = map(
            _growing_array, (whole.labels, whole.known, whole.folds.held_out)
        )
        embedding = whole.embedding
        self.embedding = (
            None if embedding is None else _growing_array(embedding)
        )
        self.first_layer: dict[int, GrowingArray] = {}
        self.logs: list[EventLog] = []

    @property
    def rows(self) -> GrowingTable:
        return self.tables[self.predicted]

    def follow(
        self, step: Step, nodes: np.ndarray, most: int | None = None
    ) -> Reached:
        """The edges that leave ``nodes`` by ``step``, up to ``most`` each."""
        edges, parts = self.edges[step.relation], []
        for side in _SIDES[step.direction]:
            starts, found = edges.by_end[side].lookup(nodes, most)
            parts.append((found, starts, edges.ends.values[found, 1 - side]))
        return Reached(*map(np.concatenate, zip(*parts, strict=True)))

    def degree(self, steps: list[Step], nodes: np.ndarray) -> np.ndarray:
        """How many edges leave each of ``nodes`` by any of ``steps``."""
        total = np.zeros(len(nodes), np.int64)
        for step in steps:
            for side in sides(step):
                total += self.edges[step.relation].by_end[side].count(nodes)
        return total

    def steps_from(self, node_type: str) -> list[Step]:
        """The steps that leave a type, along its relations or against them."""
        return [
            step
            for key, edges in self.edges.items()
            for step in (
                Step(key, *edges.types, 'along'),
                Step(key, *edges.types[::-1], 'against'),
            )
            if step.near == node_type
        ]

    def _make_table(self, key: str) -> GrowingTable:
        store, paths = self.typed.store(key), self.paths
        blocks = {
            later: self.whole.graph.encoded.blocks((key, later))
            for later in (False, True)
            if paths and (key, later) in paths.schemas
        }
        was_dated = paths is not None and key in paths.dated_stores
        dated = self.is_dated and (store.time is not None or was_dated)
        table = GrowingTable(store, blocks, dated)
        if key in self.typed.positions:
            table.positions = GrowingArray(self.typed.positions[key])
        return table


def sides(step: Step) -> tuple[int, ...]:
    """Which ends of its relation's edges a step leaves from."""
    return _SIDES[step.direction]


def backwards(step: Step) -> Step:
    """The step that goes the other way along the same edges."""
    turned = replace(step, near=step.far, far=step.near)
    if step.direction == 'against':
        return replace(turned, direction='along')
    return (
        replace(turned, direction='against')
        if step.direction == 'along'
        else step
    )


def _growing_array(values: Tensor) -> GrowingArray:
    return GrowingArray(values.cpu().numpy())
