"""The table from which the ranker learns what each source links to next."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from bestow_pyg.data.time.spans import spell_time
from bestow_pyg.links.events.choice import choose_inputs
from bestow_pyg.links.events.inputs import EventGraph
from bestow_pyg.links.events.log import Log
from bestow_pyg.links.graph import LinkGraph
from bestow_pyg.links.metrics import LinkMetric, rank_in_lists
from bestow_pyg.links.question import VALIDATION, PairTable, Request
from bestow_pyg.links.recommending.catalogue import Catalogue
from bestow_pyg.links.recommending.pairs import COMMON_NEIGHBOURS, OWN, POPULAR
from bestow_pyg.links.recommending.periods import Outcomes, find_bounds
from bestow_pyg.links.recommending.question import ListSizes, NextLinks
from bestow_pyg.links.recommending.screen import Candidates, Screen, Screened

# A smaller share of repeated pairs is taken for accidents.
_REPEATS = 0.01
_ALL_SEEN = 0.999
_MIN_LINKS = 5
# The shares of a time limit after which no more sources are described.
_TIME_TO_VALIDATE, _TIME_TO_DESCRIBE = 0.2, 0.35
_BASELINES = {
    'popular': POPULAR,
    'own history': OWN,
    'common neighbours': COMMON_NEIGHBOURS,
}


@dataclass(frozen=True)
class _Effort:
    """The most that a fit reads.

    Attributes:
        num_scored: Sources of the latest period.
        num_sources: Those of all the earlier periods together.
        num_pairs: About how many of their pairs train.
        num_events: Those read for all the catalogues of earlier periods.
    """

    sizes: ListSizes
    num_scored: int
    num_sources: int
    num_pairs: int
    num_events: int


_QUICK = _Effort(ListSizes(15, 25), 10_000, 20_000, 100_000, 1_000_000)
_USUAL = _Effort(ListSizes(40, 50), 25_000, 45_000, 300_000, 5_000_000)


def pose_next_links(
    graph: LinkGraph, horizon: Any, request: Request
) -> tuple[NextLinks, PairTable]:
    context, name = request.context, graph.relation.name
    _check(graph, request)
    preset, dates = context.arguments.preset, graph.typed.dates
    metric = request.metric or LinkMetric(f'map@{request.top}')
    effort = _QUICK if preset.quick else _USUAL
    sizes = effort.sizes.holding(max(request.top, metric.k or 0))
    inputs = choose_inputs(graph, context.reporter)
    events = inputs.read(graph)
    length, bounds = find_bounds(events.log.time, horizon, dates, name)
    share = _repeated_share(events.log)
    repeats = share >= _REPEATS
    rng = np.random.default_rng(context.arguments.seed)
    latest = Outcomes.of(events, bounds[1], bounds[0], rng)
    earlier = _training_windows(events, bounds[1:], effort, rng)
    if not earlier:
        raise _too_few_links(0, name)
    context.reporter.note(
        f'{name}: learning from {len(earlier)} '
        f'period{"s" * (len(earlier) > 1)} after '
        f'{spell_time(earlier[-1].start, dates)}. {share:.0%} of the events '
        f'repeat a pair, so a source {"may get" if repeats else "never gets"} '
        f'a target that it has had.'
    )

    catalogue = Catalogue(events, earlier[0].start, length)
    found = next(earlier[0].candidates(catalogue, sizes, repeats))
    screen = Screen.fit(found, earlier[0].labels(found))
    question = NextLinks(inputs, length, bounds[0], repeats, sizes, screen)
    num_pairs = sizes.shortlist * sum(len(x.sources) for x in earlier)
    pairs = _TableBuilder(question, request, effort.num_pairs / num_pairs, rng)
    scored = pairs.validate(events, latest, effort.num_scored, metric)
    for place, window in enumerate(earlier):
        if place and pairs.is_late(_TIME_TO_DESCRIBE):
            break
        if place:
            catalogue = Catalogue(events, window.start, length)
        pairs.train(window, catalogue)

    assert scored.num_true is not None
    size, total = len(scored.num_true), len(latest.sources)
    source = (
        f'{"all " if size == total else f"{size:,} of the "}{total:,} '
        f'sources with links after {spell_time(latest.start, dates)}, against '
        f'{"all targets" if metric.ranks_lists else "their shortlists"}'
    )
    return question, pairs.table(replace(scored, source=source), name)


def _check(graph: LinkGraph, request: Request) -> None:
    arguments = request.context.arguments
    if not graph.is_dated:
        raise ValueError(
            f'{graph.relation.name} has no times, or use_time is off, and a '
            f'horizon needs them. Name the column with --time or as the time '
            f'in schema=, or give a graph its edge_time.'
        )
    graph.check_top(request.top)
    given = {
        'directed': request.directed,
        'num_repeats': arguments.num_repeats,
    }
    if unused := [name for name in given if given[name] is not None]:
        request.context.reporter.note(
            f'Not used with a horizon: {", ".join(unused)}.'
        )


class _TableBuilder:
    """Collects the pairs that train, and those that choose the blend.

    Args:
        rate: The share of the non-links that are kept.
    """

    def __init__(
        self,
        question: NextLinks,
        request: Request,
        rate: float,
        rng: np.random.Generator,
    ) -> None:
        self._question, self._request = question, request
        self._rate, self._rng = rate, rng
        self._parts: list[tuple[pd.DataFrame, np.ndarray, np.ndarray]] = []

    def is_late(self, share: float) -> bool:
        deadline = self._request.context.deadline
        return deadline.elapsed() > share * deadline.limit

    def train(self, window: Outcomes, catalogue: Catalogue) -> None:
        question = self._question
        for found in window.candidates(
            catalogue, question.sizes, question.repeats
        ):
            screened = Screened(found, question.screen)
            kept = screened.shortlist(question.sizes.shortlist)
            kept = kept.take(self._thinned(window.labels(kept)))
            sources = kept.sources.nodes[kept.pairs.rows]
            self._parts.append(
                (screened.columns(kept), window.labels(kept), sources)
            )
            if self.is_late(_TIME_TO_DESCRIBE):
                break

    def validate(
        self,
        events: EventGraph,
        window: Outcomes,
        most: int,
        metric: LinkMetric,
    ) -> PairTable:
        """Each source's whole shortlist, as it would be made in use."""
        question, top = self._question, self._request.top
        catalogue = Catalogue(
            events, window.start, question.horizon, _lists_only_seen(events)
        )
        rules = {
            x: y for x, y in _BASELINES.items() if y != OWN or question.repeats
        }
        values: dict[str, list[np.ndarray]] = {name: [] for name in rules}
        tables, parts, done = [], [], 0
        chunks = window.first(most).candidates(
            catalogue, question.sizes, question.repeats
        )
        for found in chunks:
            screened, size = (
                Screened(found, question.screen),
                len(found.sources.nodes),
            )
            kept = screened.shortlist(question.sizes.shortlist)
            for name, rule in rules.items():
                if metric.ranks_lists:
                    best = found.take(
                        found.top(
                            _by_rule(found, rule), question.sizes.shortlist
                        )
                    )
                    true = window.num_true[done : done + size]
                    rows = (
                        window.labels(best),
                        _by_rule(best, rule),
                        best.pairs.rows,
                    )
                    values[name].append(metric.by_list(*rows, true))
                else:
                    values[name].append(kept.scores[rule])
            tables.append(screened.columns(kept))
            parts.append(
                (
                    window.labels(kept),
                    kept.pairs.rows + done,
                    kept.pairs.columns,
                )
            )
            done += size
            if self.is_late(_TIME_TO_VALIDATE):
                break
        labels, lists, targets = map(np.concatenate, zip(*parts, strict=True))
        num_true, exists = window.num_true[:done], catalogue.exists

        def figures(scores: np.ndarray) -> dict[str, float]:
            order, ranks = rank_in_lists(lists, scores)
            shown = np.unique(targets[order[ranks <= top]])
            return {
                'candidate_recall': float(labels.sum() / num_true.sum()),
                'coverage': float(exists[shown].sum() / exists.sum()),
            }

        baselines = {name: np.concatenate(x) for name, x in values.items()}
        return PairTable(
            pd.concat(tables, ignore_index=True),
            labels,
            np.full(len(labels), VALIDATION),
            metric,
            '',
            {
                x: float(y.mean()) if metric.ranks_lists else y
                for x, y in baselines.items()
            },
            lists,
            num_true,
            figures=figures,
        )

    def table(self, scored: PairTable, name: str) -> PairTable:
        tables, labels, sources = zip(*self._parts, strict=True)
        trains = np.concatenate(labels)
        if min(trains.sum(), (~trains).sum()) < _MIN_LINKS:
            raise _too_few_links(trains.sum(), name)
        arguments = self._request.context.arguments
        # A source's pairs share a fold, and each fold gets links.
        nodes = np.concatenate(sources)
        order = pd.unique(np.append(nodes[trains], nodes))
        folds = pd.Index(order).get_indexer(nodes) % arguments.preset.num_folds
        kept = self._thinned(scored.labels)
        return replace(
            scored,
            columns=pd.concat(
                [*tables, scored.columns[kept]], ignore_index=True
            ),
            labels=np.append(trains, scored.labels[kept]),
            folds=np.append(folds, scored.folds[kept]),
            refits=True,
            in_full=scored,
        )

    def _thinned(self, labels: np.ndarray) -> np.ndarray:
        return labels | (self._rng.random(len(labels)) < self._rate)


