"""Between held rows and a graph that is matched with the fitted model."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData

from bestow_pyg.data.dataset import Dataset
from bestow_pyg.data.graphs.graph import Graph
from bestow_pyg.data.keyed import hash_keys
from bestow_pyg.features.structure import extend_embedding
from bestow_pyg.learners.base import Resources
from bestow_pyg.serving.held.assembly import assemble
from bestow_pyg.serving.held.cells import Cells, is_missing, size_of
from bestow_pyg.serving.held.forgetting import without_rows
from bestow_pyg.serving.held.intake import Intake
from bestow_pyg.serving.held.labels import labels_of, with_gaps
from bestow_pyg.serving.held.readers import reader_for
from bestow_pyg.serving.held.table import LABEL, HeldTable
from bestow_pyg.serving.held.tables import HeldTables
from bestow_pyg.stacking.inference.matched_graph import (
    MatchedGraph,
    encode_later_graph,
)
from bestow_pyg.stacking.inference.model import FittedModel
from bestow_pyg.stacking.inference.reading import read_later_graph
from bestow_pyg.stacking.timeline.base import MatchedRows, rows_to_answer

# The spectral embedding of the hidden nodes of a `link_by`, by their keys.
Hubs = dict[int, np.ndarray]


@dataclass(frozen=True, eq=False)
class HeldGraph:
    """The graph of all held rows.

    Attributes:
        numbers: By table, each row's number in it, or -1.
        hubs: Those that it still has.
    """

    data: Data | HeteroData
    matched: MatchedGraph
    numbers: dict[str, np.ndarray]
    hubs: Hubs


def hold(
    model: FittedModel,
    data: Data | HeteroData,
    resources: Resources,
    known_mask: torch.Tensor | None,
) -> tuple[Intake, HeldTables, Hubs]:
    """A graph's rows, each with all that the model remembers of it."""
    dataset = read_later_graph(model, data)
    rows = MatchedGraph.of(model, dataset, resources, known_mask).rows
    typed, options = dataset.typed, model.table_options
    reader = reader_for(model, options, typed.predicted, typed.is_hetero)
    intake, tables = Intake.of(
        without_rows(model), options, typed, reader.split(data)
    )
    own, hubs = tables[intake.predicted], {}
    size = size_of(own)
    if options and options.labels:
        intake = intake.asked_at(float(own['time'].max()))
    own[LABEL] = with_gaps(rows.labels, rows.known)[:size]
    if not model.is_dated:
        own['held_out'] = rows.held_out.numpy()[:size]
    if rows.embedding is not None:
        values = rows.embedding.cpu().numpy()
        own['embedding'] = values[:size]
        hubs = dict(zip(_hub_keys(dataset, size), values[size:], strict=True))
    held = {name: HeldTable(x, size_of(x)) for name, x in tables.items()}
    return intake, HeldTables(intake.layouts, held), hubs


def match_held(
    intake: Intake, held: HeldTables, hubs: Hubs, resources: Resources
) -> HeldGraph:
    """``held`` must be compacted."""
    model, own = intake.model, held.tables[intake.predicted].all_cells()
    if not size_of(own):
        raise ValueError(
            f'That would leave no row of {intake.predicted}. Keep at least '
            f'one, or build a new Predictor on other data.'
        )
    data, numbers = assemble(intake, held)
    dataset = read_later_graph(model, data)
    if dataset.hidden is None:
        positions = {
            x: held.tables[x].numbers.values for x in dataset.typed.nodes
        }
        dataset = dataset.with_typed(
            replace(dataset.typed, positions=positions)
        )
    blocks, graph = encode_later_graph(model, dataset, resources)
    labels, known, held_out = (
        _padded(values, dataset.num_nodes) for values in labels_of(model, own)
    )
    if model.time_folds:
        known &= torch.from_numpy(dataset.typed.rows.times > -np.inf)
        held_out = model.time_folds.held_out(dataset.typed)
    keys = _hub_keys(dataset, size_of(own)) if hubs else []
    embedding = _embedding(own, [*map(hubs.get, keys)], graph)
    rows = MatchedRows(
        labels, known, held_out, rows_to_answer(known), embedding
    )
    matched = MatchedGraph(
        model, dataset, resources, blocks, graph, rows, False
    )
    kept = {key: hubs[key] for key in keys if key in hubs}
    return HeldGraph(data, matched, numbers, kept)


def _hub_keys(dataset: Dataset, num_rows: int) -> list[int]:
    if dataset.num_nodes == num_rows or dataset.ids is None:
        return []
    return hash_keys(dataset.ids[num_rows:]).view(np.int64).tolist()


def _embedding(
    own: Cells, of_hubs: list[np.ndarray | None], graph: Graph
) -> torch.Tensor | None:
    """The nodes that had a position keep it, and pass it on to the others."""
    if 'embedding' not in own:
        return None
    values = np.full(
        (graph.num_nodes, own['embedding'].shape[1]), np.nan, 'f4'
    )
    values[: size_of(own)] = own['embedding']
    for place, each in enumerate(of_hubs, size_of(own)):
        values[place] = np.nan if each is None else each
    embedding, is_placed = (
        torch.from_numpy(x).to(graph.device)
        for x in (np.nan_to_num(values), ~is_missing(values))
    )
    return extend_embedding(graph, embedding, is_placed)


def _padded(values: np.ndarray, size: int) -> torch.Tensor:
    rest = np.zeros((size - len(values), *values.shape[1:]), values.dtype)
    return torch.from_numpy(np.concatenate([values, rest]))
