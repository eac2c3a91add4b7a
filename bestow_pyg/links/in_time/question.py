"""Links in time as a question: what it reads, and its answers on a graph."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from bestow_pyg.data.columns.features import Features
from bestow_pyg.features.pairs.dated import fit_pair_half_lives
from bestow_pyg.features.pairs.ends import EndSchema, as_tags
from bestow_pyg.features.paths.plan import HalfLives
from bestow_pyg.learners.base import Resources
from bestow_pyg.links.events.choice import choose_inputs
from bestow_pyg.links.events.inputs import EventGraph, Inputs
from bestow_pyg.links.graph import LinkGraph, is_listed_once
from bestow_pyg.links.in_time.latest import count_earlier, latest_pairs
from bestow_pyg.links.in_time.past import DatedLinks, Past
from bestow_pyg.links.question import PairTable, Request, has_repeats
from bestow_pyg.links.splits import GivenSplit
from bestow_pyg.utils.storable import storable

_MESSAGE_COLUMNS = 4
_MIN_EARLIER, _MIN_SCORED = 30, 5
_LEAST_CHUNK = 2000


@storable('links_in_time')
@dataclass(frozen=True, eq=False)
class LinksInTime:
    """What a fit decided to read.

    Attributes:
        messages: Reduces a wide ``edge_attr`` to its leading components.
        schemas: Of the sources' and of the targets' columns.
        has_sides: Whether no source is a target. A ``TemporalData`` numbers
            its users and its items as one type.
        repeats: Whether many pairs had several events.
    """

    messages: EndSchema | None
    inputs: Inputs
    schemas: list[EndSchema]
    half_lives: HalfLives
    is_symmetric: bool
    has_sides: bool
    repeats: bool

    def on(self, graph: LinkGraph, resources: Resources) -> 'InTimeReader':
        events = self.inputs.read(_with_messages(graph, self.messages))
        links = DatedLinks.of(events.log, self.is_symmetric)
        return InTimeReader(self.past(events, links), self.repeats)

    def past(self, events: EventGraph, links: DatedLinks) -> Past:
        ends, starts = [], []
        sides = events.sources, events.targets
        for side, schema in zip(sides, self.schemas, strict=True):
            ends.append(end := schema.encode(side.features))
            end.tags.update({k: as_tags(x) for k, x in side.related.items()})
            starts.append(side.starts)
        return Past(
            links,
            {name: DatedLinks.of(log) for name, log in events.others.items()},
            ends,
            starts,
            self.half_lives,
            events.is_bipartite,
            self.has_sides,
            events.has_loops,
        )


@dataclass(frozen=True, eq=False)
class InTimeReader:
    """With no time, a pair is asked about just after the last event."""

    past: Past
    repeats: bool

    @property
    def chunk_size(self) -> int:
        # The popular targets' events are scanned for every chunk.
        return int(
            np.clip(len(self.past.links.times) // 1000, _LEAST_CHUNK, 5000)
        )

    def columns(
        self, pairs: np.ndarray, time: np.ndarray | None
    ) -> pd.DataFrame:
        if time is None:
            time = np.full(pairs.shape[1], self._now)
        return self.past.columns(pairs, time)

    def candidates(
        self, sources: np.ndarray, top: int, repeats: bool | None
    ) -> tuple[np.ndarray, pd.DataFrame]:
        repeats = self.repeats if repeats is None else bool(repeats)
        times = np.full(len(sources), self._now)
        queries, targets = self.past.candidates(sources, times, top, repeats)
        pairs = np.stack([sources[queries], targets])
        return pairs, self.columns(pairs, None)

    @cached_property
    def _now(self) -> float:
        times = np.unique(self.past.links.times[-10_000:])
        gap = np.median(np.diff(times)) if len(times) > 1 else 0
        return max(times[-1] + gap, np.nextafter(times[-1], np.inf))


def is_in_time(graph: LinkGraph, split: GivenSplit) -> bool:
    """Labelled pairs with no times were held out at random."""
    is_random = split.true.size and split.train.time is None
    return graph.is_dated and not is_random


def pose_in_time(
    graph: LinkGraph, request: Request
) -> tuple[LinksInTime, PairTable]:
    reporter, own = request.context.reporter, graph.relation
    messages, x = None, own.store.features.x
    if x is not None and x.shape[1] > _MESSAGE_COLUMNS:
        messages = EndSchema.fit(replace(Features.empty(x.shape[0]), x=x))
    graph = _with_messages(graph, messages)
    reporter.note(
        f'Task: links in time, from {len(own.store):,} events. A pair sees '
        f'only strictly earlier ones. To ignore time, pass use_time=False.'
    )
    inputs = choose_inputs(graph, reporter)
    # The links' own reverse is read in any case.
    others = [step for step in inputs.others if step.relation != graph.key]
    inputs = replace(inputs, others=others)
    events = inputs.read(graph)
    is_symmetric = not graph.is_bipartite and (
        is_listed_once(own.ends)
        if request.directed is None
        else not request.directed
    )
    links = DatedLinks.of(events.log, is_symmetric)
    _check_times(links.times)
    question = LinksInTime(
        messages,
        inputs,
        [EndSchema.fit(x.features) for x in (events.sources, events.targets)],
        fit_pair_half_lives(links.ends[0], links.times),
        is_symmetric,
        graph.is_bipartite or (graph.has_two_roles and not is_symmetric),
        has_repeats(len(links.by_pair.keys), len(links.times)),
    )
    exists = np.where(inputs.targets.is_dated, events.targets.starts, -np.inf)
    past = question.past(events, links)
    exists[~past.may_be_target] = np.inf
    return question, latest_pairs(past, exists, question.repeats, request)


def _with_messages(graph: LinkGraph, schema: EndSchema | None) -> LinkGraph:
    if schema is None:
        return graph
    relation = graph.relation
    features = relation.store.features
    width = 0 if features.x is None else features.x.shape[1]
    if width != schema.schema.x_width:
        raise ValueError(
            f'The fit read {schema.schema.x_width} columns of msg or '
            f'edge_attr, but these links have {width}. Pass the same ones.'
        )
    end = schema.encode(
        replace(Features.empty(len(relation.store)), x=features.x)
    )
    x = np.column_stack([*end.own.values()][:_MESSAGE_COLUMNS])
    features = replace(features, x=torch.from_numpy(x))
    store = replace(relation.store, features=features)
    return graph.with_relation(replace(relation, store=store))


def _check_times(times: np.ndarray) -> None:
    earlier = count_earlier(times)
    if earlier < _MIN_EARLIER or len(times) - earlier < _MIN_SCORED:
        raise ValueError(
            f'{earlier:,} links come before the latest period and '
            f'{len(times) - earlier:,} in it, but at least {_MIN_EARLIER} and '
            f'{_MIN_SCORED} are needed to learn from some and score on later '
            f'ones. Add links, or pass use_time=False.'
        )
