"""A fitted model, without what it remembers of single rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from bestow_pyg.serving.held.cells import Cells
from bestow_pyg.stacking.inference.model import FittedModel
from bestow_pyg.tables.assembly.typed import node_type
from bestow_pyg.tables.schema.stored import SourceSchema


def without_rows(model: FittedModel) -> FittedModel:
    """The model without the ids, labels and answers of its fit's rows."""
    nodes, scored = model.nodes, model.summary.held_out
    per_node: dict[str, Any] = {
        name: values[:0].clone()
        for name, values in vars(nodes).items()
        if isinstance(values, torch.Tensor)
    }
    per_score = {
        name: values[:0].copy()
        for name, values in vars(scored).items()
        if isinstance(values, np.ndarray)
    }
    return replace(
        model,
        nodes=replace(nodes, ids=None, feature_digest='', **per_node),
        prediction=model.prediction.at(slice(0)),
        summary=replace(
            model.summary, held_out=replace(scored, **per_score), notes=[]
        ),
    )


def without_unheld_levels(
    model: FittedModel, predicted: str, held: dict[str, Cells]
) -> FittedModel:
    """The model without the text of any category that no held row has."""
    tables = {
        x: cells.get('table', pd.DataFrame()) for x, cells in held.items()
    }
    plan, options = model.stack.plan, model.table_options
    if paths := plan.paths:
        schemas = {
            key: replace(x, schema=x.schema.without_spellings(tables[key[0]]))
            if key[0] in tables
            else x
            for key, x in paths.schemas.items()
        }
        plan = replace(plan, paths=replace(paths, schemas=schemas))
    return replace(
        model,
        schema=model.schema.without_spellings(tables[predicted]),
        stack=replace(model.stack, plan=plan),
        table_options=options and _with_held_categories(options, tables),
    )


def _with_held_categories(
    options: SourceSchema, tables: dict[str, pd.DataFrame]
) -> SourceSchema:
    by_name = {key.split('/')[-2:][0]: table for key, table in tables.items()}
    specs = {}
    for name, spec in options.tables.items():
        table = by_name.get(node_type(name), pd.DataFrame())
        used = {x: {*table[x].unique()} for x in spec.categories if x in table}
        categories = {
            column: [x for x in levels if x in used.get(column, ())]
            for column, levels in spec.categories.items()
        }
        specs[name] = replace(spec, categories=categories)
    return replace(options, tables=specs)
