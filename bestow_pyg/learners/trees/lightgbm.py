"""Gradient-boosted trees by LightGBM."""

import re
import sys
import threading
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import numpy as np
import torch
from scipy.special import expit, softmax
from torch import Tensor

from bestow_pyg.data.columns.tfidf import MAX_COMPONENTS
from bestow_pyg.data.problem import Rows, Shape
from bestow_pyg.data.sizes import SIZES
from bestow_pyg.learners.base import Learner, TrainingSet, as_prediction
from bestow_pyg.learners.ridge.sparse_linear import SparseLinear
from bestow_pyg.learners.trees.boosted_sum import Trees
from bestow_pyg.utils.storable import storable

ROUNDS_WITHOUT_STOPPING = 300
_LEAST_GAIN = 1e-4
_BINNED_ROWS = 4000
# Of more dated labels, a tree takes about so many, or at least this share.
_SAMPLED_ROWS, _LEAST_SHARE = 80_000, 0.4
# From this many rows, reading the trees into our own arrays pays.
_MANY_ROWS = 256
_MANY_COLUMNS = 100
_MANY_CLASSES = 10
_OUR_OBJECTIVE = re.compile(
    rb'\nobjective=(regression|binary sigmoid:1|multiclass num_class:(\d+))\n'
)
# LightGBM's other names for the parameters that we set or read. Its own list
# is private.
ALIASES = {
    'early_stopping_round': (
        'early_stopping early_stopping_rounds n_iter_no_change'
    ),
    'data_random_seed': 'data_seed',
    'extra_trees': 'extra_tree',
    'feature_fraction': 'colsample_bytree sub_feature',
    'lambda_l2': 'l2_regularization lambda reg_lambda',
    'learning_rate': 'eta shrinkage_rate',
    'max_bin': 'max_bins',
    'min_data_in_leaf': (
        'min_child_samples min_data min_data_per_leaf min_samples_leaf'
    ),
    'num_class': 'num_classes',
    'num_iterations': (
        'max_iter n_estimators n_iter nrounds num_boost_round num_iteration '
        'num_round num_rounds num_tree num_trees'
    ),
    'num_leaves': 'max_leaf max_leaf_nodes max_leaves num_leaf',
    'num_threads': 'n_jobs nthread nthreads num_thread',
    'objective': 'app application loss objective_type',
    'seed': 'random_seed random_state',
    'verbosity': 'verbose',
}
# The copies of a bag get the same rows, and bin them once.
_BINS: WeakKeyDictionary[Rows, dict[str, Any]] = WeakKeyDictionary()
_BINNING = threading.Lock()


