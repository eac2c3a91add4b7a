"""From every candidate's held-out answers to the blends and their scores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.data.blocks import GRAPH, LABELS, Needs
from bestow_pyg.data.masks import nodes_of
from bestow_pyg.data.problem import Problem
from bestow_pyg.data.split import Split
from bestow_pyg.stacking.formulas import MEAN
from bestow_pyg.stacking.intervals import Conformal, gather_clues
from bestow_pyg.stacking.metrics import Metric
from bestow_pyg.stacking.presets import Preset
from bestow_pyg.stacking.selection import Selection, fixed_blend, select
from bestow_pyg.stacking.stack import EVERYTHING, Blend
from bestow_pyg.stacking.walk import Candidate
from bestow_pyg.storable import storable

_MAX_SIZING_NODES = 5000


@storable
@dataclass(frozen=True, eq=False)
class HeldOut:
    """The nodes on which the score was measured.

    Attributes:
        y: Their values, or the columns of their classes.
        prediction: ``[n]`` values or ``[n, C]`` probabilities, each from
            weights that the node did not help to choose.
    """

    nodes: np.ndarray
    y: np.ndarray
    prediction: np.ndarray
    degree: np.ndarray


class Jury:
    """Keeps candidates' answers on the choosing nodes, and blends them.

    For regression it keeps some training nodes' too, to size the intervals.
    """

    def __init__(
        self, problem: Problem, split: Split, labels: Tensor, metric: Metric
    ) -> None:
        self.problem, self.metric = problem, metric
        self.chooses = bool(split.choosing.any())
        nodes = nodes_of(split.choosing if self.chooses else split.train)
        self.size = len(nodes)
        if self.chooses and not problem.target.num_classes:
            sizing = nodes_of(split.fitting)
            sizing = sizing[:: len(sizing) // _MAX_SIZING_NODES + 1]
            nodes = torch.cat([nodes, sizing])
        self.nodes = nodes.to(problem.graph.device)
        self.labels = labels[nodes].numpy()
        self.answers: dict[Candidate, np.ndarray] = {}

    def hear(self, candidate: Candidate, answer: Tensor) -> None:
        self.answers[candidate] = answer.cpu().numpy()

    def scores(self) -> dict[Candidate, float]:
        y = self.labels[: self.size]
        return {
            candidate: self.metric.tuned(y, answer[: self.size])
            for candidate, answer in self.answers.items()
        }

    def decide(
        self, preset: Preset, seed: int, hurried: Callable[[], bool]
    ) -> tuple[list[Blend], HeldOut]:
        """A blend for each of what a later graph may offer, richest first."""

        @cache
        def choose(
            eligible: tuple[Candidate, ...],
        ) -> tuple[Selection, Conformal | None]:
            answers = np.stack([self.answers[c] for c in eligible])
            given = answers[:, : self.size], self.labels[: self.size]
            selection = (
                select(*given, self.metric, seed, hurried, preset.calibration)
                if self.chooses
                else fixed_blend(*given, self.metric)
            )
            return selection, self._size_intervals(answers, selection)

        blends, selections = [], []
        for allowed in (EVERYTHING, LABELS, GRAPH, frozenset()):
            eligible = self._eligible(allowed, preset.select_all_layers)
            if not eligible:
                continue
            selection, conformal = choose(eligible)
            weights = zip(eligible, selection.weights.tolist(), strict=True)
            selections.append(selection)
            blends.append(
                Blend(
                    allowed,
                    {candidate: w for candidate, w in weights if w},
                    selection.tilt,
                    selection.score,
                    conformal,
                    selection.calibration,
                )
            )
        return blends, self._held_out(selections[0])

    def _eligible(
        self, allowed: Needs, all_layers: bool
    ) -> tuple[Candidate, ...]:
        eligible = [c for c in self.answers if c.needs <= allowed]
        if not self.chooses:
            # Stackers need rows, so a fixed blend is of the first layer.
            first = [c for c in eligible if c.layer == 1 and c.name != MEAN]
            return tuple(first or eligible)
        top = max((candidate.layer for candidate in eligible), default=0)
        return tuple(c for c in eligible if all_layers or c.layer == top)

    def _size_intervals(
        self, answers: np.ndarray, selection: Selection
    ) -> Conformal | None:
        if len(self.nodes) == self.size:
            return None
        clues = gather_clues(
            self.problem,
            self.nodes,
            torch.from_numpy(answers[:, :, 0]),
            torch.from_numpy(selection.weights),
        )
        choosing, sizing = slice(self.size), slice(self.size, None)
        return Conformal.fit(
            clues[sizing],
            self.labels[sizing] - clues[sizing, 0],
            clues[choosing],
            self.labels[choosing] - selection.held_out[:, 0],
        )

    def _held_out(self, selection: Selection) -> HeldOut:
        nodes, target = self.nodes[: self.size], self.problem.target
        y: Any = self.labels[: self.size]
        prediction = selection.held_out
        if not target.num_classes:
            offset = np.float64(target.offset)
            y, prediction = y + offset, prediction[:, 0] + offset
        degree = self.problem.graph.adjacency.rowptr.diff()[nodes]
        return HeldOut(
            nodes.cpu().numpy(), y, prediction, degree.cpu().numpy()
        )
