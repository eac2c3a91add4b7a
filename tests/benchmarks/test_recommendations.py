"""The benchmarks of recommendations, and their peers."""

import numpy as np
import pytest

from benchmarks.links import recommendation_scale, recommendations


@pytest.fixture(scope='module')
def log():
    task = recommendations.TASKS['shop']
    return recommendations.Log(task, task.read()['orders'])


def test_the_past_and_the_test_share_no_event(log):
    later = log.ends[:, (log.age < 0) & (log.age >= -1)]
    assert log.past(0).ends.shape[1] == (log.age >= 0).sum()
    lists = np.full((len(log.ids[0]), 10), len(log.ids[1]))
    for source in np.unique(later[0]):
        own = np.unique(later[1, later[0] == source])[:10]
        lists[source, : len(own)] = own
    assert log.score(lists, 0) == pytest.approx(1)


@pytest.mark.filterwarnings('ignore')
@pytest.mark.parametrize(
    'method',
    [
        'fast',
        'own_history',
        'item_neighbours',
        pytest.param('als', marks=pytest.mark.slow),
        pytest.param('lightgcn', marks=pytest.mark.slow),
    ],
)
def test_a_method_beats_the_popular(method):
    if method in ('item_neighbours', 'als'):
        pytest.importorskip('implicit')
    own, popular = (
        recommendations.run('shop', x) for x in (method, 'popular')
    )
    assert own[0]['test'] > 1.5 * popular[0]['test']


def test_every_generated_source_gets_ten(tmp_path):
    table = recommendation_scale.main(
        ['--share', '0.002', '--out', str(tmp_path)]
    )
    assert table['recommendations'][0] == 10_000
