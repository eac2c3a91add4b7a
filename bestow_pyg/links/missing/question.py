"""Missing links as a question: what it reads, and its answers on a graph."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bestow_pyg.data.graphs.stores import with_times_settled
from bestow_pyg.features.pairs.ends import EndSchema
from bestow_pyg.features.pairs.walks import WalkSettings
from bestow_pyg.learners.base import Resources
from bestow_pyg.links.graph import LinkGraph
from bestow_pyg.links.missing.held_out import hold_out
from bestow_pyg.links.missing.known import KnownLinks, find_context
from bestow_pyg.links.missing.view import PairInputs, Surroundings, View
from bestow_pyg.links.question import PairTable, Request
from bestow_pyg.links.splits import GivenSplit, with_links
from bestow_pyg.utils.storable import storable

# Under a time limit that affords fewer views of the graph, walks are short.
_LEAST_VIEWS = 40
_MOST_PARTS = 10
_CHUNK_SOURCES = 2000


@storable('missing_links')
@dataclass(frozen=True, eq=False)
class MissingLinks:
    inputs: PairInputs

    def on(self, graph: LinkGraph, resources: Resources) -> 'MissingReader':
        around = Surroundings(_undated(graph), self.inputs, resources.device)
        return MissingReader(View(around, KnownLinks.of(graph)))


@dataclass(frozen=True, eq=False)
class MissingReader:
    """A pair that is a link is described on a graph without it."""

    whole: View

    @property
    def chunk_size(self) -> int:
        return _CHUNK_SOURCES

    def columns(
        self, pairs: np.ndarray, time: np.ndarray | None
    ) -> pd.DataFrame:
        return self._columns(pairs, self._columns_of_links)

    def candidates(
        self, sources: np.ndarray, top: int, repeats: bool | None
    ) -> tuple[np.ndarray, pd.DataFrame]:
        repeats = self._repeats if repeats is None else bool(repeats)
        pairs = self.whole.candidates(sources, top, repeats)
        if not pairs.size:
            return pairs, pd.DataFrame()
        if len(sources) < self.chunk_size:
            return pairs, self.columns(pairs, None)
        # To hide links takes passes over the whole graph, which chunks share.
        return pairs, self._columns(pairs, self._look_up)

    def _columns(
        self, pairs: np.ndarray, of_links: Callable[[np.ndarray], pd.DataFrame]
    ) -> pd.DataFrame:
        is_link = self.whole.links.holds(pairs)
        ways = (is_link, of_links), (~is_link, self.whole.columns)
        found = [
            describe(pairs[:, rows]).set_axis(np.flatnonzero(rows))
            for rows, describe in ways
            if rows.any()
        ]
        return pd.concat(found).sort_index()

    def _columns_of_links(self, pairs: np.ndarray) -> pd.DataFrame:
        """In parts, so that an end loses about a tenth of its other links."""
        links, found = self.whole.links, []
        keys, places = np.unique(links.keys_of(pairs), return_inverse=True)
        count = np.clip(
            np.ceil(_MOST_PARTS * links.crowding(keys)), 1, len(keys)
        )
        parts = np.random.default_rng(0).permutation(len(keys)) % count
        for part in range(int(count)):
            rows = np.flatnonzero(parts[places] == part)
            view = View(self.whole.around, links.without(keys[parts == part]))
            found.append(view.columns(pairs[:, rows]).set_axis(rows))
        return pd.concat(found).sort_index()

    def _look_up(self, pairs: np.ndarray) -> pd.DataFrame:
        return self._of_all_links.loc[pairs[0] * self._width + pairs[1]]

    @cached_property
    def _of_all_links(self) -> pd.DataFrame:
        pairs = self.whole.links.pairs
        if not self.whole.links.is_bipartite:
            pairs = np.unique(np.hstack([pairs, pairs[::-1]]), axis=1)
        keys = pairs[0] * self._width + pairs[1]
        return self._columns_of_links(pairs).set_axis(keys)

    @property
    def _width(self) -> int:
        return self.whole.links.shape[1]

    @cached_property
    def _repeats(self) -> bool:
        return self.whole.links.repeats


def with_given_links(graph: LinkGraph, split: GivenSplit) -> LinkGraph:
    """With the labelled links that a split kept out of the edges."""
    links = KnownLinks.of(graph)
    new = split.true[:, ~links.holds(split.true)]
    if not new.size:
        return graph
    if not graph.is_bipartite and links.is_both_ways:
        new = np.hstack([new, new[::-1]])
    return with_links(graph, np.unique(new, axis=1))


def pose_missing(
    graph: LinkGraph, request: Request, split: GivenSplit
) -> tuple[MissingLinks, PairTable]:
    _refuse_derived_links(graph)
    context, own = request.context, graph.relation
    graph, links = _undated(graph), KnownLinks.of(graph)
    is_symmetric = not graph.is_bipartite and (
        links.looks_undirected
        if request.directed is None
        else not request.directed
    )
    others, copies = find_context(graph)
    relations = graph.typed.relations
    num_entries = 2 * len(links.keys)
    num_entries += sum(relations[key].ends.size for key in others)
    walks = WalkSettings.of(num_entries, context.arguments.preset.quick)
    if context.deadline.limit < _LEAST_VIEWS * walks.seconds(num_entries):
        walks = WalkSettings.of(num_entries, quick=True)
    inputs = PairInputs(
        {
            name: EndSchema.fit(graph.typed.nodes[name].features)
            for name in dict.fromkeys([own.source, own.target])
        },
        tuple(others),
        walks,
        is_symmetric,
        links.is_weighted,
    )
    kind = 'undirected' if is_symmetric else 'directed'
    context.reporter.note(
        f'Task: missing links, from {len(links.keys):,} '
        + (f'of {own.name}.' if graph.is_bipartite else f'{kind} ones.')
    )
    if copies:
        context.reporter.note(
            f'Not read: {", ".join(copies)}, which would show a pair its own '
            f'link.'
        )
    if unread := _list_unread(graph, [graph.key, *others]):
        context.reporter.note(f'Not read: {"; ".join(unread)}.')
    around = Surroundings(graph, inputs, context.device)
    return MissingLinks(inputs), hold_out(around, links, request, split)


def _undated(graph: LinkGraph) -> LinkGraph:
    """The links have no time, so that of a node is one more column."""
    return replace(graph, typed=with_times_settled(graph.typed, False))


def _list_unread(graph: LinkGraph, relations: list[str]) -> list[str]:
    own, unread = graph.relation, []
    for key in (*graph.typed.nodes, *relations):
        store = graph.typed.store(key)
        names = store.later.names() if store.later else []
        if key not in (own.source, own.target):
            names += store.features.names()
        if key in relations and store.features.x is not None:
            names = [*store.features.table, 'edge_attr']
        if names:
            label = graph.typed.label(key)
            unread.append(f'{", ".join(names)} of {label}')
    if not graph.is_bipartite and (loops := np.equal(*own.ends).sum()):
        unread.append(f'{loops:,} edges from a node to itself')
    return unread


def _refuse_derived_links(graph: LinkGraph) -> None:
    spec = getattr(graph.table_options, 'node_table', None)
    if spec and spec.link_nearest:
        raise ValueError(
            'link_nearest added edges, which would be learnt as links. Read '
            'the tables without it: the distance between the two ends is an '
            'input already.'
        )
