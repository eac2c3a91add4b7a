"""The held rows of a model of links, which scores pairs and recommends."""

import threading
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from torch_geometric.data import Data, HeteroData, TemporalData

from bestow_pyg.data.reader_schema import schema_of
from bestow_pyg.learners.base import Resources
from bestow_pyg.links.graph import LinkGraph, from_temporal
from bestow_pyg.links.model import LinkModel
from bestow_pyg.links.question import PairReader
from bestow_pyg.serving.growing.changes import NeedsRebuildError
from bestow_pyg.serving.held.assembly import assemble
from bestow_pyg.serving.held.cells import size_of
from bestow_pyg.serving.held.forgetting import without_scored
from bestow_pyg.serving.held.intake import Intake
from bestow_pyg.serving.held.readers import reader_for
from bestow_pyg.serving.held.table import HeldTable
from bestow_pyg.serving.held.tables import Edits, HeldTables
from bestow_pyg.tables import SourceSchema
from bestow_pyg.tables.cells.names import match_column
from bestow_pyg.tables.notes import listing
from bestow_pyg.tables.sources.frames import is_frame
from bestow_pyg.utils.warn import warn

_COLUMNS = 'source', 'target', 'time'


class ServedLinks:
    """A change is only held. The next answer then reads the whole graph.

    Attributes:
        top: How many targets a source gets.
    """

    def __init__(
        self, intake: Intake, held: HeldTables, top: int, resources: Resources
    ) -> None:
        self.intake, self.held = intake, held.compacted()
        self.top, self.resources = top, resources
        self._size = sum(map(len, self.held.tables.values()))
        self._reading = threading.Lock()
        self._read: tuple[LinkGraph, PairReader] | None = None

    @classmethod
    def of(
        cls, model: LinkModel, data: Any, top: int, resources: Resources
    ) -> 'ServedLinks':
        """``data`` is a graph, or tables if the fit's links were events."""
        if model.ends:
            data = model.ends.read_later(data)
        elif isinstance(data, TemporalData):
            data = from_temporal(data)
        typed, options = _read_links(model, data).typed, schema_of(data)
        assert isinstance(options, SourceSchema | None)
        reader = reader_for(model, options, typed.predicted, typed.is_hetero)
        model = replace(model, summary=without_scored(model.summary))
        intake, cells = Intake.of(model, options, typed, reader.split(data))
        tables = {name: HeldTable(x, size_of(x)) for name, x in cells.items()}
        self = cls(intake, HeldTables(intake.layouts, tables), top, resources)
        self._graph()
        return self

    def rebuilt(self, edits: Edits) -> 'ServedLinks':
        held = self.held.fork()
        held.apply(edits, ExitStack())
        return ServedLinks(self.intake, held, self.top, self.resources)

    def commit(self, edits: Edits) -> None:
        """Keeps ``edits``. If it raises, nothing has changed."""
        if sum(map(len, self.held.tables.values())) > 2 * self._size:
            raise NeedsRebuildError
        with ExitStack() as undo:
            self.held.apply(edits, undo)
            for name in edits:
                self.held.tables[name].merge_chunks()
            self._read = None
            undo.pop_all()

    def predict(self, rows: Any, edges: Any) -> pd.DataFrame:
        if edges is not None:
            raise ValueError(
                'A model of links answers on the rows and edges that it '
                'holds, so expected no edges. Send them with update first.'
            )
        model, device = self.intake.model, self.resources.device
        asked, (graph, reader) = _read_asked(rows, model), self._graph()
        sources = _find(graph, 0, asked['source'])
        if 'target' not in asked:
            graph.check_top(self.top)
            sources = pd.unique(sources)
            return model.recommend(
                graph, reader, sources, self.top, None, device
            )
        pairs = np.stack([sources, _find(graph, 1, asked['target'])])
        time = None
        if 'time' in asked:
            time = graph.read_time(asked['time'], len(sources))
        scores = model.ranker.scores(reader.columns(pairs, time), device)
        return pd.DataFrame(asked).assign(score=scores.numpy())

    def _graph(self) -> tuple[LinkGraph, PairReader]:
        with self._reading:
            if self._read is None:
                model, held = self.intake.model, self.held.compacted()
                graph = _read_links(model, assemble(self.intake, held)[0])
                if not len(graph.relation.store):
                    raise ValueError(
                        f'No link of {graph.relation.name} is held. Send '
                        f'some with update.'
                    )
                graph = _with_numbers_as_ids(graph, held)
                self._read = graph, model.question.on(graph, self.resources)
            return self._read


def _read_links(model: LinkModel, data: Data | HeteroData) -> LinkGraph:
    if model.ends:
        return model.ends.graph(data, model.is_dated)
    return LinkGraph.of(data, model.edge_type, model.is_dated)


def _with_numbers_as_ids(graph: LinkGraph, held: HeldTables) -> LinkGraph:
    """A node keeps its number when an earlier one is removed."""
    typed = graph.typed
    for name in {graph.relation.source, graph.relation.target}:
        if typed.nodes[name].ids is None and name in held.tables:
            ids = pd.Index(held.tables[name].numbers.values)
            typed = typed.with_store(name, replace(typed.nodes[name], ids=ids))
    return replace(graph, typed=typed)


def _read_asked(rows: Any, model: LinkModel) -> dict[str, np.ndarray]:
    """The sources and, if they are given, the targets and the times."""
    if not (is_frame(rows) or isinstance(rows, dict)):
        rows = rows.tolist() if hasattr(rows, 'tolist') else rows
        ends = np.atleast_2d(np.array(rows, object))
        if ends.ndim > 2 or len(ends) > 2:
            raise ValueError(
                f'Expected sources, or pairs of shape [2, E], but got the '
                f'shape {list(ends.shape)}.'
            )
        rows = dict(zip(_COLUMNS, ends, strict=False))
    names = [*getattr(rows, 'column_names', getattr(rows, 'columns', rows))]
    found, said = {}, model.ends
    own = {'source': said.source, 'target': said.target} if said else {}
    if said and (time := said.schema.tables[said.events].roles.time):
        own['time'] = time
    for role in _COLUMNS:
        column = match_column(names, own.get(role, role))
        if column := column or match_column(names, role):
            found[role] = np.asarray(rows[column])
            names.remove(column)
    if not len(found.get('source', ())):
        raise ValueError(
            f'Expected at least one row, with the column '
            f'{own.get("source", "source")!r} and, to score pairs, '
            f'{own.get("target", "target")!r}.'
        )
    if 'time' in found and 'target' not in found:
        names.append(own.get('time', 'time'))
    if names:
        warn(f'Not used: {listing(names)}. To add rows, call update.')
    return found


def _find(graph: LinkGraph, side: int, given: np.ndarray) -> np.ndarray:
    """The position of each source or target that is named by its id."""
    asked = pd.Index(given.tolist())
    found = graph.find_nodes(side, asked)
    if len(unknown := asked[found < 0].unique().tolist()):
        raise ValueError(
            f'The {_COLUMNS[side]}s {unknown[:5]} are not held. Send a new '
            f'one with update first.'
        )
    return found