@storable('learner.lightgbm')
@dataclass(frozen=True)
class LightGBM(Learner):
    """LightGBM with randomised splits, native categories and gaps.

    Args:
        num_leaves: The most leaves of a tree; small tables get fewer.
        num_rounds: The most boosting rounds. With C classes a round grows
            C trees, so there are up to C times fewer, at a higher rate.
        patience: Rounds without gain on the held-out fold before stopping.
            ``None`` turns early stopping off. With no early stopping, at most
            300 rounds run.
        params: LightGBM's own parameters, which win over ours.
    """

    learning_rate: float = 0.05
    num_leaves: int = 64
    num_rounds: int = 600
    patience: int | None = 30
    params: dict[str, Any] = field(default_factory=dict, hash=False)

    name: ClassVar = 'lightgbm'
    thread_safe: ClassVar = True
    cost: ClassVar = 'heavy'
    screening: ClassVar = 'allowed'

    def suits_dated(self, shape: Shape, own_features: bool) -> bool:
        return own_features or shape.num_train <= SIZES.many_dated_labels

    def resized(self, shape: Shape, layer: int) -> Learner:
        """Fewer rounds at a higher rate, above all for many dated labels."""
        trees = self if self != LightGBM() else _usual_trees(shape, layer)
        if shape.is_dated and shape.num_train > _BINNED_ROWS:
            # Finding the bins of many histories takes as long as a fit.
            sample = {'bin_construct_sample_cnt': _BINNED_ROWS}
            return replace(trees, params=sample | trees.params)
        return trees

    def reduced(self, shape: Shape) -> Learner:
        has_words = shape.has_sparse and not shape.has_amounts
        if has_words and shape.width <= MAX_COMPONENTS:
            # On words alone, a ridge is the better and the quicker.
            return SparseLinear()
        is_slow = self.num_rounds > QUICK_TREES.num_rounds
        return QUICK_TREES if is_slow else self

    def takes_weights(self) -> bool:
        return True

    def fit(self, training_set: TrainingSet) -> 'LightGBMModel':
        import lightgbm

        rows, train = training_set.rows, training_set.train_mask
        params = self._settings(training_set) | _by_main_name(self.params)
        # These two belong to lightgbm.train, whose loop ours replaces.
        num_rounds = params.pop('num_iterations', None)
        patience = self.patience
        if (rounds := params.pop('early_stopping_round', None)) is not None:
            patience = rounds if rounds > 0 else None
        with _BINNING:
            bins = _BINS.setdefault(rows, {})
            if (key := repr(self)) not in bins:
                bins[key] = self._binned(rows, params)
            booster = lightgbm.Booster(
                params, _subset(bins[key], training_set, train)
            )
            if patience is not None and not train.all():
                valid = _subset(bins[key], training_set, ~train)
                booster.add_valid(valid, 'held out')
        stops = bool(booster.eval_valid())
        if num_rounds is None:
            num_rounds = -(
                -self.num_rounds // _speedup(training_set.num_classes)
            )
            if not stops:
                num_rounds = min(num_rounds, ROUNDS_WITHOUT_STOPPING)
        to_beat, best_round = np.inf, 1
        for done in range(1, num_rounds + 1):
            booster.update()
            if patience is None or not stops:
                best_round = done
            elif (loss := _loss(booster)) < to_beat:
                to_beat, best_round = loss - _LEAST_GAIN * abs(loss), done
            elif done - best_round >= patience:
                break
            if training_set.timer.expired():
                break
        text = booster.model_to_string(num_iteration=best_round)
        return LightGBMModel(text.encode(), training_set.num_classes == 2)

    def _binned(self, rows: Rows, params: dict[str, Any]) -> Any:
        """All rows as LightGBM's bins, with no labels, for every copy."""
        import lightgbm

        # No copy may ask for smaller leaves than the bins were filtered for.
        least = min(int(params['min_data_in_leaf']), 1)
        return lightgbm.Dataset(
            rows.matrix(),
            categorical_feature=rows.category_columns(),
            params=params | {'min_data_in_leaf': least},
        ).construct()

    def _settings(self, training_set: TrainingSet) -> dict[str, Any]:
        width = sum(block.width for block in training_set.rows.dense_blocks)
        classes, num_rows = (
            training_set.num_classes,
            int(training_set.train_mask.sum()),
        )
        objective = {0: 'l2', 2: 'binary'}.get(classes, 'multiclass')
        return {
            'objective': objective,
            'num_class': classes if classes > 2 else 1,
            'learning_rate': min(
                self.learning_rate * _speedup(classes) ** 0.5, 0.5
            ),
            'num_leaves': min(self.num_leaves, max(num_rows // 100, 24)),
            'extra_trees': True,
            'min_data_in_leaf': int(
                np.clip(num_rows // 100, 2, 20 if classes else 8)
            ),
            'min_data_per_group': int(np.clip(num_rows // 50, 1, 100)),
            'cat_smooth': min(num_rows / 50, 10),
            'lambda_l2': min(num_rows / 1000, 1.0),
            'feature_fraction': float(np.clip(4 / width**0.5, 0.1, 0.7)),
            # The copies share their bins, so these are alike for all.
            'max_bin': 127 if width <= _MANY_COLUMNS else 63,
            'min_data_in_bin': 1 if len(training_set.rows) < 125 else 3,
            'data_random_seed': 0,
            'seed': training_set.seed,
            'deterministic': True,
            'force_col_wise': True,
            'num_threads': _threads(training_set.threads),
            'verbosity': -1,
        }


QUICK_TREES = LightGBM(
    learning_rate=0.2, num_leaves=24, num_rounds=100, patience=8
)


@storable('model.lightgbm')
@dataclass(frozen=True, eq=False)
class LightGBMModel:
    text: bytes
    binary: bool

    def predict(self, rows: Rows) -> Tensor:
        x = rows.shared_matrix
        if (answers := self._predict_many(x)) is None:
            threads = _threads(torch.get_num_threads())
            answers = _booster(self).predict(x, num_threads=threads)
        if self.binary:
            answers = np.column_stack([1 - answers, answers])
        return as_prediction(answers)

    def _predict_many(self, x: np.ndarray) -> np.ndarray | None:
        """LightGBM's own answers, sooner, unless the model is unusual."""
        if len(x) < _MANY_ROWS or x.dtype != np.float32:
            return None
        if self not in _TREES:
            _TREES[self] = Trees.parse(self.text.decode())
        objective, trees = _OUR_OBJECTIVE.search(self.text), _TREES[self]
        if objective is None or trees is None:
            return None
        if objective[2]:
            return softmax(trees.sum(x, int(objective[2])), axis=1)
        scores = trees.sum(x, 1)[:, 0]
        return scores if objective[1] == b'regression' else expit(scores)


# Boosters are cached, since parsing one takes longer than predicting a few
# rows.
_BOOSTERS: WeakKeyDictionary[LightGBMModel, Any] = WeakKeyDictionary()
_TREES: WeakKeyDictionary[LightGBMModel, Trees | None] = WeakKeyDictionary()


def _booster(model: LightGBMModel) -> Any:
    import lightgbm

    if model not in _BOOSTERS:
        text = model.text.decode()
        if _threads(torch.get_num_threads()) == 1:
            # Given these sizes, LightGBM parses the trees on every core, and
            # it takes no limit here.
            text = re.sub(r'\ntree_sizes=.*', '', text, count=1)
        _BOOSTERS[model] = lightgbm.Booster(model_str=text)
    return _BOOSTERS[model]


def _usual_trees(shape: Shape, layer: int) -> LightGBM:
    if shape.is_dated:
        return _dated_trees(shape.num_train, layer)
    if layer == 1:
        return LightGBM(0.12, num_rounds=250, patience=15)
    many = shape.num_train > SIZES.max_self_trained_labels
    if shape.has_vectors and many and shape.num_classes > 2:
        if shape.num_classes > _MANY_CLASSES:
            # Each class has its own trees, which then trail ``ClassMLP``.
            return QUICK_TREES
        # It gets few of their columns, which pays for smaller steps.
        return LightGBM(0.035, 32, 800, 10)
    return LightGBM(0.07, num_rounds=400, patience=15)


def _dated_trees(num_train: int, layer: int) -> LightGBM:
    """Histories drift, so a later period gains little from a finer fit."""
    if num_train <= SIZES.many_dated_labels:
        if layer == 1:
            return LightGBM(0.15, num_leaves=24, num_rounds=200, patience=10)
        return LightGBM(0.1, num_leaves=32, num_rounds=300, patience=10)
    share = max(round(_SAMPLED_ROWS / num_train, 1), _LEAST_SHARE)
    params = (
        {'bagging_fraction': share, 'bagging_freq': 10} if share < 1 else {}
    )
    if layer == 1:
        return LightGBM(0.3, 24, num_rounds=30, patience=5, params=params)
    return LightGBM(0.14, num_rounds=90, patience=8, params=params)


def _subset(binned: Any, training_set: TrainingSet, mask: np.ndarray) -> Any:
    part = binned.subset(np.flatnonzero(mask)).construct()
    part.set_label(training_set.labels.numpy()[mask])
    return part.set_weight(training_set.sample_weight(mask))


def _by_main_name(params: dict[str, Any]) -> dict[str, Any]:
    """Replaces aliases with main names, so that they override our values."""
    main = {x: name for name, known in ALIASES.items() for x in known.split()}
    return {main.get(name, name): value for name, value in params.items()}


def _loss(booster: Any) -> float:
    _, _, value, higher_is_better = booster.eval_valid()[0][:4]
    return -value if higher_is_better else value


def _speedup(num_classes: int) -> int:
    return min(num_classes, _MANY_CLASSES) if num_classes > 2 else 1


def _threads(wanted: int) -> int:
    # On macOS, torch and LightGBM each load an OpenMP, and the two crash.
    return 1 if sys.platform == 'darwin' else wanted
