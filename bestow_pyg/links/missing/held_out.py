"""Labelled pairs, each described on a graph that lacks its link.

The links that validate are in no graph that a learner trains on, so they stand
to the model as new links will. The others are held out a part at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bestow_pyg.links.metrics import LinkMetric
from bestow_pyg.links.missing.known import KnownLinks, is_in
from bestow_pyg.links.missing.view import Surroundings, View
from bestow_pyg.links.question import VALIDATION, PairTable, Request

NUM_PARTS = 10

_MIN_LINKS = 30
_SCORED_LINKS = 10, 5000
_SCORED_LISTS = 1000
_TRAINING_LINKS = 15_000
_NEGATIVES = 3
_CANDIDATE_NEGATIVES = 10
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


def hold_out(
    around: Surroundings, links: KnownLinks, request: Request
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
    sampler = _Sampler(around, metric, request.top, generator)
    count = int(np.clip(len(links.keys) // NUM_PARTS, *_SCORED_LINKS))
    scored = generator.choice(links.keys, count, replace=False)
    validation, num_true = sampler.validation(links, scored)
    rest, parts = links.without(scored), [validation]
    with context.reporter.bar('describing pairs') as report:
        held_out = [*_list_parts(rest.keys, request, generator)]
        for done, keys in enumerate(held_out, 1):
            parts.append(sampler.training(rest, keys))
            report(done / len(held_out))
            if done < len(held_out) and not context.has_time_for_extras:
                context.reporter.note(
                    f'The time limit left room for {done} of {len(held_out)} '
                    f'parts of the training links.'
                )
                break
    pairs = np.hstack([part.pairs for part in parts])
    labels = np.concatenate([part.labels for part in parts])
    # A pair that is there twice is in one fold.
    _, places = np.unique(links.keys_of(pairs), return_inverse=True)
    folds = generator.permutation(places.max() + 1)[places]
    folds %= context.arguments.preset.num_folds or 5
    folds[: len(validation.labels)] = VALIDATION
    _check_labels(labels, folds)
    source = f'{count:,} held-out links, against random unlinked pairs'
    if num_true is None:
        source += ', one for each'
    else:
        source = (
            f'{num_true.sum():,} held-out links of '
            f'{np.count_nonzero(num_true):,} sources, against all their '
            f'unlinked targets'
        )
        share = validation.labels.sum() / num_true.sum()
        context.reporter.note(
            f'The candidates hold {share:.0%} of the held-out links. The '
            f'others count as missed.'
        )
    baselines = {
        name: validation.columns[column].to_numpy()
        for name, column in _BASELINES.items()
        if column in validation.columns
    }
    columns = pd.concat([part.columns for part in parts], ignore_index=True)
    for name in validation.columns.select_dtypes('category'):
        columns[name] = columns[name].astype('category')
    return PairTable(
        columns, labels, folds, metric, source, baselines, pairs[0], num_true
    )


def _list_parts(
    keys: np.ndarray, request: Request, generator: np.random.Generator
) -> Iterator[np.ndarray]:
    """The links to hold out together, for as many parts as are worth it."""
    preset = request.context.arguments.preset
    most = _TRAINING_LINKS // 3 if preset.quick else _TRAINING_LINKS
    repeats = 2 if len(keys) < _FEW_LINKS and not preset.quick else 1
    size = min(-(-len(keys) // NUM_PARTS), most * preset.num_repeats)
    total = min(most, repeats * len(keys)) * preset.num_repeats
    while total > 0:
        order = generator.permutation(keys)[:total]
        yield from np.array_split(order, -(-len(order) // size))
        total -= len(order)


def _check_labels(labels: np.ndarray, folds: np.ndarray) -> None:
    for rows in folds == VALIDATION, folds != VALIDATION:
        if labels[rows].all():
            raise ValueError(
                'Nearly every pair is linked, so there are no non-links to '
                'learn from. To predict a label or a value of each edge, use '
                'StackedEnsemble.'
            )
    if labels[folds != VALIDATION].sum() < 2:
        raise ValueError(
            'No held-out link is among the candidates, so there is no ranking '
            "to learn. Pass metric='roc_auc'."
        )


@dataclass(frozen=True, eq=False)
class _Sampler:
    """Pairs links with random non-links or, for lists, with candidates."""

    around: Surroundings
    metric: LinkMetric
    top: int
    generator: np.random.Generator

    def validation(
        self, links: KnownLinks, keys: np.ndarray
    ) -> tuple[_Part, np.ndarray | None]:
        """With each source's number of held-out links, if lists are ranked."""
        view, true = self._hide(links, keys)
        if not self.metric.ranks_lists:
            false = links.sample_unlinked(true.shape[1], self.generator)
            return _described(view, true, false), None
        sources = self.generator.permutation(np.unique(true[0]))
        true = true[:, np.isin(true[0], sources[:_SCORED_LISTS])]
        num_true = np.bincount(true[0], minlength=links.shape[0])
        return _described(view, *self._candidates(view, true)), num_true

    def training(self, links: KnownLinks, keys: np.ndarray) -> _Part:
        view, true = self._hide(links, keys)
        if not self.metric.ranks_lists:
            count = _NEGATIVES * true.shape[1]
            false = links.sample_unlinked(count, self.generator)
            return _described(view, true, false)
        true, false = self._candidates(view, true)
        count = _CANDIDATE_NEGATIVES * len(keys) // 2
        kept = self.generator.permutation(false.shape[1])[:count]
        return _described(view, true, false[:, kept])

    def _hide(
        self, links: KnownLinks, keys: np.ndarray
    ) -> tuple[View, np.ndarray]:
        """The graph without these links, and their pairs."""
        true = links.pairs[:, is_in(links.keys_of(links.pairs), np.sort(keys))]
        if self.around.inputs.is_symmetric:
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
