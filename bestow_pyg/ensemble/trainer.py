"""The trainer: its arguments, its fits and its saved form."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import pandas as pd
import torch
from sklearn.base import clone
from torch import Tensor

from bestow_pyg.data.batches import as_one_graph
from bestow_pyg.data.edges.given import Level
from bestow_pyg.data.masks import no_nodes
from bestow_pyg.data.targets.labels import Task
from bestow_pyg.ensemble.answers import Answers
from bestow_pyg.ensemble.base import AnyData
from bestow_pyg.ensemble.diagnostics import Diagnostics
from bestow_pyg.serialization import load_model, save_folder
from bestow_pyg.stacking.arguments import FitCall, TrainerArguments
from bestow_pyg.stacking.escalation import fit_within_limit
from bestow_pyg.stacking.fit import refit
from bestow_pyg.stacking.inference.backtest import backtest
from bestow_pyg.stacking.inference.model import FittedModel
from bestow_pyg.stacking.presets import Preset, check_count
from bestow_pyg.stacking.runtime.context import FitContext
from bestow_pyg.stacking.runtime.deadline import Deadline
from bestow_pyg.stacking.selection.metrics import Metric
from bestow_pyg.utils.workspace import Workspace


class StackedEnsemble(Answers, Diagnostics):
    r"""Bagged learners, stacked, with propagation between the layers, after
    `"Graph Neural Networks Formed via Layer-wise Ensembles of Heterogeneous
    Base Models" <https://arxiv.org/abs/2206.08473>`_.

    Args:
        learners: Names, objects from :mod:`bestow_pyg.learners` or
            scikit-learn estimators; or one list of them for each layer.
        preset: ``'paper'``, ``'fast'``, ``'default'``, ``'best'`` or a
            :class:`Preset`. It supplies ``learners`` and the five arguments
            from ``num_layers`` on, wherever they are ``None``.
        task: ``'regression'``, ``'binary'``, ``'multiclass'`` or
            ``'multilabel'``; by default inferred from the labels. ``data.y``
            of shape ``[N, T]`` holds several targets, with NaN in any gaps.
        metric: What the selection optimises: a name, or a callable
            ``(y, prediction) -> float``, either a score or a loss. By default
            ``'rmse'``, ``'roc_auc'`` or ``'accuracy'``, by task, and ``'r2'``
            for several values.
        greater_is_better: Whether a callable ``metric`` is a score. By
            default that is found by trying it on the labels.
        pos_label: The positive one of two classes; by default the one that
            says yes, such as ``1``, ``True`` or ``'yes'``, or else the rarer.
        threshold: The probability of the positive class above which the
            answer is yes, or one for each target. The scores follow it, and
            it is saved. By default it suits the metric.
        directed: Keep the edges' direction, with signals for each way.
        use_time: Where rows have a ``time``, let none receive anything dated
            after its own, and validate on the latest period.
        time_limit: Seconds for all of :meth:`fit`.
        device: Where propagation and the networks run.
        n_jobs: Threads for fold fits; by default as many as torch uses.
        checkpoint_dir: Keeps finished bags, so that a killed fit resumes.
        memory_limit: The memory that a call may add, such as ``'8GiB'``; by
            default what is free. What does not fit goes to files.
        work_dir: Where those files go, and are removed from afterwards. A
            cluster's workers must see it too.
        verbose: Show notes and progress bars on standard error.

    Attributes:
        task_: The task that was given or inferred.
        classes_: The label of each column of :meth:`predict_proba`.
        class_names_: The user's names for them, or ``None``.
        target_names_: The names of several targets, or ``None``.
        metric_: The name of the metric.
        score_: Its value on labels that the scored blend did not see.
        score_error_: The standard error of ``score_``.
        score_source_: The nodes on which ``score_`` was measured, in words.
        score_without_graph_: The score of the learners without the graph.
        baselines_: With time, the score of each rule of thumb, such as the
            last value or the last season: by name, from the best down.
        threshold_: The probability of the positive class above which
            :meth:`predict` says yes: one for each target, or ``None``.
        held_out_: The nodes, labels and predictions behind ``score_``.
        failures_: Why each learner that was left out was left out.
        notes_: Each choice that the fit announced.
        table_options_: The schema that a reader learnt, for its ``like``.
    """

    def __init__(
        self,
        learners: Sequence[Any] | None = None,
        *,
        preset: str | Preset = 'default',
        task: Task | None = None,
        metric: str | Callable[..., float] | None = None,
        greater_is_better: bool | None = None,
        pos_label: Any = None,
        threshold: Any = None,
        num_layers: int | None = None,
        num_folds: int | None = None,
        num_repeats: int | None = None,
        lam: float | None = None,
        keep_steps: Sequence[int] | None = None,
        directed: bool = False,
        use_time: bool = True,
        time_limit: float | None = None,
        device: str | torch.device = 'auto',
        n_jobs: int | None = None,
        checkpoint_dir: str | os.PathLike | None = None,
        memory_limit: str | int | None = None,
        work_dir: str | os.PathLike | None = None,
        random_state: int | None = 0,
        verbose: bool = True,
    ) -> None:
        self.learners = learners
        self.preset = preset
        self.task = task
        self.metric = metric
        self.greater_is_better = greater_is_better
        self.pos_label = pos_label
        self.threshold = threshold
        self.num_layers = num_layers
        self.num_folds = num_folds
        self.num_repeats = num_repeats
        self.lam = lam
        self.keep_steps = keep_steps
        self.directed = directed
        self.use_time = use_time
        self.time_limit = time_limit
        self.device = device
        self.n_jobs = n_jobs
        self.checkpoint_dir = checkpoint_dir
        self.memory_limit = memory_limit
        self.work_dir = work_dir
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        data: AnyData,
        *,
        train_mask: Tensor | None = None,
        val_mask: Tensor | None = None,
        fold_mask: Tensor | None = None,
        node_type: str | None = None,
        split: int | Mapping | None = None,
        sample_weight: Any = None,
        level: Level | None = None,
        edge_type: Any = None,
    ) -> Self:
        """Fits the stack. Each mask defaults to the one on ``data``.

        There it may also have a name such as ``train_idx`` or ``valid_mask``.
        Labels outside the training and validation masks are never read.

        Args:
            data: A graph, or a list or a data set of graphs. Here and in every
                other call, several count as one, with their nodes in order.
            node_type: Of a ``HeteroData``, the type to predict; by default the
                one with ``y``. Masks and answers index that type.
            split: The column to use, of masks that have one for each split.
                Or a dict such as OGB's, with the nodes of ``'train'``,
                ``'valid'`` and ``'test'``, in place of the masks of ``data``.
            sample_weight: How much each node's label counts, in training and
                in the scores; by default ``data.sample_weight``, if it is
                there. A node of weight 0 is taken for unlabelled.
            level: ``'edge'`` learns ``edge_label``, which is the default where
                there is no ``y``. Masks, weights and answers then follow
                ``edge_label_index``.
            edge_type: Of a ``HeteroData``, the relation with the labels; by
                default the one with ``edge_label_index``.
        """
        others = node_type, split, sample_weight, level, edge_type
        call = FitCall(
            as_one_graph(data), train_mask, val_mask, fold_mask, *others
        )
        with torch.inference_mode(False):
            self._set_fitted(fit_within_limit(self._params(), call))
        self._data = data
        self._split, self._sample_weight = split, sample_weight
        return self

    def refit(
        self,
        data: AnyData,
        *,
        split: int | Mapping | None = None,
        sample_weight: Any = None,
    ) -> Self:
        """Trains the chosen members again, on the validation labels too.

        The blend's weights and ``score_`` stay. Like :meth:`fit`, it reads
        only the labels under the training and validation masks of ``data``.
        On the fit's own ``data``, the other arguments default to the fit's.
        """
        deadline, fitted = Deadline(self.time_limit), self._fitted
        if data is self._data:
            split = self._split if split is None else split
            if sample_weight is None:
                sample_weight = self._sample_weight
        call = FitCall(data, split=split, sample_weight=sample_weight)
        params = self._params() | {'directed': fitted.directed}
        context = FitContext.of(params, deadline)
        with torch.inference_mode(False):
            self._set_fitted(refit(fitted, call, context))
        self._data = data
        self._split, self._sample_weight = split, sample_weight
        return self

    def backtest(
        self,
        data: AnyData,
        periods: int = 5,
        *,
        refit: bool = True,
        node_type: str | None = None,
        level: Level | None = None,
        edge_type: Any = None,
    ) -> pd.DataFrame:
        """Fits on the past and scores the next period, ``periods`` times.

        It uses every label in ``data``, and leaves this model as it is.

        Args:
            refit: If false, the first period's fit also scores the others.

        Returns:
            Each period's start, its labelled rows, the score and its
            standard error, the score without the graph, for values the share
            inside their 90% interval, and each baseline's score by its name.
        """
        check_count('periods', periods, 1)

        def fit_on(known: Tensor) -> tuple[FittedModel, Metric]:
            model = clone(self).fit(
                data,
                train_mask=known,
                val_mask=no_nodes(len(known)),
                node_type=node_type,
                level=level,
                edge_type=edge_type,
            )
            return model._fitted, model._metric()

        arguments = TrainerArguments.of(self._params())
        fitted = getattr(self, 'fitted_', None)
        call = FitCall(
            as_one_graph(data),
            node_type=node_type,
            level=level,
            edge_type=edge_type,
        )
        return backtest(call, periods, arguments, fitted, fit_on, refit)

    def save(self, path: str | os.PathLike) -> None:
        """Writes a folder, which holds the training labels too."""
        with Workspace(self.memory_limit, self.work_dir).entered():
            save_folder(
                {'params': self._params(), 'fitted': self._fitted}, path
            )

    @classmethod
    def load(
        cls,
        path: str | os.PathLike,
        *,
        trust: bool = False,
        memory_limit: str | int | None = None,
        work_dir: str | os.PathLike | None = None,
    ) -> Self:
        """Opens a folder from :meth:`save` or from ``bestow fit``.

        Args:
            trust: Allow pickles, which run code. Only a user's own learner or
                metric is saved as one.
            memory_limit: With ``work_dir``, as in the constructor, for the
                loading and for later calls. The fit's own are not kept.
        """
        with Workspace(memory_limit, work_dir).entered():
            content = load_model(path, trust, 'fitted')
        room = {'memory_limit': memory_limit, 'work_dir': work_dir}
        model = cls(**content['params'] | room)
        model._set_fitted(content['fitted'])
        return model

    def __getstate__(self) -> dict[str, Any]:
        # The caller's data, with its test labels, is not part of the model.
        return {
            **super().__getstate__(),
            '_data': None,
            '_split': None,
            '_sample_weight': None,
        }

    def _set_fitted(self, fitted: FittedModel) -> None:
        self.fitted_ = fitted
        self._data = self._split = self._sample_weight = None
        self.task_ = fitted.target.task
        self.classes_ = fitted.target.classes
        self.class_names_ = fitted.target.given_names or fitted.target.names
        self.target_names_ = getattr(fitted.target, 'target_names', None)
        self.metric_ = fitted.summary.metric
        self.score_ = fitted.prediction.blend.score
        weights = fitted.prediction.blend.class_weights
        self.threshold_ = fitted.target.thresholds(weights)
        self.score_source_ = fitted.summary.source
        plain = fitted.stack.blend_for(frozenset())
        self.score_without_graph_ = plain.score if plain else None
        self.baselines_ = fitted.summary.baselines
        self.held_out_ = held_out = fitted.summary.held_out
        if fitted.edges:
            if fitted.edges.columns.walks:
                # An edge's own columns then hold what the graph says of it.
                self.score_without_graph_ = None
            edges = fitted.edges.edge_of[held_out.nodes]
            self.held_out_ = replace(held_out, nodes=edges)
            self.score_source_ = self.score_source_.replace('nodes', 'edges')
        self.failures_ = fitted.summary.failures
        self.notes_ = fitted.summary.notes
        self.table_options_ = fitted.table_options
