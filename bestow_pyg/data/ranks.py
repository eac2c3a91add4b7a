"""Numeric columns on one scale, for comparing a node with another."""

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from bestow_pyg.data.blocks import Block

MAX_COMPARED_COLUMNS = 32


def ranked_columns(features: list[Block]) -> list[np.ndarray]:
    """The narrow blocks' columns, made normal, with gaps at the centre."""
    columns = []
    for block in features:
        if block.kind == 'number' and block.width <= MAX_COMPARED_COLUMNS:
            for column in block.values.T.cpu().numpy():
                ranks = rankdata(column, nan_policy='omit')
                shares = ranks / (np.isfinite(ranks).sum() + 1)
                columns.append(np.nan_to_num(ndtri(shares)).astype(np.float32))
    return columns
