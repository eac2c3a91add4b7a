"""The columns and the candidates of pairs, on a graph that lacks them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from bestow_pyg.data.graphs.typed import Relation
from bestow_pyg.features.pairs.ends import End, EndSchema, Profiles, as_tags
from bestow_pyg.features.pairs.products import (
    as_matrix,
    row_dots,
    shifted,
    strongest,
    strongest_product,
)
from bestow_pyg.features.pairs.walks import (
    Columns,
    Walks,
    WalkSettings,
    as_frame,
)
from bestow_pyg.links.graph import LinkGraph
from bestow_pyg.links.missing.known import KnownLinks
from bestow_pyg.utils.ranges import spans
from bestow_pyg.utils.storable import storable

_FOLLOWED = 128
_LEAST_CANDIDATES = 30
_RETURNED_SHARE = 0.05


@storable('pair_inputs')
@dataclass(frozen=True, eq=False)
class PairInputs:
    """What is read of a graph.

    Attributes:
        schemas: By node type, of the sources and of the targets.
        context: The keys of the other relations.
    """

    schemas: dict[str, EndSchema]
    context: tuple[str, ...]
    walks: WalkSettings
    is_symmetric: bool
    is_weighted: bool


@dataclass(frozen=True, eq=False)
class Surroundings:
    """All that a pair reads besides the links to predict."""

    graph: LinkGraph
    inputs: PairInputs
    device: torch.device

    @cached_property
    def context(self) -> list[Relation]:
        relations = self.graph.typed.relations
        if lacking := [x for x in self.inputs.context if x not in relations]:
            raise ValueError(
                f'The fit read the relations {lacking}, which data lacks. Add '
                f'them, with no edges if they are unknown.'
            )
        return [relations[key] for key in self.inputs.context]

    @cached_property
    def offsets(self) -> dict[str | None, int]:
        """Where each node type starts among all nodes. ``None`` is the end."""
        own, nodes = self.graph.relation, self.graph.typed.nodes
        ends = [(x.source, x.target) for x in (own, *self.context)]
        names = [*dict.fromkeys(name for each in ends for name in each)]
        starts = np.cumsum([0, *(len(nodes[name]) for name in names)])
        return dict(zip([*names, None], starts.tolist(), strict=True))

    @cached_property
    def ends(self) -> dict[str, End]:
        """With the nodes that another relation links them to, as tags."""
        nodes, ends = self.graph.typed.nodes, {}
        for name, schema in self.inputs.schemas.items():
            ends[name] = end = schema.encode(nodes[name].features)
            for key, links in self._matrices.items():
                relation = self.graph.typed.relations[key]
                sides = [(relation.source, key, links)]
                sides += [(relation.target, f'reverse {key}', links.T.tocsr())]
                for owner, title, matrix in sides:
                    if owner == name:
                        end.tags[title] = as_tags(matrix)
                        end.own[f'degree in {title}'] = np.log1p(matrix.sum(1))
        return ends

    @cached_property
    def target_tree(self) -> KDTree | None:
        """Of the targets' numbers and vectors, if they have any."""
        points = self.ends[self.graph.relation.target].points()
        return None if points is None else KDTree(points)

    def direct_links(self, pairs: np.ndarray) -> Columns:
        """Whether another relation joins the pair."""
        own, columns = self.graph.relation, {}
        for other in self.context:
            for step, title in (1, other.key), (-1, f'reverse {other.key}'):
                types = (other.source, other.target)[::step]
                if types == (own.source, own.target):
                    first, second = pairs[::step]
                    found = self._matrices[other.key][first, second]
                    columns[f'linked by {title}'] = np.log1p(found)
        return columns

    @cached_property
    def _matrices(self) -> dict[str, csr_array]:
        nodes = self.graph.typed.nodes
        return {
            x.key: as_matrix(
                x.ends, (len(nodes[x.source]), len(nodes[x.target])), x.weight
            )
            for x in self.context
        }


