"""The public class: its answers, its errors and its saved form."""

import itertools
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.tree import DecisionTreeClassifier
from torch_geometric.data import Data

from bestow_pyg import LinkEnsemble, StackedEnsemble
from bestow_pyg.learners.common.timer import Timer
from bestow_pyg.links.missing import question
from bestow_pyg.links.model import LinkModel
from tests.links.graphs import communities, ensemble, shop


@pytest.fixture(scope='module')
def model():
    return ensemble().fit(shop())


def as_pairs(table):
    users = table['source'].str[1:].astype(int)
    return torch.tensor(np.stack([users, table['target'] - 1000]))


def test_recommendations_are_the_best_unlinked_pairs(model, monkeypatch):
    found = model.recommend()
    assert [*found] == ['source', 'target', 'rank', 'score']
    assert found['rank'].tolist() == [*range(1, 11)] * 150
    scores = model.score_pairs(as_pairs(found))
    np.testing.assert_allclose(found['score'], scores, atol=1e-6)
    every = torch.cartesian_prod(torch.arange(150), torch.arange(90)).T
    is_free = torch.ones(150, 90, dtype=torch.bool)
    is_free[tuple(shop()['rates'].edge_index)] = False
    assert is_free[tuple(as_pairs(found))].all()
    scores = torch.zeros(150, 90)
    scores[is_free] = model.score_pairs(every[:, is_free.flatten()])
    best = scores.topk(10).values.flatten().numpy()
    assert np.isclose(found['score'], best, atol=1e-6).mean() > 0.9
    monkeypatch.setattr(question, '_CHUNK_SOURCES', 40)
    pd.testing.assert_frame_equal(model.recommend(), found)


def test_a_target_is_recommended_again_only_if_the_data_repeats(model):
    def count_linked(data=None, **options):
        pairs = as_pairs(model.recommend(data, ['u0', 'u1'], **options))
        edges = shop()['rates'].edge_index
        return int((pairs[:, :, None] == edges[:, None]).all(0).sum())

    twice = shop()
    twice['rates'].edge_index = twice['rates'].edge_index.repeat(1, 2)
    assert count_linked() == count_linked(twice, repeats=False) == 0
    assert count_linked(twice) == count_linked(repeats=True) > 0


def test_chunks_share_the_columns_of_the_links(model, monkeypatch):
    monkeypatch.setattr(question, '_CHUNK_SOURCES', 50)
    found, edges = model.recommend(repeats=True), shop()['rates'].edge_index
    rows, places = (
        (as_pairs(found)[:, :, None] == edges[:, None]).all(0).nonzero().T
    )
    assert len(rows) > 100
    expected = model.score_pairs(edges)[places]
    np.testing.assert_allclose(
        found['score'].to_numpy()[rows], expected, atol=1e-6
    )


def test_many_pairs_are_scored_in_chunks(model, monkeypatch):
    pairs = as_pairs(model.recommend(sources=['u0', 'u1']))
    expected = model.score_pairs(pairs)
    monkeypatch.setattr('bestow_pyg.links.model._CHUNK_PAIRS', 7)
    torch.testing.assert_close(model.score_pairs(pairs), expected)


def test_a_new_source_gets_a_full_list(model):
    data = shop()
    data['user'].node_id, data['user'].num_nodes = [*range(151)], 151
    assert len(model.recommend(data, [150])) == 10
    assert model.recommend(sources=[]).empty
    assert model.score_pairs(torch.empty(2, 0)).shape == (0,)


def test_the_leaderboard_has_the_learners_and_the_baselines(model):
    scores = model.leaderboard().set_index('candidate')['score']
    assert scores['ensemble'] == model.score_ > 0.85
    assert scores[[*model.baselines_]].to_dict() == model.baselines_
    assert 'lightgbm' in scores
    assert model.metric_ == 'roc_auc'


def test_saved_pickled_and_cloned_models_answer_the_same(model, tmp_path):
    model.save(tmp_path)
    loaded, expected = LinkEnsemble.load(tmp_path), model.recommend()
    for other in loaded, pickle.loads(pickle.dumps(model)):
        pd.testing.assert_frame_equal(other.recommend(), expected)
        assert other.notes_ == model.notes_
        assert other.leaderboard().equals(model.leaderboard())
    assert clone(model).fit(shop()).recommend().equals(expected)
    with pytest.raises(ValueError, match=r'LinkEnsemble\.load'):
        StackedEnsemble.load(tmp_path)


