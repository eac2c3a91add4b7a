import numpy as np
import pandas as pd
import pytest
import torch
from scipy.sparse import csr_array

from bestow_pyg.data.columns.features import Features
from bestow_pyg.features.pairs.ends import EndSchema, Profiles
from bestow_pyg.features.pairs.products import row_dots, strongest_product
from bestow_pyg.features.pairs.walks import Walks, WalkSettings


def sparse(rows, columns, seed=0):
    values = np.random.default_rng(seed).integers(-6, 4, (rows, columns))
    return values.clip(0).astype('f')


@pytest.mark.parametrize('k', [1, 7, 100])
def test_the_strongest_product_keeps_the_largest_free_entries(k):
    left, right, barred = sparse(30, 9), sparse(9, 40, 1), sparse(30, 40, 2)
    matrices = [*map(csr_array, (left, right, barred))]
    found = strongest_product(*matrices[:2], k, matrices[2]).toarray()
    whole = left @ right * (barred == 0)
    assert ((found == whole) | (found == 0)).all()
    assert np.array_equal(np.sort(found)[:, -k:], np.sort(whole)[:, -k:])
    assert (found > 0).sum(1).max() <= k


def test_a_hubs_row_is_sampled():
    rows = csr_array(np.random.default_rng(0).random((2, 50_000)))
    found = row_dots(rows, rows, np.array([[0], [1]]))[0]
    assert found == pytest.approx(12_500, rel=0.05)
    assert found != pytest.approx((rows @ rows.T)[0, 1], rel=1e-4)


def test_walks_equal_the_dense_powers():
    a = np.triu(sparse(30, 30) > 1, 1).astype('f')
    a += a.T
    degree = a.sum(1)
    s = a / np.sqrt(np.outer(degree, degree))
    powers = {n: np.linalg.matrix_power(s, n) for n in range(2, 17)}
    settings = WalkSettings(30, 8, 0)
    pairs = np.stack(np.triu(1 - a, 1).nonzero())
    walks = Walks(csr_array(a), settings, False, torch.device('cpu'))
    found = walks.columns(pairs)
    cosines = powers[2] / np.sqrt(np.outer(*[np.diag(powers[2])] * 2))
    near = found['nodes like the source at the other end, 2-norm']
    np.testing.assert_allclose(near**2, (cosines**2 @ a)[*pairs], 1e-4)
    expected = {f'walks of {n}': powers[n] + 1e-9 for n in range(2, 7)} | {
        'walks decayed by 0.95': sum(0.95**n * x for n, x in powers.items()),
        'common neighbours': 1 + a @ a,
        'Adamic-Adar': 1 + a / np.log(degree.clip(2)) @ a,
        'resource allocation': 1 + a / degree @ a,
        'source returns of 4': np.diag(powers[4])[:, None] + 0 * a,
        'target degree': 1 + degree + 0 * a,
    }
    for name, values in expected.items():
        np.testing.assert_allclose(
            np.exp(found[name]), values[tuple(pairs)], 1e-4, err_msg=name
        )


def test_likeness_of_rare_levels_and_of_numbers():
    price = np.arange(1200.0)
    table = pd.DataFrame({'zip': [f'z{i // 2}' for i in range(1200)]})
    features = Features.read(
        1200, None, table.assign(price=price), None, {'zip': 'category'}
    )
    end = EndSchema.fit(features).encode(features)
    found = end.likeness(np.array([[1198, 1197], [1199, 1199]]))
    assert found['shared zip'].tolist() == [1, 0]
    gaps = found['gap in numbers 0'] * price.std()
    np.testing.assert_allclose(gaps, [1, 2], 1e-3)
    links = csr_array(np.isin(np.arange(1200), [0, 4])[None].astype('f'))
    found = Profiles(end, links).likeness(np.array([[0], [5]]), 'source')
    assert found["source's links: shared zip"] == 0.5
    gap = found["source's links: gap in numbers 0"] * price.std()
    assert gap == pytest.approx(3, rel=1e-3)
