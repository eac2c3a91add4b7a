"""Ridge regression on dense columns."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from bestow_pyg.data.problem import Rows, Shape
from bestow_pyg.data.targets.sample_weight import weights_at
from bestow_pyg.learners.base import Learner, TrainingSet
from bestow_pyg.learners.common.dual_ridge import fit_copies
from bestow_pyg.learners.common.encoder import FEW_LEVELS, Encoder
from bestow_pyg.learners.common.level_effects import LevelEffects, level_codes
from bestow_pyg.learners.common.movable import Movable
from bestow_pyg.learners.common.ridge import Affine, fit_labels
from bestow_pyg.utils.storable import storable


@storable('learner.linear')
@dataclass(frozen=True)
class Linear(Learner):
    """Ridge regression; for classes, under a calibrated softmax.

    Args:
        alpha: The penalty. ``None`` chooses it by leave-one-out error.
    """

    alpha: float | None = None

    name: ClassVar = 'linear'
    thread_safe: ClassVar = True
    cost: ClassVar = 'light'
    screening: ClassVar = 'allowed'
    scope: ClassVar = 'bag'

    def shares_targets(self, has_gaps: bool) -> bool:
        return True

    def takes_weights(self) -> bool:
        return True

    def fit(self, training_set: TrainingSet) -> 'LinearModel':
        rows, link = training_set.rows, training_set.link
        encoder = Encoder.fit(
            rows,
            max_levels=FEW_LEVELS,
            keeps_sums=not link.gives_probabilities,
        )
        levels = [b.levels for b in rows.blocks_of('category')]
        has_many = any(sum(counts) > FEW_LEVELS for counts in levels)
        all_x, held_out = encoder(rows), training_set.held_out
        plain = fit_copies(
            all_x,
            training_set.labels,
            held_out,
            link,
            self.alpha,
            training_set.weights,
        )
        if not has_many:
            return LinearModel(encoder, plain)
        copies, effects = [], []
        for copy, train in zip(plain, ~held_out.T, strict=True):
            x, labels = all_x[train], training_set.labels[train]
            weights = weights_at(training_set.weights, train)
            errors = (link.targets(labels) - copy(x)) * link.present(labels)
            errors = link.informative(errors)
            found, sums = LevelEffects.fit(
                *level_codes(rows.at(train)),
                # The penalty suits columns of about unit size.
                errors / errors.double().std().clamp(min=1e-30).float(),
                x.new_ones(len(x)) if weights is None else weights,
            )
            x = torch.cat([x, sums], dim=1)
            copies.append(fit_labels(x, labels, link, self.alpha, weights))
            effects.append(found)
        return LinearModel(encoder, copies, effects)

    def seconds(self, shape: Shape) -> float:
        return 1e-10 * shape.num_train * shape.width**2 * shape.num_copies


@storable('model.linear')
@dataclass(frozen=True, eq=False)
class LinearModel(Movable):
    """``effects`` are each copy's, where levels are too many for columns."""

    encoder: Encoder
    copies: list[Affine]
    effects: list[LevelEffects] | None = None

    def predict(self, rows: Rows) -> Tensor:
        x = self.encoder(rows)
        if self.effects is None:
            return torch.stack([copy(x) for copy in self.copies], dim=1)
        codes = level_codes(rows)[0]
        answers = [
            copy(torch.cat([x, effects(codes)], dim=1))
            for copy, effects in zip(self.copies, self.effects, strict=True)
        ]
        return torch.stack(answers, dim=1)
