"""Tests of whether a column is more than noise beside some responses."""

import numpy as np
import scipy.sparse
from scipy.stats import chi2

# Eighths, and both tails, as a few extreme values may hold all the signal.
_SHARES = 1 / 32, *(np.arange(1, 8) / 8), 31 / 32
_NUM_SHUFFLES = 40
_MIN_TERM_ROWS = 5


def whitened(responses: np.ndarray) -> np.ndarray:
    """Uncorrelated columns of variance 1, which span the same space."""
    centred = responses - responses.mean(0)
    basis, sizes, _ = np.linalg.svd(centred, full_matrices=False)
    return basis[:, sizes > 1e-4 * sizes.max()] * len(basis) ** 0.5


def group_codes(values: np.ndarray, is_category: bool) -> np.ndarray:
    """A group for each category or quantile, with the gaps in group 0."""
    gaps = np.isnan(values)
    if not is_category and not gaps.all():
        edges = np.quantile(values[~gaps], _SHARES)
        # A value that many rows share gets a group of its own.
        values = edges.searchsorted(values) + edges.searchsorted(
            values, 'right'
        )
    return np.where(gaps, 0, values + 1).astype(np.int64)


def between_groups(
    codes: np.ndarray, responses: np.ndarray
) -> tuple[float, int]:
    """The sum of squares between groups, and its degrees of freedom.

    For noise beside whitened ``responses`` it follows a chi-squared law.
    """
    counts = np.bincount(codes)
    squares = sum(
        (np.bincount(codes, column) ** 2 / counts.clip(1)).sum()
        for column in responses.T
    )
    return squares, (np.count_nonzero(counts) - 1) * responses.shape[1]


def p_value(squares: float, freedom: int) -> float:
    return float(chi2.sf(squares, freedom)) if freedom else 1.0


def text_excess(
    terms: scipy.sparse.csr_array,
    responses: np.ndarray,
    generator: np.random.Generator,
) -> float:
    """By how many standard deviations a text beats its shuffled copies.

    That is the larger of two figures: for all terms together, and for the one
    that says most, as a rare keyword would be lost among the others.
    """
    if not responses.size or not terms.nnz:
        return 0.0
    by_term = terms.T.tocsr()
    norms = by_term.power(2).sum(1)
    common = np.diff(by_term.indptr) >= _MIN_TERM_ROWS

    def statistics(rows: np.ndarray) -> tuple[float, float]:
        squares = np.square(by_term @ rows).sum(1)
        return squares.sum(), (squares[common] / norms[common]).max(initial=0)

    null = np.array(
        [
            statistics(generator.permutation(responses))
            for _ in range(_NUM_SHUFFLES)
        ]
    )
    excess = statistics(responses) - null.mean(0)
    # The floor keeps rounding from counting where all rows are alike.
    spread = null.std(0) + 1e-4 * null.mean(0) + 1e-6
    return float((excess / spread).max())
