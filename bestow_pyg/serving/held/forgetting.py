"""A fitted model, without what it remembers of single rows."""

from dataclasses import fields, replace
from functools import cache
from typing import Any

import numpy as np
import torch

from bestow_pyg.data.columns.schema import Schema, sealed
from bestow_pyg.data.columns.spellings import spell_plainly
from bestow_pyg.learners import KNN
from bestow_pyg.serving.held.cells import Cells
from bestow_pyg.serving.held.tables import HeldTables
from bestow_pyg.stacking.inference.model import FittedModel
from bestow_pyg.stacking.inference.summary import FitSummary
from bestow_pyg.tables.schema.stored import TableSpec
from bestow_pyg.utils.storable import TAGS


def without_rows(model: FittedModel) -> FittedModel:
    """The model without the ids, labels and answers of its fit's rows."""
    nodes = model.nodes
    per_node: dict[str, Any] = {
        name: values[:0].clone()
        for name, values in vars(nodes).items()
        if isinstance(values, torch.Tensor)
    }
    return replace(
        model,
        nodes=replace(nodes, ids=None, feature_digest='', **per_node),
        prediction=model.prediction.at(slice(0)),
        summary=without_scored(model.summary),
    )


def without_scored(summary: FitSummary) -> FitSummary:
    """Without the rows that gave the score, and notes that may name some."""
    per_row = {
        name: values[:0].copy()
        for name, values in vars(summary.held_out).items()
        if isinstance(values, np.ndarray)
    }
    held_out = replace(summary.held_out, **per_row)
    return replace(summary, held_out=held_out, notes=[])


def check_forgets(model: object) -> None:
    if not isinstance(model, FittedModel):
        return
    members = model.stack.plan.members
    if any(
        isinstance(x.learner, KNN) and x.number in model.stack.bags
        for x in members
    ):
        raise ValueError(
            "Nothing was removed: the model's 'knn' learner is made of its "
            'training rows, and would go on answering from these. Fit again '
            "without them, or without 'knn'."
        )


def without_missing_parents(
    tables: dict[str, Cells], held: HeldTables
) -> dict[str, Cells]:
    """With a digest where a category is the id of a row that is not held."""
    tables = dict(tables)
    for name, title, link in held.links():
        cells, column = tables.get(name, {}), title.removeprefix('link ')
        if title not in cells or column not in cells.get('table', ()):
            continue
        ids, keys = cells['table'][column], cells[title]
        found = held.tables[link.parent].find(keys, link.parent_key)
        if (is_missing := (found < 0) & ids.notna().to_numpy()).any():
            values = ids.to_numpy(object, copy=True)
            values[is_missing] = [
                sealed(spell_plainly(x)) for x in values[is_missing]
            ]
            table = cells['table'].assign(**{column: values})
            tables[name] = cells | {'table': table}
    return tables


def without_unheld_levels(value: Any, held: list[Cells]) -> Any:
    """``value``, without the text of any category that no held row has."""
    tables = [cells['table'] for cells in held if 'table' in cells]

    @cache
    def spellings(column: str) -> set[str]:
        found = (x[column].dropna().unique() for x in tables if column in x)
        return {spell_plainly(x) for each in found for x in each.tolist()}

    def visit(part: Any) -> Any:
        if isinstance(part, Schema):
            return part.with_only_spellings(spellings)
        if isinstance(part, TableSpec):
            categories = {
                column: [x for x in levels if x in spellings(column)]
                for column, levels in part.categories.items()
            }
            return replace(part, categories=categories)
        if type(part) is dict:
            new = {key: visit(each) for key, each in part.items()}
            return part if all(new[x] is part[x] for x in part) else new
        if type(part) in TAGS:
            old = {x.name: getattr(part, x.name) for x in fields(part)}
            if (new := visit(old)) is not old:
                return replace(part, **new)
        return part

    return visit(value)
