"""The nodes and edges from which a few rows' predictions are computed."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from bestow_pyg.data.graphs.steps import Path, Step
from bestow_pyg.serving.growing.changes import Changes
from bestow_pyg.serving.growing.graph import GrowingGraph, sides
from bestow_pyg.utils.ranges import distinct, find_keys

_MAX_HOPS = 12
_MIN_SAMPLE = 32

Numbers = dict[str, np.ndarray]


@dataclass
class Subgraph:
    """Some rows of a growing graph. Its dicts are by node type or relation.

    Attributes:
        rows: The numbers that its nodes and edges have in the growing graph.
        ends: Each relation's ``[2, E]`` edges, as positions in ``rows``.
        computed: A mask of the predicted rows that are computed afresh. The
            first-layer predictions of the others come from the cache.
        changed: In a dated graph, masks of the rows that may be new events.
        masked: Masks of the nodes whose ids and labels are hidden, so that
            their effect can be measured.
        replica: If the subgraph is several replicas side by side, the one
            that each predicted row belongs to.
        logs_all: If not, only the events that the computed rows read are
            written to the logs.
    """

    rows: Numbers
    ends: Numbers
    computed: np.ndarray
    changed: Numbers
    masked: Numbers
    replica: np.ndarray
    logs_all: bool = True

    def node_numbers(self, node_type: str) -> np.ndarray:
        """Each node's number in the whole graph, or -1 if it is masked."""
        return np.where(self.masked[node_type], -1, self.rows[node_type])


@dataclass
class SubgraphBuilder:
    """Collects the row numbers of a :class:`Subgraph`."""

    growing: GrowingGraph
    _taken: dict[str, list[np.ndarray]] = field(
        default_factory=lambda: defaultdict(list)
    )

    def take(self, key: str, rows: np.ndarray) -> None:
        self._taken[key].append(rows)

    def taken(self, key: str) -> np.ndarray:
        return union(self._taken[key])

    def walk(
        self, step: Step, nodes: np.ndarray, most: int | None = None
    ) -> np.ndarray:
        """Takes the edges that leave ``nodes``, and returns their far ends."""
        if not len(nodes):
            return nodes
        found = self.growing.follow(step, nodes, most)
        self.take(step.relation, found.edges)
        return found.far

    def build(self, computed: np.ndarray, changed: Numbers) -> Subgraph:
        """The taken rows and the ends of the taken edges, as a subgraph.

        Args:
            computed: The numbers of the predicted rows to compute afresh.
            changed: The numbers of the rows that may be new events.
        """
        growing, rows, ends = self.growing, {}, {}
        self.take(growing.predicted, computed)
        for key, edges in growing.edges.items():
            rows[key] = self.taken(key)
            ends[key] = edges.ends.values[rows[key]].T
            for name, end in zip(edges.types, ends[key], strict=True):
                self.take(name, end)
        rows |= {name: self.taken(name) for name in growing.typed.nodes}
        for key, edges in growing.edges.items():
            ends[key] = np.stack(
                [
                    rows[name].searchsorted(end)
                    for name, end in zip(edges.types, ends[key], strict=True)
                ]
            )
        predicted = rows[growing.predicted]
        return Subgraph(
            rows,
            ends,
            _among(predicted, computed),
            {
                key: _among(rows[key], changed.get(key, computed[:0]))
                for key in rows
            },
            {
                name: np.zeros(len(rows[name]), bool)
                for name in growing.typed.nodes
            },
            np.zeros(len(predicted), np.int64),
        )


def whole_subgraph(
    growing: GrowingGraph, only: np.ndarray | None = None
) -> Subgraph:
    """The whole graph, changed. Every row is computed, or ``only`` these."""
    rows = {key: np.arange(x.size) for key, x in growing.tables.items()}
    predicted = rows[growing.predicted]
    return Subgraph(
        rows,
        {key: x.ends.values[:].T.copy() for key, x in growing.edges.items()},
        _among(predicted, predicted if only is None else only),
        {key: np.ones(len(x), bool) for key, x in rows.items()},
        {x: np.zeros(len(rows[x]), bool) for x in growing.typed.nodes},
        np.zeros_like(predicted),
        only is None,
    )


