"""A learner for series, which puts each one on its own scale."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from bestow_pyg.data.columns.blocks import Block
from bestow_pyg.data.problem import Rows, Shape
from bestow_pyg.learners.base import Learner, Model, TrainingSet
from bestow_pyg.learners.common.ridge import Affine, fit_ridge
from bestow_pyg.learners.trees.lightgbm import LightGBM
from bestow_pyg.utils.storable import storable

# The blocks that it reads: a row's level and scale; differences on that scale;
# and the lead and the seasons seen, followed by the rest of what is known.
START, CHANGES, CONTEXT = 'series level', 'series changes', 'series context'

_MIN_LINE_ROWS = 30
_REWEIGHTINGS = 2
_SMALL_COUNT = 5
# The penalty counts as this share of the rows, and as this many at most. Rows
# of one period err alike, so leaving one out would choose too small a penalty.
_PENALTY_SHARE, _MAX_PENALTY = 0.05, 1000
_TREES = {
    'extra_trees': False,
    'min_data_in_leaf': 30,
    'max_bin': 63,
}


@storable('learner.series')
@dataclass(frozen=True)
class SeriesLearner(Learner):
    """Ridge regression on a series' changes, and trees on its errors.

    Both learn how far a label is from the series' recent level, in units of
    the series' scale.

    Args:
        robust: Whether it aims at the median, and not the mean.
        num_rounds: The most boosting rounds, or 0 for no trees.
        rounds_counts: Whether it answers small counts with whole numbers, as
            their median is one.
        max_rows: With more rows it samples them, the larger series more often.
    """

    robust: bool = False
    num_rounds: int = 200
    rounds_counts: bool = False
    max_rows: int = 150_000

    name: ClassVar = 'series'
    cost: ClassVar = 'heavy'
    general: ClassVar = False
    scales_labels: ClassVar = True

    def label(self) -> str:
        kind = 'series trees' if self.num_rounds else 'series linear'
        return 'robust ' * self.robust + kind

    def takes_weights(self) -> bool:
        return True

    def fit(self, training_set: TrainingSet) -> 'SeriesModel':
        labels = training_set.labels[training_set.train_mask]
        is_whole = self.rounds_counts and _are_small_counts(labels)
        training_set = self._scaled(training_set)
        rows, weights = training_set.rows, training_set.weights
        assert weights is not None
        x, errors = _linear_inputs(rows), training_set.labels.clone()
        train = torch.from_numpy(training_set.train_mask)
        penalty = min(_PENALTY_SHARE * int(train.sum()), _MAX_PENALTY)
        lines: list[Affine] = []
        for among in _by_seasons(rows):
            at = among & train
            if lines and at.sum() < _MIN_LINE_ROWS:
                break
            lines.append(
                self._fit_line(x[at], errors[at], weights[at], penalty)
            )
            errors[among] -= lines[-1](x[among])[:, 0]
        if not (self.num_rounds and errors[train].any()):
            return SeriesModel(lines, None, is_whole)
        params: dict[str, Any] = dict(_TREES)
        if self.robust:
            bend = 1.5 * _usual_size(errors[train])
            params |= {'objective': 'huber', 'alpha': bend, 'metric': 'l1'}
        inputs = _tree_inputs(rows, _linear_answer(rows, lines))
        width = sum(block.width for block in inputs.blocks)
        params['feature_fraction'] = min(3 / width**0.5, 0.4)
        trees = LightGBM(0.1, 48, self.num_rounds, 20, params)
        rest = replace(training_set, rows=inputs, labels=errors)
        return SeriesModel(lines, trees.fit(rest), is_whole)

    def seconds(self, shape: Shape) -> float:
        rows = min(shape.num_train, self.max_rows)
        seconds = super().seconds(replace(shape, num_train=rows))
        return seconds if self.num_rounds else seconds / 5

    def _scaled(self, training_set: TrainingSet) -> TrainingSet:
        """A sample of the rows, each labelled and weighted by its scale."""
        start, scale = _take(training_set.rows, START).T
        weights = scale / scale.mean()
        if training_set.weights is not None:
            weights = weights * training_set.weights
        chances = (weights > 0).float()
        if len(weights) > self.max_rows:
            # The root keeps a few vast series from taking the whole sample.
            roots = weights.sqrt()
            chances = (roots * self.max_rows / roots.sum()).clamp(max=1)
        generator = torch.Generator('cpu').manual_seed(training_set.seed)
        draws = torch.rand(len(scale), generator=generator, device='cpu')
        kept = draws < chances
        weights = weights[kept] / chances[kept]
        return replace(
            training_set,
            rows=training_set.rows.at(kept),
            labels=((training_set.labels - start) / scale)[kept],
            held_out=training_set.held_out[kept],
            weights=weights / weights.mean(),
        )

    def _fit_line(
        self, x: Tensor, y: Tensor, weights: Tensor, penalty: float
    ) -> Affine:
        squares, used = x.square().mean(1), weights
        for _ in range(1 + _REWEIGHTINGS * self.robust):
            used = used / used.mean()
            alpha = penalty * float((squares * used).mean()) + 1e-12
            line = fit_ridge(x, y[:, None], alpha, used)
            errors = (y - line(x)[:, 0]).abs()
            used = weights / errors.clamp(min=_usual_size(errors))
        return line


@storable('model.series')
@dataclass(frozen=True, eq=False)
class SeriesModel:
    """Each of ``lines`` corrects the one before, for rows of more seasons."""

    lines: list[Affine]
    trees: Model | None
    is_whole: bool

    def predict(self, rows: Rows) -> Tensor:
        start, scale = _take(rows, START).T[..., None, None]
        guess = _linear_answer(rows, self.lines)
        changes = guess[:, None]
        if self.trees is not None:
            changes = changes + self.trees.predict(_tree_inputs(rows, guess))
        values = start + scale * changes
        return values.round() if self.is_whole else values


def _take(rows: Rows, name: str) -> Tensor:
    (block,) = (each for each in rows.blocks if each.name == name)
    return block.take(rows.index).cpu()


def _are_small_counts(labels: Tensor) -> bool:
    is_small = labels.abs().median() < _SMALL_COUNT
    return bool(is_small and (labels == labels.round()).all())


def _usual_size(errors: Tensor) -> float:
    sizes = errors.abs()
    return float(sizes.median().clamp(min=sizes.mean() / 10 + 1e-12))


def _linear_inputs(rows: Rows) -> Tensor:
    """The changes, and the same times a weight that falls with the lead."""
    x, lead = _take(rows, CHANGES).nan_to_num(), _take(rows, CONTEXT)[:, :1]
    return torch.cat([x, x * (lead.nan_to_num(1) ** -0.5 - 0.5)], dim=1)


def _by_seasons(rows: Rows) -> list[Tensor]:
    """All rows, then those with one season behind them, and those with two."""
    seasons = _take(rows, CONTEXT)[:, 1].nan_to_num().clamp(min=0)
    return [seasons >= count for count in range(3)]


def _linear_answer(rows: Rows, lines: list[Affine]) -> Tensor:
    x, pairs = (
        _linear_inputs(rows),
        zip(lines, _by_seasons(rows), strict=False),
    )
    return torch.stack([line(x) * at[:, None] for line, at in pairs]).sum(0)


def _tree_inputs(rows: Rows, guess: Tensor) -> Rows:
    """The ``guess``, and the columns that are not in the labels' units."""
    blocks = [
        block.subset(rows.index)
        for block in rows.dense_blocks
        if block.name in (CHANGES, CONTEXT)
        or not ('labels' in block.needs or block.is_prediction)
    ]
    index = torch.arange(len(rows), device='cpu')
    return Rows([Block('guess', 'number', guess), *blocks], index)
