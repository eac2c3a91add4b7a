import numpy as np
import pandas as pd
import pytest
import torch

from bestow_pyg import EventLabels, Table, read_database
from bestow_pyg.features.paths.plan import HalfLives
from bestow_pyg.features.paths.screen import _forward_selection, standardised
from tests.toys import trainer


@pytest.mark.parametrize('half_life', [5.0, 500.0])
def test_a_steady_rate_gives_a_steady_sum(half_life):
    events, times = np.arange(0.05, 400, 0.1), np.array([70.0, 100, 400])
    ages = times[:, None] - events
    sums = np.where(ages >= 0, 0.5 ** (ages / half_life), 0).sum(1)
    shares = HalfLives((), start=0.0).recorded(half_life, times)
    assert sums / shares == pytest.approx(10 * half_life / np.log(2), rel=1e-3)
    assert (HalfLives(()).recorded(half_life, times) == 1).all()


def test_forward_selection_passes_over_near_copies_and_noise():
    rng = np.random.default_rng(0)
    strong, weak, *noise = rng.normal(size=(6, 2000))
    x = np.column_stack([strong + 0.1 * noise[0], strong, noise[1], weak])
    y = (3 * strong + weak + noise[2])[:, None]
    x, y = (standardised(torch.from_numpy(each)) for each in (x, y))
    assert _forward_selection(x, y, 4) == [1, 3]


def test_the_rare_level_that_a_question_names_gets_its_own_history():
    rng, size = np.random.default_rng(0), 9000
    buyer = rng.integers(150, size=size)
    is_rare = (buyer < 40) & (rng.random(size) < 0.08)
    common = rng.choice(list('abcdefghijkl'), size)
    orders = pd.DataFrame(
        {
            'buyer': buyer,
            'day': np.sort(rng.uniform(0, 300, size)),
            'aisle': np.where(is_rare, 'fish', common),
        }
    )
    where = [('aisle', '==', 'fish')]
    data = read_database(
        {'orders': Table(orders, time='day')},
        labels=EventLabels('orders', by='buyer', horizon=30, where=where),
    )
    model = trainer(num_layers=1).fit(data)
    importance = model.feature_importance(data, num_repeats=5)
    assert importance['column'][0] == 'orders.aisle'
    assert model.score_ > 0.9
