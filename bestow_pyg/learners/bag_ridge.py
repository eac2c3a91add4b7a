"""Ridge regression on what paths to other tables reach."""

from dataclasses import dataclass, replace
from typing import ClassVar

import scipy.sparse
from torch import Tensor

from bestow_pyg.data.blocks import Block
from bestow_pyg.data.problem import Rows, Shape
from bestow_pyg.learners.base import Learner, Model, TrainingSet
from bestow_pyg.learners.linear import SparseLinear
from bestow_pyg.storable import storable


@storable('learner.bag_ridge')
@dataclass(frozen=True)
class BagRidge(Learner):
    """:class:`SparseLinear` on one sparse block, or on all side by side.

    Side by side, their kernels are averaged. The trainer adds these itself.

    Args:
        block: The block's name, or ``None`` for all.
        subject: What the block holds, in the user's words.
    """

    block: str | None = None
    subject: str = ''

    name: ClassVar = 'bag_ridge'
    general: ClassVar = False

    def label(self) -> str:
        return f'ridge on {self.subject or "all bags"}'

    def fit(self, lesson: TrainingSet) -> 'BagRidgeModel':
        rows = _as_one_block(lesson.rows, self.block)
        return BagRidgeModel(
            self.block, SparseLinear().fit(replace(lesson, rows=rows))
        )

    def seconds(self, shape: Shape) -> float:
        return SparseLinear().seconds(shape)


@storable('model.bag_ridge')
@dataclass(frozen=True, eq=False)
class BagRidgeModel:
    block: str | None
    model: Model

    def predict(self, rows: Rows) -> Tensor:
        return self.model.predict(_as_one_block(rows, self.block))


def _as_one_block(rows: Rows, name: str | None) -> Rows:
    parts = [
        b.values for b in rows.blocks_of('sparse') if name in (None, b.name)
    ]
    values = scipy.sparse.hstack(parts, format='csr') / len(parts) ** 0.5
    return replace(rows, blocks=[Block(SparseLinear.block, 'sparse', values)])
