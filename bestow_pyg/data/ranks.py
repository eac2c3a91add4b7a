"""Numeric columns on one scale, for comparing a node with another."""

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from bestow_pyg.data.blocks import Block


def ranked_columns(features: list[Block], max_width: int) -> list[np.ndarray]:
    """The narrow blocks' columns, made normal, with gaps at the centre."""
    columns = []
    for block in features:
        if block.kind == 'number' and block.width <= max_width:
            for column in block.values.T.cpu().numpy():
                ranks = rankdata(column, nan_policy='omit')
                shares = ranks / (np.isfinite(ranks).sum() + 1)
                columns.append(np.nan_to_num(ndtri(shares)).astype(np.float32))
    return columns
