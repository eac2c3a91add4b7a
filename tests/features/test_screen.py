"""Useless columns are left out, and no useful one is."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.stats
import torch

from bestow_pyg import StackedEnsemble
from bestow_pyg.features.screen.association import (
    between_groups,
    group_codes,
    whitened,
)
from tests import toys
from tests.toys import FULL, graph, table_graph, trainer

SIZE = 900
LINEAR = replace(FULL, learners=('linear',))


def names(seed=0):
    letters = np.random.default_rng(seed).choice([*'abcdefghij'], (SIZE, 2, 5))
    return [' '.join(map(''.join, name)) for name in letters]


def with_noise(data, count=8):
    noise = np.random.default_rng(5).normal(size=(count, SIZE))
    data.table = data.table.assign(**{f'z{i}': z for i, z in enumerate(noise)})
    return data


def columns_read(data, learners=None, preset=LINEAR):
    model = trainer(learners, preset=preset, num_layers=1).fit(data)
    return set(model.fitted_.schema.types)


def test_the_statistic_is_that_of_an_analysis_of_variance():
    rng = np.random.default_rng(0)
    x, y = (rng.random(200) < 0.95).astype(float), rng.normal(size=200)
    codes = group_codes(x, is_category=False)
    squares, freedom = between_groups(codes, whitened(y[:, None]))
    assert freedom == 1
    assert squares == pytest.approx(200 * scipy.stats.pearsonr(x, y)[0] ** 2)


def test_names_ids_and_noise_change_no_answer(tmp_path):
    plain, data = table_graph(SIZE), with_noise(table_graph(SIZE))
    data.table = data.table.assign(
        owner=names(), agent=[f'A{row % 101}' for row in range(SIZE)]
    )
    plain.table = plain.table.drop(columns='noise')
    model = trainer().fit(data)
    assert any('Not used' in note and 'z0' in note for note in model.notes_)
    assert torch.equal(model.predict(), trainer().fit(plain).predict())
    model.save(tmp_path)
    assert torch.equal(
        StackedEnsemble.load(tmp_path).predict(plain), model.predict()
    )


def test_noise_in_x_is_left_out_and_keeps_its_place():
    data = graph(size=SIZE)
    noise = torch.randn(SIZE, 6, generator=torch.Generator().manual_seed(0))
    data.x = torch.cat([noise, data.x], dim=1)
    model = trainer().fit(data)
    assert model.fitted_.schema.x_columns[:2] == (6, 7)
    found = model.feature_importance(
        data, data.test_mask, columns=['x[0]', 'x[7]'], num_repeats=1
    ).set_index('column')['importance']
    assert found['x[0]'] == pytest.approx(0, abs=1e-5) and found['x[7]'] > 0.2


def test_a_column_that_speaks_only_of_the_neighbours_stays():
    data = with_noise(table_graph(SIZE))
    source, target = data.edge_index
    z = torch.tensor(data.table['z0'].to_numpy()).float()
    data.y = data.y.index_add(0, source, z[target])
    assert columns_read(data) == {'size', 'kind', 'z0'}


def test_two_columns_that_speak_only_together_stay():
    data = with_noise(table_graph(SIZE), 4)
    signs = np.sign(data.table['z0'] * data.table['z1']).to_numpy()
    data.y = data.y / 2 + 2 * torch.tensor(signs).float()
    assert {'z0', 'z1'} <= columns_read(data)


def test_many_weak_columns_stay():
    data = with_noise(table_graph(SIZE), 60)
    total = data.table.filter(like='z').drop(columns='size').sum(axis=1)
    data.y = data.y + torch.tensor(total.to_numpy()).float() / 4
    assert len(columns_read(data)) == 63


def test_a_rare_keyword_keeps_a_text_in_a_few_columns():
    data, marked = table_graph(SIZE), torch.arange(SIZE) % 31 == 0

    data.y = torch.tensor(3 * data.table['size'].to_numpy()) + 4 * marked
    notes = toys.texts(torch.zeros(SIZE))
    data.table = data.table.assign(
        owner=names(),
        note=[
            x + ' urgent' * int(m) for x, m in zip(notes, marked, strict=True)
        ],
    )
    schema = trainer(num_layers=1).fit(data).fitted_.schema
    assert 'note' in schema.types and 'owner' not in schema.types
    assert schema.text_tfidf.components.shape[1] == 8


def test_names_alone_leave_the_graph_to_answer():
    data = graph('multiclass', SIZE)
    data.x, data.text = None, names()
    model = trainer().fit(data)
    assert not model.fitted_.schema.uses_text
    assert toys.accuracy(model, data) > 0.9


def test_only_training_labels_decide():
    data = with_noise(table_graph(SIZE))
    z = torch.tensor(data.table['z0'].to_numpy()).float()
    data.y = torch.where(data.train_mask, data.y, 10 * z)
    assert 'z0' not in columns_read(data)


def test_the_switch_and_a_learner_of_ones_own_keep_every_column():
    data = with_noise(table_graph(SIZE))
    off = replace(LINEAR, column_screen=False)
    assert columns_read(data, preset=off) == set(data.table)
    assert columns_read(data, [toys.Spy()]) == set(data.table)


def test_a_few_extreme_values_are_a_group_of_their_own():
    rng = np.random.default_rng(0)
    x = rng.normal(size=640)
    is_extreme = x > np.quantile(x, 31 / 32)
    y = rng.normal(size=640) + is_extreme
    squares, _ = between_groups(group_codes(x, False), whitened(y[:, None]))
    assert squares >= 640 * scipy.stats.pearsonr(is_extreme, y)[0] ** 2
