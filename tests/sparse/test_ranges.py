"""Matrices that are built a range of rows at a time."""

import numpy as np
import pytest
import torch

from bestow_pyg.sparse import Adjacency, Operator, csr, neighbour_extremes
from bestow_pyg.sparse.locality import local_order
from bestow_pyg.utils.workspace import Workspace

SIZE = 60
GENERATOR = torch.Generator().manual_seed(0)
# The ids are strided, as in a file of pairs. The last nodes have no edge.
EDGE_INDEX = torch.randint(SIZE - 5, (900, 2), generator=GENERATOR).T
WEIGHT = torch.randint(4, [900], generator=GENERATOR) / 2
X = torch.rand(SIZE, 5, generator=GENERATOR)


@pytest.fixture(autouse=True)
def small_budget(tmp_path, monkeypatch):
    monkeypatch.setattr('bestow_pyg.sparse.edges._CHUNK_NUMBERS', 37)
    monkeypatch.setattr(csr, '_MAX_COPIED_IDS', 0)
    with Workspace('1KiB', tmp_path).entered() as space:
        space.stored_bytes, space.working_bytes = 0, 4000
        yield


def dense(weight, directed):
    matrix = torch.zeros(SIZE, SIZE).index_put_(
        (EDGE_INDEX[1], EDGE_INDEX[0]),
        torch.tensor(1.0) if weight is None else weight,
        accumulate=weight is not None,
    )
    return matrix if directed else matrix.maximum(matrix.T)


@pytest.mark.parametrize('directed', [False, True])
@pytest.mark.parametrize('weight', [None, WEIGHT])
def test_ranges_of_rows_give_the_matrix(weight, directed):
    made = Adjacency.simple(
        EDGE_INDEX, weight, SIZE, directed=directed, device='cpu'
    )
    expected = dense(weight, directed)
    assert made.rowptr.dtype == made.col.dtype == torch.int32
    assert torch.equal(made.col.long(), expected.nonzero()[:, 1])
    assert torch.equal(made.to_torch(torch.float32).to_dense(), expected)
    reverse = made.transposed().to_torch(torch.float32).to_dense()
    assert torch.equal(reverse, expected.T)
    assert torch.equal(made.lacks_loop, expected.diag() == 0)
    assert torch.equal(made.row_sums, expected.sum(1).double())
    assert torch.equal(made.column_sums, expected.sum(0).double())


def test_entries_past_int32_get_a_wider_pointer(monkeypatch):
    monkeypatch.setattr(csr, 'MAX_SIZE', 200)
    made = Adjacency.simple(
        EDGE_INDEX, None, SIZE, directed=True, device='cpu'
    )
    made = made._with_order(local_order(made.rowptr, made.col))
    expected = dense(None, True)
    for each, matrix in (made, expected), (made.transposed(), expected.T):
        assert (
            each.rowptr.dtype
            == each.renumbered.adjacency.rowptr.dtype
            == torch.int64
        )
        assert each.col.dtype == torch.int32
        for x in X, X[:, :1]:
            sums = Operator(each, 1.0, 1.0, 0.0, 0.0).run(x, 1)
            torch.testing.assert_close(sums, matrix @ x)
    highest = (expected[:, :, None] * X).amax(1)
    assert torch.equal(neighbour_extremes(made, X)[1].nan_to_num(), highest)


def test_the_kernels_reach_entries_past_int32(tmp_path):
    """The first 2^31 entries are a hole in a file, and no row has them."""
    start = 2**31
    col = np.memmap(tmp_path / 'col', np.int32, 'w+', shape=start + 3)
    col[start:] = 1, 2, 0
    rowptr = torch.tensor([0, 2, 3, 3]) + start
    step = Operator(
        Adjacency(rowptr, torch.from_numpy(col)), 1.0, 1.0, 0.0, 0.0
    )
    for x in X[:3], X[:3, :1]:
        expected = torch.stack([x[1] + x[2], x[0], 0 * x[0]])
        torch.testing.assert_close(step.run(x, 1), expected)


def test_no_range_passes_int32():
    counts = torch.full([1000], 2**27)
    ranges = [*csr._row_ranges(counts, 1e30)]
    assert (ranges[0][0], ranges[-1][1]) == (0, 1000)
    assert max(counts[first:stop].sum() for first, stop in ranges) < 2**31
