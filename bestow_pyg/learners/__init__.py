"""The learners that a stack is made of."""

from typing import Any

from torch.nn import Module

from bestow_pyg.data.columns.blocks import GRAPH, LABELS, POSITIONS
from bestow_pyg.data.problem import Rows, Shape
from bestow_pyg.learners.base import Learner, Model, Resources, TrainingSet
from bestow_pyg.learners.estimator import Estimator
from bestow_pyg.learners.knn import KNN
from bestow_pyg.learners.kriging import Kriging
from bestow_pyg.learners.label_propagation import LabelPropagation
from bestow_pyg.learners.networks.attention import LabelAttention
from bestow_pyg.learners.networks.class_mlp import ClassMLP
from bestow_pyg.learners.networks.deep_gnn import DeepGNN
from bestow_pyg.learners.networks.localized import LGAT, LGCN, LGIN
from bestow_pyg.learners.networks.mlp import MLP
from bestow_pyg.learners.networks.own_gnn import GNN
from bestow_pyg.learners.ridge.linear import Linear
from bestow_pyg.learners.ridge.smoothed_ridge import SmoothedRidge
from bestow_pyg.learners.ridge.sparse_linear import (
    SparseAmounts,
    SparseLinear,
    Text,
)
from bestow_pyg.learners.transformer import Transformer
from bestow_pyg.learners.trees.catboost import CatBoost
from bestow_pyg.learners.trees.forests import ExtraTrees, RandomForest
from bestow_pyg.learners.trees.lightgbm import LightGBM
from bestow_pyg.learners.trees.term_forest import TermForest
from bestow_pyg.utils.storable import storable

__all__ = [
    'GNN',
    'GRAPH',
    'KNN',
    'LABELS',
    'LGAT',
    'LGCN',
    'LGIN',
    'MLP',
    'POSITIONS',
    'CatBoost',
    'ClassMLP',
    'DeepGNN',
    'Estimator',
    'ExtraTrees',
    'Kriging',
    'LabelAttention',
    'LabelPropagation',
    'Learner',
    'LightGBM',
    'Linear',
    'Model',
    'RandomForest',
    'Resources',
    'Rows',
    'Shape',
    'SmoothedRidge',
    'SparseAmounts',
    'SparseLinear',
    'TermForest',
    'Text',
    'TrainingSet',
    'Transformer',
    'storable',
]

_NAMED = {
    learner.name: learner
    for learner in (
        LightGBM(),
        MLP(),
        Linear(),
        CatBoost(),
        RandomForest(),
        ExtraTrees(),
        KNN(),
        LabelPropagation(),
        LabelAttention(),
        ClassMLP(),
        Kriging(),
        DeepGNN(),
        Text(),
        SparseLinear(),
        SparseAmounts(),
        SmoothedRidge(),
        TermForest(),
        LGCN(),
        LGAT(),
        LGIN(),
    )
}


def as_learner(given: Any) -> Learner:
    """The learner for a name, a learner or a scikit-learn estimator."""
    if isinstance(given, Learner):
        return given
    if isinstance(given, str) and given in _NAMED:
        return _NAMED[given]
    if hasattr(given, 'fit') and not isinstance(given, type):
        return Estimator(given)
    kind = given if isinstance(given, type) else type(given)
    if issubclass(kind, Module):
        raise ValueError(
            f'The learner {kind.__name__} is a torch module, but each fold '
            f'needs a new one. Pass learners.GNN(factory), where '
            f'factory(in_channels, out_channels) makes the module.'
        )
    raise ValueError(
        f'Unknown learner {given!r}. Expected one of {list(_NAMED)}, an '
        f'instance of a class in bestow_pyg.learners, or a scikit-learn '
        f'estimator. A function that makes a PyG module goes in learners.GNN.'
    )
