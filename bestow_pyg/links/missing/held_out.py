"""Labelled pairs, each described on a graph that lacks its link.

The links that validate are in no graph that a learner trains on, so they stand
to the model as new links will. The others are held out a part at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bestow_pyg.links.metrics import LinkMetric
from bestow_pyg.links.missing.known import KnownLinks
from bestow_pyg.links.missing.view import Surroundings, View
from bestow_pyg.links.question import VALIDATION, PairTable, Request
from bestow_pyg.links.splits import GivenSplit, LabelledPairs
from bestow_pyg.stacking.runtime.deadline import Deadline
from bestow_pyg.utils.ranges import distinct, find_keys, sample_evenly

_NUM_PARTS = 16
_MIN_LINKS = 30
_SCORED_LINKS = 10, 5000
_SCORED_LISTS = 1000
# A tenth of the links validate, in graphs that each lack a fiftieth.
_SCORED_PARTS, _SCORED_AT_ONCE, _MAX_SCORED_VIEWS = 10, 50, 5
_TRAINING_LINKS = 15_000
_NEGATIVES = 3
_CANDIDATE_NEGATIVES = 5
# Where so few links would train, they are split into parts once more.
_FEW_LINKS = 3000
_BASELINES = {
    'common neighbours': 'common neighbours',
    'Adamic-Adar': 'Adamic-Adar',
    'resource allocation': 'resource allocation',
    'walks of three steps': 'walks of 3',
    'preferential attachment': 'degree product',
}


@dataclass(frozen=True, eq=False)
class _Part:
    """Pairs, their columns and whether each is a link."""

    pairs: np.ndarray
    columns: pd.DataFrame
    labels: np.ndarray


@dataclass(frozen=True, eq=False)
class _Scored:
    """The links that validate, by key, and the pairs that give the score."""

    keys: np.ndarray
    part: _Part
    source: str
    num_true: np.ndarray | None = None


def hold_out(
    around: Surroundings,
    links: KnownLinks,
    request: Request,
    split: GivenSplit,
) -> PairTable:
    if len(links.keys) < _MIN_LINKS:
        raise ValueError(
            f'There are {len(links.keys)} links between distinct nodes, but '
            f'at least {_MIN_LINKS} are needed to learn from some and score '
            f'on others. Add edges.'
        )
    context = request.context
    metric = request.metric or LinkMetric('roc_auc')
    generator = np.random.default_rng(context.arguments.seed)
    sampler = _Sampler(
        around, metric, request.top, generator, context.deadline
    )
    with context.reporter.bar('describing pairs') as report:
        scored = sampler.validation(links, split.val)
        rest, parts = links.without(scored.keys), [scored.part]
        held_out = [*_list_parts(rest.keys, request, generator)]
        given = split.train.false[:, ~links.holds(split.train.false)]
        given = generator.permutation(given, axis=1)
        for done, keys in enumerate(held_out, 1):
            false = given[:, done - 1 :: len(held_out)]
            parts.append(sampler.training(rest, keys, false))
            report(done / len(held_out))
            if done < len(held_out) and not context.has_time_for_extras:
                context.reporter.note(
                    f'The time limit left room for {done} of {len(held_out)} '
                    f'parts of the training links.'
                )
                break
    whole = _joined(parts)
    # A pair that is there twice is in one fold.
    _, places = np.unique(links.keys_of(whole.pairs), return_inverse=True)
    folds = generator.permutation(places.max() + 1)[places]
    folds %= context.arguments.preset.num_folds or 5
    folds[: len(scored.part.labels)] = VALIDATION
    _check_labels(whole.labels, folds, metric)
    if scored.num_true is not None:
        share = scored.part.labels.sum() / scored.num_true.sum()
        context.reporter.note(
            f'The candidates hold {share:.0%} of the held-out links. The '
            f'others count as missed.'
        )
    baselines = {
        name: scored.part.columns[column].to_numpy()
        for name, column in _BASELINES.items()
        if column in whole.columns
    }
    return PairTable(
        whole.columns,
        whole.labels,
        folds,
        metric,
        scored.source,
        baselines,
        whole.pairs[0],
        scored.num_true,
    )


def _list_parts(
    keys: np.ndarray, request: Request, generator: np.random.Generator
) -> Iterator[np.ndarray]:
    """The links to hold out together, for as many parts as are worth it."""
    preset = request.context.arguments.preset
    most = _TRAINING_LINKS // 3 if preset.quick else _TRAINING_LINKS
    repeats = 2 if len(keys) < _FEW_LINKS and not preset.quick else 1
    size = min(-(-len(keys) // _NUM_PARTS), most * preset.num_repeats)
    total = min(most, repeats * len(keys)) * preset.num_repeats
    while total > 0:
        order = generator.permutation(keys)[:total]
        yield from np.array_split(order, -(-len(order) // size))
        total -= len(order)


def _check_labels(
    labels: np.ndarray, folds: np.ndarray, metric: LinkMetric
) -> None:
    for rows in folds == VALIDATION, folds != VALIDATION:
        if labels[rows].all():
            raise ValueError(
                'Nearly every pair is linked, so there are no non-links to '
                'learn from. To predict a label or a value of each edge, use '
                'StackedEnsemble.'
            )
    if labels[folds != VALIDATION].sum() < 2:
        raise ValueError(
            f'Hardly any held-out link is among the candidates, so nothing '
            f"can be learnt for {metric.name}. Pass metric='roc_auc'."
        )


@dataclass(frozen=True, eq=False)
class _Sampler:
    """Pairs links with random non-links or, for lists, with candidates."""

    around: Surroundings
    metric: LinkMetric
    top: int
    generator: np.random.Generator
    deadline: Deadline

    def validation(self, links: KnownLinks, given: LabelledPairs) -> _Scored:
        keys = distinct(links.keys_of(given.true[:, links.holds(given.true)]))
        is_given = len(keys) >= _SCORED_LINKS[0]
        if not is_given:
            count = np.clip(len(links.keys) // _SCORED_PARTS, *_SCORED_LINKS)
            keys = self.generator.choice(links.keys, count, replace=False)
        kind = 'validation' if is_given else 'held-out'
        if self.metric.ranks_lists:
            return self._of_lists(links, keys, kind)
        false = given.false[:, ~links.holds(given.false)]
        among, negatives = self._roles(links), 'random unlinked pairs'
        if among:
            negatives += ' of a source and a target'
        if is_given:
            view, true = self._hide(links, keys)
            if false.size:
                negatives = 'given pairs'
            else:
                false = links.sample_unlinked(
                    true.shape[1], self.generator, among
                )
            pairs = (
                sample_evenly(x.T, 4 * _SCORED_LINKS[1]).T
                for x in (true, false)
            )
            part = _described(view, *pairs)
        else:
            # A few at a time, since a new link will see the whole graph.
            count = -(-len(keys) * _SCORED_AT_ONCE // len(links.keys))
            pieces = np.array_split(keys, min(count, _MAX_SCORED_VIEWS))
            parts: list[_Part] = []
            while pieces:
                if self.deadline.elapsed() > self.deadline.limit / 20:
                    pieces = [np.concatenate(pieces)]
                parts.append(
                    self._sampled(links, pieces.pop(), 1, among=among)
                )
            part = _joined(parts)
        source = (
            f'{part.labels.sum():,} {kind} links, against '
            f'{(~part.labels).sum():,} {negatives}'
        )
        return _Scored(keys, part, source)

    def training(
        self, links: KnownLinks, keys: np.ndarray, given: np.ndarray
    ) -> _Part:
        """``given`` are non-links that the user supplied."""
        if not self.metric.ranks_lists:
            return self._sampled(links, keys, _NEGATIVES, given)
        view, true = self._hide(links, keys)
        true, false = self._candidates(view, true)
        kept = self.generator.permutation(false.shape[1])
        kept = kept[: _CANDIDATE_NEGATIVES * len(keys)]
        return _described(view, true, false[:, kept])

    def _sampled(
        self,
        links: KnownLinks,
        keys: np.ndarray,
        ratio: int,
        given: np.ndarray | None = None,
        among: list[np.ndarray] | None = None,
    ) -> _Part:
        view, true = self._hide(links, keys)
        count = ratio * true.shape[1]
        false = links.sample_unlinked(count, self.generator, among)
        if given is not None:
            false = np.hstack([given, false])[:, :count]
        return _described(view, true, false)

    def _roles(self, links: KnownLinks) -> list[np.ndarray] | None:
        """The sources and the targets, if one node type holds both apart.

        Any other pair is told from a link by its ends alone.
        """
        around, among = self.around, [*map(distinct, links.ends)]
        is_sparse = 2 * len(links.keys) < len(among[0]) * len(among[1])
        applies = around.graph.has_two_roles and not around.inputs.is_symmetric
        return among if applies and is_sparse else None

    def _of_lists(
        self, links: KnownLinks, keys: np.ndarray, kind: str
    ) -> _Scored:
        view, true = self._hide(links, keys)
        sources = self.generator.permutation(np.unique(true[0]))
        sources = sources[:_SCORED_LISTS]
        true = true[:, np.isin(true[0], sources)]
        source = (
            f'{true.shape[1]:,} {kind} links of {len(sources):,} sources, '
            f'against all their unlinked targets'
        )
        part = _described(view, *self._candidates(view, true))
        num_true = np.bincount(true[0], minlength=links.shape[0])
        return _Scored(keys, part, source, num_true)

    def _hide(
        self, links: KnownLinks, keys: np.ndarray
    ) -> tuple[View, np.ndarray]:
        """The graph without these links, and their pairs."""
        if not self.around.inputs.is_symmetric:
            pairs = links.pairs
            true = pairs[
                :, find_keys(links.keys_of(pairs), np.sort(keys)) >= 0
            ]
        else:
            true = np.stack(np.divmod(keys, links.shape[1]))
            if self.metric.ranks_lists:
                true = np.hstack([true, true[::-1]])
        return View(self.around, links.without(keys)), true

    def _candidates(
        self, view: View, true: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Those of the links' sources: the ones that are links, and others."""
        top = max(self.top, self.metric.k or 0)
        pairs = view.candidates(np.unique(true[0]), top, False)
        pairs = pairs[:, ~view.links.holds(pairs)]
        width = view.links.shape[1]
        is_true = np.isin(
            pairs[0] * width + pairs[1], true[0] * width + true[1]
        )
        return pairs[:, is_true], pairs[:, ~is_true]


def _described(view: View, true: np.ndarray, false: np.ndarray) -> _Part:
    pairs = np.hstack([true, false])
    labels = np.arange(pairs.shape[1]) < true.shape[1]
    return _Part(pairs, view.columns(pairs), labels)


def _joined(parts: list[_Part]) -> _Part:
    return _Part(
        np.hstack([part.pairs for part in parts]),
        pd.concat([part.columns for part in parts], ignore_index=True),
        np.concatenate([part.labels for part in parts]),
    )
