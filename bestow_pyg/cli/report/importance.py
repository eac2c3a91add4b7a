"""Permutation importance for the report, on a limited number of columns."""

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from bestow_pyg.cli.inputs import Input
from bestow_pyg.ensemble import StackedEnsemble
from bestow_pyg.features.paths.columns import path_blocks
from bestow_pyg.stacking.inference.causes.importance import (
    GRAPH_ROW,
    list_shuffles,
)
from bestow_pyg.stacking.inference.causes.names import EARLIER_OUTCOMES
from bestow_pyg.stacking.inference.matched_graph import MatchedGraph
from bestow_pyg.stacking.inference.reading import read_later_graph
from bestow_pyg.stacking.plan.arguments import pick_resources
from bestow_pyg.utils.ranges import sample_evenly

MAX_MEASURED_COLUMNS = 20
MAX_MEASURED_RELATIONS = 8
_SAMPLE_ROWS = 5_000
# One shuffle of fewer rows leaves too much to chance.
_FEW_ROWS = 100
_LESSER_COUNTS = '(count)', '(time since the first)'


def measure(model: StackedEnsemble, read: Input) -> tuple[pd.DataFrame, int]:
    """Permutation importance, on the test rows if there are any.

    Also returns how many columns and relations were not measured.
    """
    rows = read.rows
    mask = getattr(rows, 'test_mask', None)
    if mask is None:
        mask = torch.zeros(rows.num_nodes, dtype=torch.bool)
        mask[model.held_out_.nodes] = True
    fitted, resources = (
        model.fitted_,
        pick_resources(model.device, model.checkpoint_dir),
    )
    dataset = read_later_graph(fitted, read.data)
    matched = MatchedGraph.of(fitted, dataset, resources, scored=mask)
    own = matched.dataset.features.names()
    names = [name for name in list_shuffles(matched) if name != GRAPH_ROW]
    titles = _relation_titles(read)
    columns = [name for name in names if name in own or name[-1] != ')']
    others = [name for name in names if name not in {*columns}]
    relations = [x for x in others if x[0] == '(' and x != EARLIER_OUTCOMES]
    is_dated = matched.dataset.typed.is_dated
    if is_dated:
        # The counts of a history say more plainly what its link adds.
        others = [name for name in others if name not in relations]
        others.sort(key=lambda name: name.endswith(_LESSER_COUNTS))
    total = len(columns) + len(others)
    if len(columns) > MAX_MEASURED_COLUMNS:
        columns = most_informative_columns(rows, matched, columns)
    # The plan lists the relations of its most useful paths first.
    chosen = [*columns, *others[:MAX_MEASURED_RELATIONS]]
    del matched
    is_small = len(chosen) <= 10 and mask.sum() < _FEW_ROWS
    table = model.feature_importance(
        read.data,
        mask,
        num_repeats=3 if is_small else 1,
        columns=chosen,
        describe=True,
        rerun_others=False,
    )
    table['is_link'] = table['column'].isin([GRAPH_ROW, *relations])
    names_shown = table['column'].replace(titles)
    table['column'] = table.pop('description').fillna(names_shown)
    return table[~(table['is_link'] & is_dated)], total - len(chosen)


def _relation_titles(read: Input) -> dict[str, str]:
    """A database's relations, as the tables and the column that make them."""
    titles = {}
    for table in read.tables:
        links = table.roles.links or []
        for link in links:
            title = f'{table.name}.{link.name} → {link.parent}'
            titles[f'({table.name}/{link.name}/{link.parent})'] = title
            if table.name in read.data.node_types:
                titles[f'({link.name})'] = title
        if len(links) == 2 and table.name not in read.data.node_types:
            ends = ' ↔ '.join(link.parent for link in links)
            titles[f'({table.name})'] = f'{table.name}: {ends}'
    return titles


def most_informative_columns(
    rows: Data, matched: MatchedGraph, names: list[str]
) -> list[str]:
    """Text columns, and those that say most about the target by themselves.

    Another table's column counts as the best of its summaries.
    """
    from sklearn.metrics import normalized_mutual_info_score

    train = rows.train_mask.nonzero().flatten()
    train = sample_evenly(train, _SAMPLE_ROWS)
    targets = rows.y[train].numpy().reshape(len(train), -1).T
    ys = [_bands(pd.Series(y)) for y in targets[:MAX_MEASURED_COLUMNS]]
    strength = dict.fromkeys(names, 0.0)

    def weigh(name: str, values: pd.Series) -> None:
        if name in strength:
            bands = _bands(values)
            found = (normalized_mutual_info_score(y, bands) for y in ys)
            strength[name] = max(strength[name], *found)

    for name, column in rows.get('table', {}).items():
        weigh(name, column.iloc[train.numpy()])
        if rows.column_types[name] == 'text':
            strength[name] = 2
    paths = matched.model.stack.plan.paths
    for plan in paths.columns if paths else ():
        for block in path_blocks(matched.graph, [plan]):
            for place, values in enumerate(block.take(train).cpu().T):
                origin = block.origin(place)
                weigh(f'{origin.table}.{origin.column}', pd.Series(values))
    ranked = sorted(names, key=strength.__getitem__, reverse=True)
    return ranked[:MAX_MEASURED_COLUMNS]


def _bands(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in 'fM':
        column = column.rank(pct=True) // 0.1
    return pd.factorize(column)[0]
