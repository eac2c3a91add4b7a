"""The link between a model's scores and its predictions, and the loss."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor


@dataclass(frozen=True)
class Link:
    """All that a learner or a signal needs to know of the task.

    A prediction has ``width`` columns in its last dimension: one value under
    ``'identity'``, and each class's probability under ``'softmax'``.
    """

    kind: Literal['identity', 'softmax']
    width: int

    @classmethod
    def of_width(cls, width: int) -> 'Link':
        """The link of one target whose predictions have ``width`` columns."""
        return cls('softmax' if width > 1 else 'identity', width)

    @property
    def gives_probabilities(self) -> bool:
        return self.kind != 'identity'

    def targets(self, labels: Tensor) -> Tensor:
        """``[n]`` labels as the ``[n, C]`` predictions that would be right."""
        if self.kind == 'identity':
            return labels[:, None].float()
        columns = torch.arange(self.width, device=labels.device)
        return (labels[:, None] == columns).float()

    def activate(self, scores: Tensor) -> Tensor:
        """The predictions that a model's raw ``scores`` stand for."""
        return scores.softmax(-1) if self.kind == 'softmax' else scores

    def scores(self, predictions: Tensor) -> Tensor:
        """Finite scores that :meth:`activate` turns nearly into these."""
        if self.kind == 'softmax':
            return (predictions + 1e-3).log()
        return predictions

    def loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Each row's squared error, or its cross-entropy."""
        if self.kind == 'softmax':
            return -scores.log_softmax(-1).gather(-1, labels[..., None])[
                ..., 0
            ]
        return (scores[..., 0] - labels).square()

    def normalise_(self, predictions: Tensor, floor: float = 0.0) -> Tensor:
        """Makes probabilities valid again after arithmetic, in place."""
        if self.kind == 'softmax':
            predictions /= predictions.clamp_(min=floor).sum(-1, keepdim=True)
        return predictions

    def standardised(
        self, labels: Tensor, train: Tensor
    ) -> tuple[Tensor, float, float]:
        """Values brought near 1 by the ``train`` rows' centre and scale.

        Returns those two as well. Classes stay as they are.
        """
        if self.gives_probabilities:
            return labels, 0.0, 1.0
        centre = float(labels[train].mean())
        scale = float(labels[train].std(correction=0)) or 1.0
        return (labels - centre) / scale, centre, scale

    def informative(self, predictions: Tensor) -> Tensor:
        """Without the first of two classes, which the second implies."""
        if self.kind == 'softmax' and self.width == 2:
            return predictions[..., 1:].contiguous()
        return predictions
