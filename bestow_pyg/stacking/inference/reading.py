"""Reading a later graph as a model's own was read."""

from dataclasses import replace

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData

from bestow_pyg.data.batches import as_one_graph
from bestow_pyg.data.dataset import Dataset
from bestow_pyg.data.graphs.typed import TypedGraph, hash_ids
from bestow_pyg.data.ids import id_forms
from bestow_pyg.data.time.implied_times import with_parents_times
from bestow_pyg.features.paths.plan import PathPlan
from bestow_pyg.stacking.inference.model import FittedModel
from bestow_pyg.tables import apply_links


def read_later_graph(model: FittedModel, data: Data | HeteroData) -> Dataset:
    """With the links that the fit's reader made, and only what it read."""
    data = as_one_graph(data)
    if model.edges:
        return as_fitted(model, model.edges.read(data))
    paths, options = model.stack.plan.paths, model.table_options
    node_type = paths.node_type if paths else None
    if node_type is None and isinstance(data, HeteroData):
        raise TypeError(
            'The model was fitted on a Data, but got a HeteroData. Pass a '
            'graph of the same kind.'
        )
    is_typed = paths is not None
    how = node_type, is_typed, bool(paths and paths.reads_times), is_typed
    dataset = Dataset.of(data, *how)
    linked = apply_links(data, options) if node_type is None else data
    if linked is not data:
        dataset = replace(
            Dataset.of(linked, *how),
            masks=dataset.masks,
            mask_sources=dataset.mask_sources,
            num_rows=dataset.num_rows,
        )
    return as_fitted(model, dataset)


def as_fitted(model: FittedModel, dataset: Dataset) -> Dataset:
    """With the times, ids and edge columns that the model's paths expect."""
    if paths := model.stack.plan.paths:
        typed = _with_fitted_times(dataset.typed, paths)
        typed = _with_fitted_ids(typed, paths)
        dataset = dataset.with_typed(with_fitted_edge_columns(typed, paths))
    return dataset


def _with_fitted_times(graph: TypedGraph, paths: PathPlan) -> TypedGraph:
    if graph.is_dated != paths.is_dated:
        raise ValueError(
            f'The model was fitted on rows '
            f'{"with" if paths.is_dated else "without"} '
            f'a time, and these are not. Pass data of the same form, for '
            f'example by reading it with like=model.table_options_.'
        )
    check_time_kind(graph, paths)
    graph = paths.delays.apply(graph) if paths.delays else graph
    steps = [x for x in paths.dated_parents if x.relation in graph.relations]
    graph = with_parents_times(graph, steps)
    for key, store in graph.stores().items():
        if key in paths.dated_stores and len(store) and store.time is None:
            raise ValueError(
                f'{graph.label(key)} had times at the fit, and now has none, '
                f'so rows would see its future. Give it its times.'
            )
    return graph


def _with_fitted_ids(graph: TypedGraph, paths: PathPlan) -> TypedGraph:
    """A model knows nodes by hashes of their ids, which depend on the type."""
    for bag in paths.bags:
        store = graph.nodes.get(name := bag.path[-1].far)
        if bag.block or bag.by_position or store is None or store.ids is None:
            continue
        for ids in id_forms(store.ids):
            if np.isin(hash_ids(ids).view(np.int64), bag.terms).any():
                graph = graph.with_store(name, replace(store, ids=ids))
                break
    return graph


def check_time_kind(graph: TypedGraph, paths: PathPlan) -> None:
    if graph.has_times and paths.dates is not None:
        check_dates(paths.dates, graph.dates)


def check_dates(were_dates: bool, are_dates: bool) -> None:
    if were_dates != are_dates:
        then, now = ('dates', 'numbers')[:: 1 if were_dates else -1]
        raise ValueError(
            f"The model's times were {then}, but these are {now}. Give them "
            f'as they were at the fit.'
        )


def with_fitted_edge_columns(graph: TypedGraph, paths: PathPlan) -> TypedGraph:
    """Raises for missing edge features, unless there are no such edges."""
    for key, relation in graph.relations.items():
        if (fitted := paths.schemas.get((key, False))) is None:
            continue
        schema, features = fitted.schema, relation.store.features
        missing = [name for name in schema.types if name not in features.table]
        table = features.table.assign(**dict.fromkeys(missing))
        x, shape = features.x, (features.num_nodes, schema.x_width)
        if schema.x_width and (x is None or x.shape != shape):
            missing.append(f'edge_attr of width {schema.x_width}')
            x = torch.full(shape, torch.nan, device='cpu')
        if missing and len(table):
            raise ValueError(
                f'At the fit, the relation {relation.name!r} had '
                f'{", ".join(missing)}, which data lacks, so the answers '
                f'would be worse than score_. Pass them, with NaN where they '
                f'are unknown.'
            )
        features = replace(features, x=x, table=table)
        graph = graph.with_store(
            key, replace(relation.store, features=features)
        )
    return graph
