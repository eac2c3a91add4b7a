"""The table of reasons, for rows of a whole graph or of a served one."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bestow_pyg.data.ids import KeyIds
from bestow_pyg.data.masks import nodes_of
from bestow_pyg.serving.growing.changes import Changes
from bestow_pyg.serving.growing.graph import GrowingGraph
from bestow_pyg.serving.reasons.causes import median_row
from bestow_pyg.serving.reasons.explainer import (
    Explainer,
    Typical,
    subgraph_of,
)
from bestow_pyg.serving.reasons.lookup import DatasetLookup
from bestow_pyg.serving.subgraphs.dated import rows_read_by
from bestow_pyg.serving.subgraphs.local_pass import cache_first_layer
from bestow_pyg.serving.subgraphs.subgraph import union
from bestow_pyg.stacking.inference.matched_graph import MatchedGraph

_COLUMNS = [
    'id',
    'kind',
    'cause',
    'value',
    'description',
    'contribution',
    'target',
]


def explain(
    matched: MatchedGraph, mask: Tensor, top: int, describe: bool = False
) -> pd.DataFrame:
    """The table of ``StackedEnsemble.explain``."""
    dataset, asked = matched.dataset, nodes_of(mask)
    rows = (asked if dataset.row_of is None else dataset.row_of[asked]).numpy()
    ids = (dataset.given or dataset).ids
    growing, lookup = GrowingGraph(matched), DatasetLookup(dataset)
    explained, answers = np.append(rows, median_row(growing, lookup)), None
    if growing.is_dated:
        cache_first_layer(growing, rows_read_by(growing, explained))
    else:
        # Only a dated subgraph gives exactly the whole graph's prediction.
        answers = matched.predict(nodes=torch.from_numpy(rows)).values
        near = [
            subgraph_of(growing, x, [], Changes()).rows[growing.predicted]
            for x in explained
        ]
        cache_first_layer(growing, union(near))
    explainer = Explainer(growing, lookup, Typical(growing, lookup), Changes())
    names = [ids[x] if ids else x for x in asked.tolist()]
    named = [*zip(rows.tolist(), names, strict=True)]
    return tabulate_reasons(explainer, named, ids, answers, top, describe)


def tabulate_reasons(
    explainer: Explainer,
    rows: list[tuple[int, Any]],
    ids: Any,
    answers: Tensor | None,
    top: int,
    describe: bool,
) -> pd.DataFrame:
    """The reasons for ``rows``, each a number with its one of ``ids``."""
    finals = [None] * len(rows) if answers is None else answers.split(1)
    lines = [
        (name, *line)
        for (row, name), final in zip(rows, finals, strict=True)
        for line in explainer.lines(row, final, top, describe)
    ]
    table = pd.DataFrame(lines, columns=_COLUMNS, dtype=object)
    table = table.astype({'contribution': float})
    table['id'] = table['id'].infer_objects()
    if explainer.growing.model.target.num_targets == 1:
        del table['target']
    if not describe:
        del table['description']
    if isinstance(ids, KeyIds):
        names = [f'id.{x}' if x in table else x for x in ids.names]
        key = pd.DataFrame(table.pop('id').tolist(), columns=names)
        table = key.join(table)
    return table
