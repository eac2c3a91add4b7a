import numpy as np
import pytest
import scipy.sparse
import torch

from tests.toys import graph, plain, table_graph


@pytest.mark.parametrize(
    ('first', 'later'),
    [
        ([True, False], [1, 0]),
        ([True, False], ['t', 'f']),
        ([1, 2], ['1.0', '2.0']),
    ],
)
def test_a_category_in_another_spelling(first, later):
    data = table_graph()
    is_b = data.table['kind'] == 'b'
    data.table['kind'] = np.where(is_b, *first)
    data.column_types = {'kind': 'category'}
    model = plain().fit(data)
    data.table['kind'] = np.where(is_b, *later)
    assert torch.equal(model.predict(data), model.predict())


def test_a_scipy_matrix_as_x():
    data = graph()
    expected = plain().fit(data).predict()
    data.x = scipy.sparse.csr_matrix(data.x.numpy())
    assert torch.allclose(plain().fit(data).predict(data), expected)
