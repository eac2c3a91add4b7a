"""Labelled pairs: each link beside other targets, at the link's own time.

The latest links validate, and those before them train.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bestow_pyg.links.in_time.past import Past
from bestow_pyg.links.metrics import LinkMetric
from bestow_pyg.links.question import VALIDATION, PairTable, Request
from bestow_pyg.utils.ranges import sample_evenly

_SCORED_SHARE = 0.15
_SCORED_LINKS, _SCORED_LISTS = 10_000, 1000
_TRAINING_LINKS = 30_000
# The training links are drawn from this many times as many of the latest.
_REACH = 10
_CANDIDATE_NEGATIVES = 4
_PERIODS_A_FOLD = 4
# Targets with no link are at most so many times as common among the negatives
# as among the links, or ids that name no node would be most of them.
_MOST_NEW = 4
_ROUNDS = 5
_BASELINES = {
    'linked before': 'pair: count',
    'linked lately': 'pair: count 3',
    'popular': 'target: count 3',
    'common neighbours': 'common neighbours',
    'Adamic-Adar': 'Adamic-Adar',
    'walks of three steps': 'walks of 3 among the recent',
}


@dataclass(frozen=True, eq=False)
class _Targets:
    """A target for each of ``events``, and whether it is that event's own."""

    events: np.ndarray
    targets: np.ndarray
    labels: np.ndarray


def count_earlier(times: np.ndarray) -> int:
    """How many of these ordered times come before the scored period."""
    start = times[int((1 - _SCORED_SHARE) * len(times))]
    first = times.searchsorted(times[0], 'right')
    return int(max(times.searchsorted(start), first))


def latest_pairs(
    past: Past, exists: np.ndarray, repeats: bool, request: Request
) -> PairTable:
    """``exists`` is each target's time, and infinite if it is no target."""
    links, context = past.links, request.context
    preset, metric = context.arguments.preset, request.metric
    metric = metric or LinkMetric('average_precision')
    generator = np.random.default_rng(context.arguments.seed)
    start = count_earlier(links.times)
    most = _TRAINING_LINKS // (3 if preset.quick else 1) * preset.num_repeats
    most //= 2 if metric.ranks_lists else 1
    earlier = np.arange(max(start - _REACH * most, 0), start)
    trains = np.sort(generator.permutation(earlier)[:most])
    scored = sample_evenly(
        np.arange(start, len(links.times)),
        _SCORED_LISTS if metric.ranks_lists else _SCORED_LINKS,
    )
    source = f'{len(scored):,} links of the latest period, each against '
    if metric.ranks_lists:
        top = max(request.top, metric.k or 0)
        parts = [_candidates(past, x, top, repeats) for x in (scored, trains)]
        parts[1] = _thinned(parts[1], generator)
        source += 'all other targets of its source at its time'
        context.reporter.note(
            f'The candidates hold {parts[0].labels.sum() / len(scored):.0%} '
            f'of the scored links. The others count as missed.'
        )
    else:
        pool = _list_targets(past, exists, start, generator)
        parts = [
            _random(past, x, pool, exists, generator) for x in (scored, trains)
        ]
        source += 'one random target for its source at its time'
    _check_labels(parts)
    events, targets, labels = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ('events', 'targets', 'labels')
    )
    pairs = np.stack([links.ends[0, events], targets])
    columns = past.columns(pairs, links.times[events])
    # Events come in bursts, which a fold of random ones would share.
    num_folds = preset.num_folds or 5
    places = trains.searchsorted(events) * num_folds * _PERIODS_A_FOLD
    folds = places // len(trains) % num_folds
    folds[events >= start] = VALIDATION
    lists = np.where(events >= start, scored.searchsorted(events), len(scored))
    return PairTable(
        columns,
        labels,
        folds,
        metric,
        source,
        _baselines(columns[events >= start]),
        lists,
        np.append(np.ones(len(scored), int), 0),
        refits=True,
    )


def _baselines(columns: pd.DataFrame) -> dict[str, np.ndarray | float]:
    rules: dict[str, np.ndarray | float] = {
        name: columns[column].to_numpy()
        for name, column in _BASELINES.items()
        if column in columns
    }
    return rules | {'linked before': np.sign(rules['linked before'])}


def _list_targets(
    past: Past, exists: np.ndarray, start: int, generator: np.random.Generator
) -> np.ndarray:
    """Those that negatives are drawn from, in order of their own times."""
    links = past.links
    linked = links.by_end[1].keys
    others = np.setdiff1d(np.flatnonzero(exists < np.inf), linked)
    counts = links.by_end[1].before(
        links.ends[1, start:], links.times[start:]
    )[1]
    if (share := _MOST_NEW * (counts == 0).mean()) < 1:
        most = int(len(linked) * share / (1 - share))
        others = generator.permutation(others)[:most]
    pool = np.append(linked, others)
    return pool[np.argsort(exists[pool], kind='stable')]


def _random(
    past: Past,
    events: np.ndarray,
    pool: np.ndarray,
    exists: np.ndarray,
    generator: np.random.Generator,
) -> _Targets:
    """Each link, and a target that its source does not link to just then."""
    links = past.links
    owners, targets, left = [events], [links.ends[1, events]], events
    for _ in range(_ROUNDS):
        times = links.times[left]
        sizes = exists[pool].searchsorted(times, 'right').clip(1)
        pairs = np.stack(
            [links.ends[0, left], pool[generator.integers(sizes)]]
        )
        kept = ~links.occur(pairs, times) & (
            past.has_loops | np.not_equal(*pairs)
        )
        owners.append(left[kept])
        targets.append(pairs[1, kept])
        left = left[~kept]
    labels = np.arange(sum(map(len, owners))) < len(events)
    return _Targets(np.concatenate(owners), np.concatenate(targets), labels)


def _candidates(
    past: Past, events: np.ndarray, top: int, repeats: bool
) -> _Targets:
    """Without the other links of the same source and time."""
    links = past.links
    sources, times = links.ends[0, events], links.times[events]
    queries, targets = past.candidates(sources, times, top, repeats)
    labels = targets == links.ends[1, events[queries]]
    pairs = np.stack([sources[queries], targets])
    kept = labels | ~links.occur(pairs, times[queries])
    return _Targets(events[queries[kept]], targets[kept], labels[kept])


def _thinned(pairs: _Targets, generator: np.random.Generator) -> _Targets:
    count = _CANDIDATE_NEGATIVES * len(np.unique(pairs.events))
    kept = pairs.labels | (generator.permutation(len(pairs.labels)) < count)
    return _Targets(
        pairs.events[kept], pairs.targets[kept], pairs.labels[kept]
    )


def _check_labels(parts: list[_Targets]) -> None:
    if any(part.labels.all() for part in parts):
        raise ValueError(
            'Each source links to nearly every target at once, so there are '
            'no non-links to learn from. To predict a label or a value of '
            'each edge, use StackedEnsemble.'
        )
    if parts[0].labels.sum() < 1 or parts[1].labels.sum() < 2:
        raise ValueError(
            'Hardly a link is among its candidates, so there is no ranking to '
            "learn. Pass metric='average_precision'."
        )