def test_a_saved_graph_keeps_every_kind_of_column(tmp_path):
    data, rows = communities(), np.arange(200)
    data.x = torch.eye(10, 300)[rows % 10].to_sparse()
    data.text = [f'group {i % 10}' for i in rows]
    data.node_id = pd.MultiIndex.from_arrays(
        [rows // 7, rows % 7], names=['a', 'b']
    )
    data.table = pd.DataFrame(
        {
            'club': pd.Categorical(np.where(rows % 3, rows % 10, None)),
            'age': pd.array(np.where(rows % 5, rows, None), 'Int64'),
            'since': pd.date_range('2020', periods=200, tz='Asia/Tokyo'),
        }
    )
    data.edge_weight = data.edge_index.sum(0) % 3 + 1.0
    model = ensemble().fit(data)
    model.save(tmp_path)
    loaded = LinkEnsemble.load(tmp_path)
    pd.testing.assert_frame_equal(loaded.recommend(), model.recommend())
    assert loaded.recommend(sources=[(1, 2)])['source'][0] == (1, 2)


def test_a_second_fit_resumes_from_the_checkpoints(tmp_path, monkeypatch):
    model = ensemble(checkpoint_dir=tmp_path).fit(shop())
    monkeypatch.setattr('lightgbm.Dataset', None)
    assert clone(model).fit(shop()).score_ == model.score_


def test_the_time_limit_cuts_the_work_short(monkeypatch):
    # A second passes at each look at the clock, so the machine has no say.
    seconds = itertools.count()
    monkeypatch.setattr(Timer.clock, 'now', lambda: next(seconds))
    monkeypatch.setattr(Timer.clock, 'wait', lambda event, _: event.wait())
    data = communities(300, inside=0.3)

    def fit(limit):
        start = next(seconds)
        model = LinkEnsemble('fast', time_limit=limit, n_jobs=1, verbose=False)
        return model.fit(data).score_, next(seconds) - start

    _, whole = fit(10**6)
    score, spent = fit(0.6 * whole)
    assert spent < 0.85 * whole
    assert score > 0.9


def test_a_quicker_preset_answers_if_the_slow_one_runs_out_of_time(
    monkeypatch,
):
    fit = LinkModel.fit

    def fit_only_fast(graph, question, table, request, ends):
        if not request.context.arguments.preset.quick:
            raise TimeoutError
        return fit(graph, question, table, request, ends)

    monkeypatch.setattr(LinkModel, 'fit', fit_only_fast)
    limited = LinkEnsemble('best', time_limit=600, verbose=False).fit(shop())
    assert limited.score_ == ensemble().fit(shop()).score_
    assert "of the preset 'fast'" in limited.notes_[-1]


def test_the_warnings_of_a_learner_reach_the_user():
    class Noisy(DecisionTreeClassifier):
        def fit(self, x, y, sample_weight=None):
            warnings.warn('mine', stacklevel=1)
            return super().fit(x, y, sample_weight)

    with pytest.warns(UserWarning, match='mine'):
        ensemble(learners=[Noisy(max_depth=2)]).fit(shop())


def test_arrays_that_are_not_read_are_named():
    data = communities()
    data.colour, data.x = torch.arange(200), torch.ones(200, 1)
    assert 'Not read: data.colour' in ensemble().fit(data).notes_[0]


def test_a_gpu_gives_the_same_scores(model, gpu):
    on_gpu = ensemble(device=gpu).fit(shop())
    assert on_gpu.score_ == pytest.approx(model.score_, abs=0.03)
    assert on_gpu.score_pairs([[0], [0]]).device.type == 'cpu'


def no_edges():
    data = shop()
    data['rates'].edge_index = torch.empty(2, 0, dtype=torch.long)
    return data


def complete():
    return Data(edge_index=torch.ones(12, 12).nonzero().T, num_nodes=12)


def few():
    return Data(edge_index=complete().edge_index[:, :20], num_nodes=12)


@pytest.mark.parametrize(
    ('call', 'message'),
    [
        (lambda m: m.recommend(sources=['u1', 'x']), r"unknown ids \['x'\]"),
        (lambda m: m.recommend(sources=[True]), 'is a mask'),
        (lambda m: m.score_pairs([[0], [90]]), 'unknown target 90'),
        (lambda m: m.score_pairs([[-1], [0]]), 'unknown source -1'),
        (lambda m: m.score_pairs([['u1'], ['i']]), r'\[2, E\] positions'),
        (lambda m: m.score_pairs(torch.ones(3, 2).long()), r'shape \[3, 2\]'),
        (lambda m: m.score_pairs([[0], [0]], time=3), 'links have no times'),
        (lambda m: m.recommend(communities()), 'expected a HeteroData'),
        (lambda m: m.evaluate(shop()), 'no labelled links'),
        (lambda m: ensemble(top=91).fit(shop()).recommend(), 'only 90 targ'),
        (lambda m: ensemble(top=0).fit(shop()), 'Expected top'),
        (lambda m: ensemble().fit(no_edges()), 'has no edges'),
        (lambda m: ensemble().fit(shop(), 'buys'), 'one of the relations'),
        (lambda m: ensemble().fit(few()), 'at least 30'),
        (lambda m: ensemble().fit(complete()), 'no non-links'),
        (lambda m: ensemble().fit([few(), few()]), 'Expected one graph'),
        (lambda m: ensemble().fit(pd.DataFrame()), 'Expected a Data'),
        (lambda m: LinkEnsemble('paper').fit(shop()), 'Expected preset'),
        (lambda m: StackedEnsemble().fit(few()), 'use LinkEnsemble'),
        (lambda m: StackedEnsemble().fit(shop()), 'use LinkEnsemble'),
    ],
)
def test_bad_input_is_named(model, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(model)


def test_an_unfitted_model_says_so():
    with pytest.raises(NotFittedError):
        LinkEnsemble().recommend()