@dataclass(frozen=True, eq=False)
class View:
    """A graph with only these of its links. It builds what it needs once."""

    around: Surroundings
    links: KnownLinks

    def columns(self, pairs: np.ndarray) -> pd.DataFrame:
        """For ``[2, P]`` pairs that are not among the links."""
        around, own = self.around, self.around.graph.relation
        if around.inputs.is_symmetric:
            # Either order of the ends gives the same row.
            pairs = np.stack([pairs.min(0), pairs.max(0)])
            degrees = self._walks[''][0].degree[pairs]
            pairs = np.where(np.less(*degrees), pairs[::-1], pairs)
        columns = around.direct_links(pairs)
        for title, (walks, offset) in self._walks.items():
            found = walks.columns(shifted(pairs, 0, offset))
            columns |= {f'{title}{name}': x for name, x in found.items()}
        source, target = around.ends[own.source], around.ends[own.target]
        of_sources, of_targets = self._profiles
        columns |= source.columns(pairs[0], 'source')
        columns |= target.columns(pairs[1], 'target')
        columns |= of_sources.likeness(pairs, 'source')
        columns |= of_targets.likeness(pairs[::-1], 'target')
        if source is target:
            columns |= source.likeness(pairs)
            columns |= of_sources.smoothed_likeness(pairs)
        if source is target and not around.inputs.is_symmetric:
            columns |= self._by_direction(pairs)
        return as_frame(columns)

    def candidates(
        self, sources: np.ndarray, top: int, repeats: bool
    ) -> np.ndarray:
        """The ends of short walks, like targets, and the popular."""
        count, shape = max(2 * top, _LEAST_CANDIDATES), self.links.shape
        linked = self._matrix[sources]
        barred = linked * (not repeats)
        if not self.links.is_bipartite:
            own = np.stack([np.arange(len(sources)), sources])
            barred = barred + as_matrix(own, barred.shape)
            if self._is_one_way:
                # With its reverse hidden, such a pair would look like a link.
                barred = barred + self._reverse[sources]
        barred.eliminate_zeros()
        found = [strongest(linked, count)] * repeats
        for first, step, last in self._steps:
            rows = strongest(first[sources], _FOLLOWED)
            found.append(strongest_product(rows, last, count, barred))
            rows = strongest_product(rows, step, _FOLLOWED)
            found.append(strongest_product(rows, last, count, barred))
        for tags, owners in self._tagged:
            rows = strongest(tags[sources], _LEAST_CANDIDATES)
            found.append(strongest_product(rows, owners, top, barred))
        found.append(self._alike(sources, count, barred))
        lengths = (np.diff(barred.indptr) + top).clip(0, shape[1])
        rows, places = spans(np.zeros_like(lengths), lengths)
        popular = np.stack([rows, self._by_popularity[places]])
        is_free = barred[tuple(popular)] == 0
        found.append(as_matrix(popular[:, is_free], barred.shape))
        rows, targets = sum(found[1:], found[0]).sorted_indices().nonzero()
        return np.stack([sources[rows], targets])

    def _alike(
        self, sources: np.ndarray, count: int, barred: csr_array
    ) -> csr_array:
        """The targets nearest to each source, or to the mean of its own."""
        if (tree := self.around.target_tree) is None:
            return csr_array(barred.shape, dtype='f')
        rows, linked = np.arange(len(sources)), self._matrix[sources]
        if self.links.is_bipartite:
            rows = np.flatnonzero(linked.sum(1))
            points = (linked @ tree.data)[rows] / linked.sum(1)[rows, None]
        else:
            points = tree.data[sources]
        count = min(count, tree.n)
        targets = tree.query(points, count, eps=1)[1]
        near = np.stack([rows.repeat(count), targets.ravel()])
        matrix = as_matrix(near, barred.shape)
        return matrix - matrix * barred.sign()

    @property
    def _is_one_way(self) -> bool:
        is_directed = not self.around.inputs.is_symmetric
        return is_directed and self.links.returned_share < _RETURNED_SHARE

    @cached_property
    def _matrix(self) -> csr_array:
        """``[sources, targets]``."""
        matrix = as_matrix(self.links.ends, self.links.shape)
        is_symmetric = self.around.inputs.is_symmetric
        return matrix.maximum(matrix.T) if is_symmetric else matrix

    @cached_property
    def _reverse(self) -> csr_array:
        return self._matrix.T.tocsr()

    @cached_property
    def _walks(self) -> dict[str, tuple[Walks, int]]:
        """By the prefix of its columns, each with where its targets start."""
        around, links, inputs = self.around, self.links, self.around.inputs
        is_bipartite, short = links.is_bipartite, inputs.walks.short()
        offset = links.shape[0] * is_bipartite
        ends, size = shifted(links.ends, 0, offset), offset + links.shape[1]
        main = Walks(
            _both_ways(ends, size), inputs.walks, is_bipartite, around.device
        )
        walks = {'': (main, offset)}
        if inputs.is_weighted:
            matrix = _both_ways(ends, size, links.weight.astype(np.float64))
            weighted = replace(main, matrix=matrix, settings=short)
            walks['weighted: '] = weighted, offset
        if not (is_bipartite or inputs.is_symmetric):
            # Each node is there twice: as a source, and as a target.
            matrix = _both_ways(shifted(ends, 0, size), 2 * size)
            directed = Walks(matrix, short, True, around.device)
            walks['directed: '] = directed, size
        if around.context:
            starts = around.offsets
            others = [
                shifted(x.ends, starts[x.source], starts[x.target])
                for x in around.context
            ]
            matrix = _both_ways(np.hstack([ends, *others]), starts[None])
            settings = replace(inputs.walks, depth=3)
            merged = Walks(matrix, settings, False, around.device)
            walks['all relations: '] = merged, offset
        return walks

    @cached_property
    def _profiles(self) -> tuple[Profiles, Profiles]:
        """Of each source's targets, and of each target's sources."""
        ends, own = self.around.ends, self.around.graph.relation
        if not self.links.is_bipartite:
            both = Profiles(ends[own.source], self._walks[''][0].matrix)
            return both, both
        return (
            Profiles(ends[own.target], self._matrix),
            Profiles(ends[own.source], self._reverse),
        )

    def _by_direction(self, pairs: np.ndarray) -> Columns:
        """Common neighbours, by which way the edge at each end leads."""
        ways = {'out': self._matrix, 'in': self._reverse}
        return {
            f'common neighbours, {a} and {b}': np.log1p(
                row_dots(ways[a], ways[b], pairs)
            )
            for a in ways
            for b in ways
        }

    @cached_property
    def _steps(self) -> list[tuple[csr_array, csr_array, csr_array]]:
        """S whole; its strongest entries; and those that lead to a target."""
        steps = []
        for walks, offset in self._walks.values():
            step = walks.powers[0]
            last = step[:, offset : offset + self.links.shape[1]]
            steps.append(
                (step, strongest(step, _FOLLOWED), strongest(last, _FOLLOWED))
            )
        return steps

    @cached_property
    def _tagged(self) -> list[tuple[csr_array, csr_array]]:
        """The tags that each source looks for, and the targets of each."""
        profiles, tagged = self._profiles[0], []
        for name, tags in profiles.end.tags.items():
            wanted = profiles.tags[name]
            wanted = wanted if self.links.is_bipartite else wanted + tags
            tagged.append((wanted, strongest(tags.T.tocsr(), _FOLLOWED)))
        return tagged

    @cached_property
    def _by_popularity(self) -> np.ndarray:
        return np.argsort(-self._matrix.sum(0), kind='stable')


def _both_ways(
    ends: np.ndarray, size: int, weight: np.ndarray | None = None
) -> csr_array:
    if weight is not None and len(weight):
        # In any unit, and with no overflow of float32 in the products.
        weight = (weight / np.median(weight)).clip(1e-6, 1e6)
    matrix = as_matrix(ends, (size, size), weight)
    return matrix.maximum(matrix.T)