def _training_windows(
    events: EventGraph,
    bounds: list[float],
    effort: _Effort,
    rng: np.random.Generator,
) -> list[Outcomes]:
    """The latest first, until they have enough sources or cost too much."""
    most = max(1, effort.num_events // len(events.log.time))
    windows: list[Outcomes] = []
    sources, links = effort.num_sources, float(effort.num_pairs)
    for end, start in pairwise(bounds):
        window = Outcomes.of(events, start, end, rng).first(sources)
        counts = window.num_true.clip(0, effort.sizes.shortlist).cumsum()
        window = window.first(int(counts.searchsorted(links)) + 1)
        if len(window.sources):
            windows.append(window)
            sources -= len(window.sources)
            links -= counts[len(window.sources) - 1]
        # A few more sources are not worth a catalogue.
        is_full = (
            min(sources / effort.num_sources, links / effort.num_pairs) < 0.1
        )
        if is_full or len(windows) == most:
            break
    return windows


def _by_rule(found: Candidates, name: str) -> np.ndarray:
    """One of the scores, with popularity for where it has nothing to say."""
    own, popularity = found.scores[name], found.scores[POPULAR].astype(float)
    return np.where(own > 0, own * (1 + 1e-6 * popularity), popularity - 2)


def _repeated_share(log: Log) -> float:
    """The share of the events whose pair has one at an earlier time."""
    keys = log.sequences.keys(log.num_targets)
    is_distinct = (np.diff(keys, prepend=-1) != 0) | log.is_new_visit()
    return 1 - log.matrix().nnz / int(is_distinct.sum())


def _lists_only_seen(events: EventGraph) -> bool:
    """Whether the targets are undated, and all have had an event.

    Then one without an event is sure to get one soon in any past period,
    which is never so at the end of the data.
    """
    log, is_undated = events.log, events.targets.starts == -np.inf
    is_seen = np.bincount(log.target, minlength=log.num_targets) > 0
    return bool(is_undated.all() and is_seen.mean() > _ALL_SEEN)


def _too_few_links(count: int, name: str) -> ValueError:
    return ValueError(
        f'Before its last horizon, {name} has {count} links that a candidate '
        f'matches, which is too few to learn from. Pass more events, or use '
        f'another horizon.'
    )
