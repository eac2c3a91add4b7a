"""A fit of links, and what it leaves."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bestow_pyg.links.events.reading import EventEnds
from bestow_pyg.links.graph import EdgeType, LinkGraph
from bestow_pyg.links.metrics import rank_in_lists
from bestow_pyg.links.question import PairReader, PairTable, Question, Request
from bestow_pyg.links.ranker import Ranker, fit_ranker
from bestow_pyg.stacking.inference.summary import FitSummary
from bestow_pyg.utils.storable import storable

_CHUNK_PAIRS = 500_000


@storable('link_model')
@dataclass(frozen=True, eq=False)
class LinkModel:
    """The state of a fitted :class:`LinkEnsemble`.

    Attributes:
        is_dated: Whether the links had times, and those were used.
        figures: What the question reports beside the score.
        ends: The events and their columns, where the fit was on tables.
    """

    edge_type: EdgeType | None
    is_dated: bool
    question: Question
    ranker: Ranker
    summary: FitSummary
    score_error: float
    figures: dict[str, float]
    ends: EventEnds | None

    @classmethod
    def fit(
        cls,
        graph: LinkGraph,
        question: Question,
        table: PairTable,
        request: Request,
        ends: EventEnds | None,
    ) -> 'LinkModel':
        request.context.deadline.lap('pairs')
        ranker, summary, scores = fit_ranker(table, request.context)
        error = (table.in_full or table).score_error(scores)
        model = cls(
            graph.edge_type,
            graph.is_dated,
            question,
            ranker,
            summary,
            error,
            table.figures(scores),
            ends,
        )
        request.context.reporter.say(
            f'{summary.metric} {model.score:.4g} on {summary.source} '
            f'(standard error {error:.2g}).'
        )
        return model

    @property
    def score(self) -> float:
        return self.ranker.stack.blends[0].score

    def scores(
        self,
        reader: PairReader,
        pairs: np.ndarray,
        time: np.ndarray | None,
        device: torch.device,
    ) -> Tensor:
        """Of ``[2, P]`` pairs, in chunks."""
        scores = torch.empty(pairs.shape[1], device='cpu')
        for start in range(0, len(scores), _CHUNK_PAIRS):
            chunk = slice(start, start + _CHUNK_PAIRS)
            times = None if time is None else time[chunk]
            columns = reader.columns(pairs[:, chunk], times)
            scores[chunk] = self.ranker.scores(columns, device)
        return scores

    def recommend(
        self,
        graph: LinkGraph,
        reader: PairReader,
        sources: np.ndarray,
        top: int,
        repeats: bool | None,
        device: torch.device,
    ) -> pd.DataFrame:
        """The ``top`` targets of each source, in the order of ``sources``."""
        pairs, ranks, scores = self.rank(
            graph, reader, sources, top, repeats, device
        )
        source, target = (
            ids[end].to_flat_index()
            for ids, end in zip(graph.ids, pairs, strict=True)
        )
        return pd.DataFrame(
            {
                'source': source,
                'target': target,
                'rank': ranks,
                'score': scores,
            }
        )

    def rank(
        self,
        graph: LinkGraph,
        reader: PairReader,
        sources: np.ndarray,
        top: int,
        repeats: bool | None,
        device: torch.device,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The same as ``[2, P]`` positions, their ranks and their scores."""
        parts = [(np.empty((2, 0), int), np.empty(0, int), np.empty(0, 'f'))]
        places = np.empty(len(graph.sources), np.int64)
        places[sources] = np.arange(len(sources))
        for start in range(0, len(sources), reader.chunk_size):
            chunk = sources[start : start + reader.chunk_size]
            pairs, columns = reader.candidates(chunk, top, repeats)
            scores = self.ranker.scores(columns, device).numpy()
            order, ranks = rank_in_lists(places[pairs[0]], scores)
            kept = order[ranks <= top]
            parts.append((pairs[:, kept], ranks[ranks <= top], scores[kept]))
        pairs, ranks, scores = (
            np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)
        )
        return pairs, ranks, scores
