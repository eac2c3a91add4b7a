"""Ridge regression on bags: sparse counts of what a path reaches."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from bestow_pyg.data.columns.blocks import Block
from bestow_pyg.data.problem import Rows, Shape
from bestow_pyg.learners.base import Learner, TrainingSet
from bestow_pyg.learners.common.dual_ridge import fit_copies
from bestow_pyg.learners.common.encoder import Encoder
from bestow_pyg.learners.common.ridge import Affine
from bestow_pyg.learners.ridge.sparse_linear import SparseLinear
from bestow_pyg.utils.storable import storable

_FAINTEST = 1e-4
_DENSE_SHARE = 0.06


@storable('bag_inputs')
@dataclass(frozen=True, eq=False)
class BagInputs:
    """One sparse block, or all side by side, which averages their kernels.

    Attributes:
        encoder: Encodes the rows' own columns, if ``block`` is ``None``.
        scale: The factor that gives those columns the weight of one block.
    """

    block: str | None
    encoder: Encoder | None = None
    scale: float = 1.0

    @classmethod
    def fit(cls, rows: Rows, block: str | None) -> 'BagInputs':
        if block or not (plain := _plain(rows)).blocks:
            return cls(block)
        encoder = Encoder.fit(plain)
        spread = float(encoder(plain).var(0, correction=0).sum())
        return cls(None, encoder, spread**-0.5 if spread else 0.0)

    def __call__(self, rows: Rows) -> scipy.sparse.csr_array:
        parts = [
            block.take(rows.index)
            for block in rows.blocks_of('sparse')
            if self.block in (None, block.name)
        ]
        if self.encoder:
            dense = self.encoder(_plain(rows)).cpu().numpy() * self.scale
            parts.append(scipy.sparse.csr_array(dense))
        joined = scipy.sparse.hstack(parts, format='csr', dtype=np.float32)
        return (joined / len(parts) ** 0.5).astype(np.float32)


@storable('learner.bag_ridge')
@dataclass(frozen=True)
class BagRidge(Learner):
    """:class:`SparseLinear` on the bags of a typed graph's paths.

    Args:
        block: A bag's block, or ``None`` for all.
        subject: What that bag holds, in the user's words.
    """

    block: str | None = None
    subject: str = ''

    name: ClassVar = 'bag_ridge'
    general: ClassVar = False

    @property
    def weak(self) -> bool:
        """One bag alone predicts little."""
        return bool(self.block)

    def label(self) -> str:
        return f'ridge on {self.subject or "all bags"}'

    def takes_weights(self) -> bool:
        return True

    def fit(self, training_set: TrainingSet) -> 'BagRidgeModel':
        inputs = BagInputs.fit(training_set.rows, self.block)
        block = Block(SparseLinear.block, 'sparse', inputs(training_set.rows))
        rows = Rows(
            [block], torch.arange(len(training_set.rows), device='cpu')
        )
        model = SparseLinear().fit(replace(training_set, rows=rows))
        return BagRidgeModel(inputs, [model.affine])

    def seconds(self, shape: Shape) -> float:
        return SparseLinear().seconds(shape)


@storable('learner.bag_ridge.exact')
@dataclass(frozen=True)
class ExactBagRidge(BagRidge):
    """For few labels: solved in the rows' span, with a tuned penalty."""

    scope: ClassVar = 'bag'

    def shares_targets(self, has_gaps: bool) -> bool:
        return True

    def fit(self, training_set: TrainingSet) -> 'BagRidgeModel':
        inputs = BagInputs.fit(training_set.rows, self.block)
        x, weights = inputs(training_set.rows), training_set.weights
        spectrum, basis = torch.linalg.eigh(_kernel(x))
        # Weights on fainter directions would go astray on another graph.
        kept = spectrum >= _FAINTEST * spectrum[-1].clamp(min=0)
        root, basis = spectrum[kept].clamp(min=1e-12).sqrt(), basis[:, kept]
        copies = fit_copies(
            (basis * root).float(),
            training_set.labels.cpu(),
            training_set.held_out.cpu(),
            training_set.link,
            weights=None if weights is None else weights.cpu(),
        )
        for place, copy in enumerate(copies):
            dual = (basis / root) @ copy.weight.double()
            weight = torch.from_numpy(x.T @ dual.numpy()).float()
            copies[place] = replace(copy, weight=weight)
        return BagRidgeModel(inputs, copies)

    def seconds(self, shape: Shape) -> float:
        return 3e-10 * shape.num_train**3


@storable('model.bag_ridge')
@dataclass(frozen=True, eq=False)
class BagRidgeModel:
    inputs: BagInputs
    copies: list[Affine]

    def predict(self, rows: Rows) -> Tensor:
        x = self.inputs(rows)
        answers = [
            copy.finish(torch.from_numpy(x @ copy.weight.numpy()))
            for copy in self.copies
        ]
        return torch.stack(answers, dim=1)


def _plain(rows: Rows) -> Rows:
    own = [block for block in rows.blocks if not block.needs]
    kinds = 'number', 'category'
    return replace(rows, blocks=[b for b in own if b.kind in kinds])


def _kernel(x: scipy.sparse.csr_array) -> Tensor:
    """``x @ x.T``. The columns that many rows have go as a dense matrix."""
    uses = np.bincount(x.indices, minlength=x.shape[1])
    is_common, x = uses > _DENSE_SHARE * x.shape[0], x.astype(np.float64)
    common, rare = (
        torch.from_numpy(x[:, is_common].toarray()),
        x[:, ~is_common],
    )
    return torch.from_numpy((rare @ rare.T).toarray()).addmm_(common, common.T)
