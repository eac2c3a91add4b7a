"""Putting the labels, their masks and their weights on a graph."""

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from bestow_pyg.tables.labels import Target, read_targets
from bestow_pyg.tables.notes import listing, quote
from bestow_pyg.tables.options import Options
from bestow_pyg.tables.parsing import Parser
from bestow_pyg.tables.suspects import warn_of_spellings


def add_target(
    data: Data,
    parser: Parser,
    options: Options,
    ids: pd.Index,
    parts: dict[str, np.ndarray] | None,
    required: bool,
) -> Target | None:
    """``required`` says that some row must have a label."""
    names, notes = options.targets, parser.notes
    if options.sample_weight is not None:
        _add_sample_weight(data, parser, options.sample_weight, names)
    if not names:
        for part, mask in (parts or {}).items():
            data[f'{part}_mask'] = torch.tensor(mask)
        return None
    target = read_targets(
        parser,
        names,
        options.task,
        options.column_types,
        options.class_names,
        options.unlabelled,
        ids,
    )
    labelled = target.is_labelled
    if required and not labelled.any():
        raise ValueError(
            f'{parser.sheet.name}: the target {listing(names)} is empty in '
            f'every row. Fill it in for the rows to learn from.'
        )
    target.store(data, options.keep_types)
    if target.class_names is not None:
        warn_of_spellings(names[0], target.class_names, notes)
    notes.append(target.describe())
    masks = {p: m & labelled for p, m in (parts or {}).items()}
    for part, mask in (masks or {'train': labelled}).items():
        if part == 'train' or mask.any():
            data[f'{part}_mask'] = torch.from_numpy(mask)
    if masks and required and not masks['train'].any():
        raise ValueError(
            f'The split marks no row with a known {listing(names)} as train. '
            f'Mark the rows to learn from.'
        )
    if masks:
        sizes = ', '.join(f'{m.sum():,} {part}' for part, m in masks.items())
        notes.append(f'The split of the known rows is {sizes}.')
    return target


def _add_sample_weight(
    data: Data, parser: Parser, name: str, targets: list[str]
) -> None:
    if name in targets:
        raise ValueError(
            f'{quote(name)} cannot be both the target and the weight of its '
            f'row. Name another column.'
        )
    weights = parser.parse(name, 'number', strict=True)
    data.sample_weight = torch.tensor(weights.to_numpy(float))
    parser.notes.append(
        f'{quote(name)} is the weight of each row, and is not learnt from.'
    )
