"""From every candidate's held-out answers to the blends and their scores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.data.columns.blocks import GRAPH, LABELS, Needs, storage_dtype
from bestow_pyg.data.masks import nodes_of
from bestow_pyg.data.problem import Problem
from bestow_pyg.data.targets.sample_weight import weights_at
from bestow_pyg.features.paths.leads import RowLeads
from bestow_pyg.stacking.plan import Candidate, Plan, series_rules
from bestow_pyg.stacking.plan.candidates import BASELINE
from bestow_pyg.stacking.selection.calibration import (
    AnyCalibration,
    contrasts_of,
)
from bestow_pyg.stacking.selection.greedy import (
    SelectedBlend,
    fixed_blend,
    select,
)
from bestow_pyg.stacking.selection.hurdle import Hurdle, hurdle_features
from bestow_pyg.stacking.selection.intervals import (
    AnyConformal,
    error_features,
    fit_conformal,
    with_columns,
)
from bestow_pyg.stacking.selection.mean_correction import MeanCorrection
from bestow_pyg.stacking.training_data import TrainingData, answered_rows
from bestow_pyg.utils.ranges import sample_evenly
from bestow_pyg.utils.storable import storable
from bestow_pyg.utils.workspace import converted

EVERYTHING: Needs = frozenset({'graph', 'labels', 'positions'})

_MAX_INTERVAL_NODES = 5000
_FEW_VALIDATION_NODES = 400
_LEAST_GAIN = 0.3

_Intervals = tuple[AnyConformal | None, tuple[Hurdle | None, ...]]


@storable('blend')
@dataclass(frozen=True, eq=False)
class Blend:
    """Weights chosen among the candidates that need only ``allowed``.

    Attributes:
        weights: Each candidate's, as one number or one for each target. A
            calibration's ``contrasts`` are in the same order.
        class_weights: Multiply the probabilities before the likeliest class
            is taken. Of several targets, they multiply each one's odds.
        hurdles: For each target of a regression, if it is often zero.
    """

    allowed: Needs
    weights: dict[Candidate, float | np.ndarray]
    class_weights: np.ndarray
    score: float
    conformal: AnyConformal | None
    calibration: AnyCalibration | None = None
    hurdles: tuple[Hurdle | None, ...] = ()

    @property
    def needs(self) -> Needs:
        """The inputs that its candidates read."""
        return frozenset().union(*(each.needs for each in self.weights))


@storable('held_out')
@dataclass(frozen=True, eq=False)
class HeldOut:
    """The nodes on which the score was measured.

    Attributes:
        y: Their values, or the columns of their classes.
        prediction: ``[n]`` values, ``[n, C]`` probabilities, or ``[n, T]`` of
            either, each from weights that the node did not help to choose.
        sample_weight: How much each counted, if the fit was weighted.
    """

    nodes: np.ndarray
    y: np.ndarray
    prediction: np.ndarray
    degree: np.ndarray
    sample_weight: np.ndarray | None = None


class EnsembleSelector:
    """Keeps the candidates' answers on validation nodes, and blends them.

    For regression it keeps some training nodes' too, to size the intervals.

    Attributes:
        nodes: Where :meth:`add` expects the answers.
        everywhere: Each candidate's answers at all the nodes that the fit
            answers, where that spares a large graph a second forward pass.
    """

    def __init__(
        self, problem: Problem, data: TrainingData, plan: Plan, seed: int
    ) -> None:
        self._problem, self._data = problem, data
        self._preset, self._seed = plan.preset, seed
        split, paths = data.split, plan.paths
        self._paths = paths
        self._contrasts = plan.preset.contrasts and not plan.large
        self._forecasts = series_rules.fixed_choice(plan)
        self._has_validation = bool(split.validation.any())
        kept = nodes_of(
            split.validation if self._has_validation else split.train
        )
        self._num_scored = len(kept)
        # A typed graph has too many candidates for a few validation nodes, so
        # the training nodes' out-of-fold answers help to choose. They are not
        # scored.
        few = self._has_validation and self._num_scored < _FEW_VALIDATION_NODES
        self._adds_training_nodes = (
            few and bool(paths and paths.bags) and split.num_folds > 1
        )
        if self._adds_training_nodes or (
            self._has_validation and not problem.link.gives_probabilities
        ):
            training = nodes_of(split.fitting)
            most = (
                3 * _FEW_VALIDATION_NODES
                if self._adds_training_nodes
                else _MAX_INTERVAL_NODES
            )
            training = sample_evenly(training, most)
            kept = torch.cat([kept, training])
        self._kept = kept.to(problem.graph.device)
        self._labels = data.labels[kept].numpy()
        self._weights = (
            None if data.weights is None else data.weights[kept].numpy()
        )
        self._scored_weights = weights_at(
            self._weights, slice(self._num_scored)
        )
        # Labels that are set aside now would change the answers later.
        self._keeps_all = (
            plan.large
            and data.window.is_whole
            and torch.equal(split.fitting, split.train)
        )
        self.nodes = self._places = self._kept
        if self._keeps_all:
            rows = answered_rows(data, plan)
            self.nodes = problem.nodes if rows is None else rows.to(self._kept)
            self._places = torch.searchsorted(self.nodes, self._kept)
        self.answers: dict[Candidate, np.ndarray] = {}
        self.everywhere: dict[Candidate, Tensor] = {}

    @cached_property
    def _leads(self) -> np.ndarray:
        """The errors grow with these, where the fit trained at several."""
        paths = self._paths if self._paths and self._paths.leads else None
        return RowLeads.of(self._problem, paths, self._kept).inputs

    @property
    def scored(self) -> Tensor:
        """The nodes on which the scores are measured."""
        return self._kept[: self._num_scored]

    def add(self, candidate: Candidate, answer: Tensor) -> Tensor | None:
        """Returns the copy that it keeps in ``everywhere``, if it does."""
        if self._keeps_all:
            size = self._problem.graph.num_nodes, answer.shape[1]
            self.everywhere[candidate] = converted(
                answer, storage_dtype(*size)
            )
            answer = answer[self._places]
        self.answers[candidate] = answer.cpu().numpy()
        return self.everywhere.get(candidate)

    def shortfall(self, answer: Tensor) -> float:
        """By how much an answer's squared error exceeds the best so far.

        The unit is that best error or, if less, what it gains on the mean.
        It has a floor, since where little is explained much may be gained.
        """
        if not (self._has_validation and self.answers):
            return 0.0
        link, y = self._problem.link, torch.from_numpy(self._labels)
        cells = link.present(y[: self._num_scored]).numpy().astype(float)
        if self._scored_weights is not None:
            cells = cells * self._scored_weights[:, None]
        targets = link.targets(y[: self._num_scored]).numpy()

        def error(values: np.ndarray) -> float:
            return float(
                (cells * (values[: self._num_scored] - targets) ** 2).sum()
            )

        answer = answer[self._places] if self._keeps_all else answer
        best = min(map(error, self.answers.values()))
        mean = (cells * targets).sum(0) / cells.sum(0).clip(1e-30)
        unit = max(min(best, error(mean[None]) - best), _LEAST_GAIN * best)
        return (error(answer.cpu().numpy()) - best) / max(unit, 1e-30)

    def scores(self) -> dict[Candidate, float]:
        """Each candidate's score, from the best down."""
        metric, y = self._data.metric, self._labels[: self._num_scored]
        scores, weights = {}, self._scored_weights
        for candidate, answer in self.answers.items():
            answer = answer[: self._num_scored]
            if metric.target.is_transformed and not candidate.is_baseline:
                answer = MeanCorrection.fit(y, answer, metric, weights)(answer)
            scores[candidate] = metric.tuned(y, answer, weights)
        return dict(sorted(scores.items(), key=lambda x: -metric.sign * x[1]))

    def select(
        self, out_of_time: Callable[[], bool]
    ) -> tuple[list[Blend], HeldOut]:
        """One blend for each set of inputs that a later graph may offer.

        The blend with the most inputs comes first, and gives the held-out
        predictions.
        """
        data, preset = self._data, self._preset

        @cache
        def choose(
            eligible: tuple[Candidate, ...],
        ) -> tuple[SelectedBlend, _Intervals]:
            answers = np.stack([self.answers[c] for c in eligible])
            rows = slice(
                None if self._adds_training_nodes else self._num_scored
            )
            given = answers[:, rows], self._labels[rows]
            sample_weight = weights_at(self._weights, rows)
            selection = (
                select(
                    *given,
                    data.metric,
                    self._seed,
                    out_of_time,
                    preset.calibration,
                    self._num_scored,
                    sample_weight,
                    self._contrasts,
                )
                if self._has_validation
                else fixed_blend(*given, data.metric, sample_weight)
            )
            return selection, self._fit_intervals(answers, selection)

        blends, selections = [], []
        offers: list[Needs] = [EVERYTHING, LABELS, GRAPH, frozenset()]
        if not data.split.labels_reach and self._eligible(GRAPH, True):
            # The score must be that of the blend which the other graphs get.
            offers = offers[2:]
        for allowed in offers:
            eligible = self._eligible(allowed, preset.select_all_layers)
            if not eligible:
                continue
            selection, (conformal, hurdles) = choose(eligible)
            weights = zip(eligible, selection.weights, strict=True)
            reads_all = contrasts_of(selection.calibration) is not None
            selections.append(selection)
            blends.append(
                Blend(
                    allowed,
                    {
                        c: w if w.ndim else float(w)
                        for c, w in weights
                        if reads_all or w.any()
                    },
                    selection.class_weights,
                    selection.score,
                    conformal,
                    selection.calibration,
                    hurdles,
                )
            )
        return blends, self._held_out(selections[0])

    def _eligible(
        self, allowed: Needs, all_layers: bool
    ) -> tuple[Candidate, ...]:
        eligible = [c for c in self.answers if c.needs <= allowed]
        if not self._has_validation:
            if forecasts := [c for c in eligible if c in self._forecasts]:
                return tuple(forecasts)
            # Stackers need rows, so a fixed blend is of the first layer.
            first = [
                c
                for c in eligible
                if c.layer == 1 and c.kind not in ('mean', BASELINE)
            ]
            return tuple(first or eligible)
        top = max((candidate.layer for candidate in eligible), default=0)
        return tuple(c for c in eligible if all_layers or c.layer == top)

    def _fit_intervals(
        self, answers: np.ndarray, selection: SelectedBlend
    ) -> _Intervals:
        if (
            len(self._kept) == self._num_scored
            or self._problem.link.gives_probabilities
        ):
            return None, ()
        features = error_features(
            self._problem,
            self._kept,
            torch.from_numpy(answers),
            torch.from_numpy(selection.weights),
        )
        features = with_columns(features, self._leads)
        conformal = fit_conformal(
            features, self._labels, selection.uncalibrated
        )
        if conformal is None or not self._preset.value_link:
            return conformal, ()
        data, kept = self._data, self._kept.cpu()
        mask = torch.zeros_like(data.split.train).index_fill_(0, kept, True)
        values = data.values(mask)[kept.argsort().argsort().numpy()]
        each = zip(
            hurdle_features(features, data.target), values.T, strict=True
        )
        return conformal, tuple(Hurdle.fit(*x, self._num_scored) for x in each)

    def _held_out(self, selection: SelectedBlend) -> HeldOut:
        nodes, problem = self.scored, self._problem
        y, prediction = problem.target.as_given(
            self._labels[: self._num_scored], selection.held_out
        )
        degree = problem.graph.adjacency.rowptr.diff()[nodes]
        return HeldOut(
            self._data.window.positions(nodes.cpu()).numpy(),
            y,
            prediction,
            degree.cpu().numpy(),
            self._scored_weights,
        )