def rows_with_new_edges(
    growing: GrowingGraph, changes: Changes, min_share: float
) -> np.ndarray:
    """The predicted rows of whose edges ``min_share`` or more changed."""
    steps = growing.steps_from(growing.predicted)
    ends = [
        growing.edges[step.relation].ends.values[
            np.append(
                changes.added[step.relation], changes.dropped[step.relation]
            ),
            side,
        ]
        for step in steps
        for side in sides(step)
    ]
    rows, gained = np.unique(
        np.concatenate([union([]), *ends]), return_counts=True
    )
    return rows[gained >= min_share * growing.degree(steps, rows)]


def sample_subgraph(
    growing: GrowingGraph, rows: np.ndarray, budget: int
) -> Subgraph:
    """For undated ``rows``: their paths, and about ``budget`` edges nearby.

    Of a node with very many edges, an evenly spaced sample is taken.
    """
    builder = SubgraphBuilder(growing)
    reached: dict[Path, np.ndarray] = {(): rows}
    for path in growing.paths.all_paths() if growing.paths else ():
        for length in range(1, len(path) + 1):
            if path[:length] not in reached:
                nodes = reached[path[: length - 1]]
                most = max(budget // max(len(nodes), 1), _MIN_SAMPLE)
                far = builder.walk(path[length - 1], nodes, most)
                reached[path[:length]] = np.unique(far)
    if growing.plan.uses_adjacency or (
        growing.paths and growing.paths.signals
    ):
        _take_neighbourhood(builder, rows, budget)
    return builder.build(rows, {})


def _take_neighbourhood(
    builder: SubgraphBuilder, rows: np.ndarray, budget: int
) -> None:
    """Takes edges breadth first, until about ``budget`` are taken.

    In the last hop, the nodes that were reached most often go first.
    """
    growing = builder.growing
    frontier = {growing.predicted: (rows, np.ones_like(rows))}
    done: dict[str, list[np.ndarray]] = defaultdict(list)
    for _ in range(_MAX_HOPS):
        size = sum(len(nodes) for nodes, _ in frontier.values())
        if not size or budget <= 0:
            break
        most, reached = max(budget // size, _MIN_SAMPLE), defaultdict(list)
        shares = {
            name: budget * len(x[0]) / size for name, x in frontier.items()
        }
        for name, (nodes, visits) in frontier.items():
            steps = growing.steps_from(name)
            costs = np.zeros(len(nodes), np.int64)
            for step in steps:
                costs += np.minimum(growing.degree([step], nodes), most)
            order = np.argsort(-visits, kind='stable')
            if done:
                order = order[
                    costs[order].cumsum() - costs[order] < shares[name]
                ]
            budget -= costs[order].sum()
            done[name].append(nodes[order])
            for step in steps:
                reached[step.far].append(
                    builder.walk(step, nodes[order], most)
                )
        frontier = {}
        for name, parts in reached.items():
            nodes, visits = np.unique(
                np.concatenate(parts), return_counts=True
            )
            new = ~_among(nodes, union(done[name]))
            frontier[name] = nodes[new], visits[new]


def union(parts: list[np.ndarray]) -> np.ndarray:
    """The distinct numbers in order."""
    return distinct(np.concatenate([np.empty(0, np.int64), *parts]))


def _among(ordered: np.ndarray, some: np.ndarray) -> np.ndarray:
    """Which of the ``ordered`` numbers are among ``some``."""
    mask, places = np.zeros(len(ordered), bool), find_keys(some, ordered)
    mask[places[places >= 0]] = True
    return mask
