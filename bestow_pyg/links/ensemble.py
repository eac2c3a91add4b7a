"""The public class: its arguments, its answers and its saved form."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self, cast

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from torch import Tensor

from bestow_pyg.data.unused import describe_unread
from bestow_pyg.learners.base import Resources
from bestow_pyg.links.evaluation import evaluate
from bestow_pyg.links.events.reading import EventEnds
from bestow_pyg.links.graph import LinkData, LinkGraph
from bestow_pyg.links.in_time.question import is_in_time, pose_in_time
from bestow_pyg.links.metrics import LinkMetric
from bestow_pyg.links.missing.question import pose_missing, with_given_links
from bestow_pyg.links.model import LinkModel
from bestow_pyg.links.question import PairReader, PairTable, Question, Request
from bestow_pyg.links.ranker import presets_up_to
from bestow_pyg.links.recommending.fit import pose_next_links
from bestow_pyg.links.saved_graph import SavedGraph
from bestow_pyg.links.splits import GivenSplit, LabelledPairs, unpack_splits
from bestow_pyg.serialization import load_model, save_folder
from bestow_pyg.stacking.escalation import escalate
from bestow_pyg.stacking.plan.arguments import pick_resources
from bestow_pyg.stacking.presets import check_count
from bestow_pyg.stacking.runtime.context import FitContext
from bestow_pyg.stacking.runtime.deadline import Deadline
from bestow_pyg.stacking.runtime.progress import Reporter
from bestow_pyg.tables import SourceSchema
from bestow_pyg.tables.notes import printing_proposals

# The trainer's arguments that a table of pairs leaves no choice in.
_FIXED = {
    'task': 'binary',
    'pos_label': 1,
    'num_layers': 1,
    **dict.fromkeys(['threshold', 'greater_is_better', 'lam', 'keep_steps']),
}


class LinkEnsemble(BaseEstimator):
    r"""Predicts and recommends links: propagation describes each pair, and
    bagged learners rank the pairs.

    Args:
        preset: ``'fast'``, ``'default'`` or ``'best'``.
        metric: ``'roc_auc'`` or ``'average_precision'``, of links against
            non-links; or, of each source's list, ``'mrr'``, ``'hits@k'``,
            ``'recall@k'``, ``'ndcg@k'`` or ``'map@k'``, with a number for k.
        top: How many targets :meth:`recommend` gives a source.
        learners: In place of the preset's, as for :class:`StackedEnsemble`.
        num_folds: Folds of the bagging.
        num_repeats: How many times the links are split and held out.
        directed: Whether a link of one node type has a direction. By default
            it has, unless every edge is there both ways, or always leads to
            the later node or always to the earlier.
        use_time: Where links have times, let no pair see a later one.
        time_limit: Seconds for all of :meth:`fit`.
        device: Where propagation and the networks run.
        n_jobs: Threads for fold fits; by default as many as torch uses.
        checkpoint_dir: Keeps finished bags, so that a killed fit resumes.
        memory_limit: For the fit on the pairs, whose table is in memory.
        work_dir: Where what passes that limit goes.
        verbose: Show notes and progress bars on standard error.

    Attributes:
        metric_: The name of the metric.
        score_: Its value on links that were held out of the graph.
        score_error_: The standard error of ``score_``.
        score_source_: Those links and their negatives, in words.
        baselines_: Each simple rule's score on the same pairs, best first.
        candidate_recall_: With a horizon, the share of the scored links that
            were among the candidates that the learners ranked.
        coverage_: With a horizon, the share of the targets that were in any
            scored source's ``top``.
        table_options_: How the tables were read, for ``like=``.
        failures_: Why each learner that was left out was left out.
        notes_: Each choice that the fit announced.
    """

    def __init__(
        self,
        preset: str = 'default',
        metric: str | None = None,
        top: int = 10,
        *,
        learners: Sequence[Any] | None = None,
        num_folds: int | None = None,
        num_repeats: int | None = None,
        directed: bool | None = None,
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
        self.preset = preset
        self.metric = metric
        self.top = top
        self.learners = learners
        self.num_folds = num_folds
        self.num_repeats = num_repeats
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
        data: Any,
        edge_type: Any = None,
        *,
        horizon: Any = None,
        events: str | None = None,
        source: str | None = None,
        target: str | None = None,
    ) -> Self:
        """Learns to tell links from non-links, or to rank the next ones.

        Args:
            data: A graph, or the ``(train, val, test)`` of
                ``RandomLinkSplit``, whose ``val`` then gives ``score_`` and
                whose ``test`` is not read.
            edge_type: Of a ``HeteroData``, the relation to predict; by default
                the one with ``edge_label_index``, or the only one.
            horizon: Learns what each source links to within this time, such
                as ``'28D'``; a number, where the times are numbers.
            events: The table that has a row for each link. ``data`` is then
                what :func:`read_database` takes or returns. If it is that one
                table, it needs no name.
            source: Its column that says whose event it is.
            target: Its column of what to recommend.
        """
        deadline, ends = Deadline(self.time_limit), None
        check_count('top', self.top, 1)
        metric = None if self.metric is None else LinkMetric.of(self.metric)
        presets = presets_up_to(self.preset, horizon is not None)
        params = self.get_params(deep=False) | _FIXED
        params['preset'] = presets.pop(self.preset)
        train, val = unpack_splits(data)
        if any(name is not None for name in (events, source, target)):
            if edge_type is not None:
                raise ValueError('Pass either edge_type or events, not both.')
            with printing_proposals(self.verbose):
                ends, train = EventEnds.read(data, events, source, target)
            graph, notes = ends.graph(train, self.use_time), train.notes
        else:
            graph = LinkGraph.of(train, edge_type, self.use_time)
            notes = describe_unread(train, None)
            for note in notes:
                Reporter(self.verbose).say(note)
        _check_has_links(graph)
        graph, pose = _choose_question(
            graph, horizon, None if ends else train, val
        )

        def fit_once(context: FitContext) -> LinkModel:
            context.reporter.notes += notes
            request = Request(metric, self.top, self.directed, context)
            return LinkModel.fit(graph, *pose(request), request, ends)

        with torch.inference_mode(False):
            model = escalate(params, deadline, presets, fit_once, _gain)
        self._set_fitted(model, graph)
        return self

    def score_pairs(
        self, pairs: Any, data: Any = None, time: Any = None
    ) -> Tensor:
        """``[E]`` scores from 0 to 1, for ``[2, E]`` positions of nodes.

        A pair never sees its own edge.

        Args:
            data: The graph or tables to read; by default the fitted ones.
            time: One for each pair, or for all. A pair then sees only strictly
                earlier edges.
        """
        graph, reader = self._read(data)
        pairs = graph.read_pairs(pairs)
        if time is not None:
            time = graph.read_time(time, pairs.shape[1])
        return self._fitted.scores(
            reader, pairs, time, self._resources().device
        )

    def recommend(
        self,
        data: Any = None,
        sources: Any = None,
        repeats: bool | None = None,
    ) -> pd.DataFrame:
        """``source``, ``target``, ``rank`` and ``score``, in the user's ids.

        Args:
            data: The graph or tables to read; by default the fitted ones.
            sources: Ids, or positions if the nodes have none; by default all.
                Where no source is a target, that leaves out the targets.
            repeats: Whether a source may get a target that it has already. By
                default it may only if the data repeats pairs.
        """
        graph, reader = self._read(data)
        check_count('top', self.top, 1)
        graph.check_top(self.top)
        rows = np.arange(len(graph.sources))
        if sources is not None:
            rows = graph.find_sources(sources)
        elif self._graph.has_two_roles and self.directed is not False:
            source, target = graph.relation.ends
            rows = np.setdiff1d(rows, np.setdiff1d(target, source))
        return self._fitted.recommend(
            graph, reader, rows, self.top, repeats, self._resources().device
        )

    def evaluate(self, data: LinkData) -> dict[str, float]:
        """Scores the labelled pairs of a graph from ``RandomLinkSplit``.

        A metric of lists ranks all targets for each source of a link.
        """
        if self._fitted.ends:
            raise ValueError(
                'evaluate scores the labelled pairs of a graph, but this '
                'model was fitted on events. Compare recommend() with the '
                'later events, or fit on them and read score_.'
            )
        graph, reader = self._read(data)
        return evaluate(
            self._fitted,
            graph,
            reader,
            LabelledPairs.of(data, graph),
            self.top,
            self._resources().device,
        )

    def leaderboard(self) -> pd.DataFrame:
        """The ensemble, each learner and each baseline, with their scores."""
        return self._fitted.summary.table(self._fitted.ranker.stack)

    def save(self, path: str | os.PathLike) -> None:
        """Writes a folder, which holds the fitted graph too."""
        content = {
            'params': self.get_params(deep=False),
            'links': self._fitted,
            'graph': SavedGraph.of(self._graph),
        }
        save_folder(content, path)

    @classmethod
    def load(cls, path: str | os.PathLike, *, trust: bool = False) -> Self:
        """Opens a folder from :meth:`save` or from ``bestow fit``.

        Args:
            trust: Allow pickles, which run code. Only a user's own learner is
                saved as one.
        """
        content = load_model(path, trust, 'links')
        model = cls(**content['params'])
        model._set_fitted(content['links'], content['graph'].graph())
        return model

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), '_reader': None}

    @property
    def _fitted(self) -> LinkModel:
        if not hasattr(self, 'fitted_'):
            raise NotFittedError('This model is not fitted. Call fit first.')
        return self.fitted_

    def _set_fitted(self, fitted: LinkModel, graph: LinkGraph) -> None:
        self.fitted_, self._graph = fitted, graph
        self._reader: PairReader | None = None
        self.metric_ = fitted.summary.metric
        self.score_ = fitted.score
        self.score_error_ = fitted.score_error
        self.score_source_ = fitted.summary.source
        self.baselines_ = fitted.summary.baselines
        self.failures_ = fitted.summary.failures
        self.notes_ = fitted.summary.notes
        self.candidate_recall_ = fitted.figures.get('candidate_recall')
        self.coverage_ = fitted.figures.get('coverage')
        ends = fitted.ends
        options = ends.schema if ends else graph.table_options
        self.table_options_ = cast(SourceSchema | None, options)

    def _resources(self) -> Resources:
        return pick_resources(self.device, self.checkpoint_dir)

    def _read(self, data: Any) -> tuple[LinkGraph, PairReader]:
        fitted = self._fitted
        if data is not None:
            if ends := fitted.ends:
                graph = ends.graph(ends.read_later(data), fitted.is_dated)
            else:
                graph = LinkGraph.of(data, fitted.edge_type, fitted.is_dated)
            if graph.is_dated != fitted.is_dated:
                raise ValueError(
                    'The links had times at the fit, and these have none. '
                    'Give them their times.'
                )
            return graph, fitted.question.on(graph, self._resources())
        if self._reader is None:
            self._reader = fitted.question.on(self._graph, self._resources())
        return self._graph, self._reader


def _choose_question(
    graph: LinkGraph, horizon: Any, train: Any, val: Any
) -> tuple[LinkGraph, Callable[[Request], tuple[Question, PairTable]]]:
    """The graph with all its links, and what poses the question on it."""
    if horizon is not None:
        if val is not None:
            raise ValueError(
                'With a horizon the latest period validates, so pass the '
                'whole graph and no split of it.'
            )
        return graph, partial(pose_next_links, graph, horizon)
    split = GivenSplit.of(train, val, graph)
    if is_in_time(graph, split):
        return graph, partial(pose_in_time, graph)
    graph = with_given_links(graph, split)
    return graph, partial(pose_missing, graph, split=split)


def _gain(richer: LinkModel, model: LinkModel) -> tuple[float, float]:
    return richer.score - model.score, model.score_error


def _check_has_links(graph: LinkGraph) -> None:
    if not graph.relation.ends.size:
        subject = graph.edge_type or 'data'
        advice = 'Add rows.' if graph.table_options else 'Set its edge_index.'
        raise ValueError(
            f'{subject} has no edges, so there are no links to learn from. '
            f'{advice}'
        )
