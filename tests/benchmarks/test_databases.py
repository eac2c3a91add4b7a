import pandas as pd
import pytest

from benchmarks import databases, graphs


@pytest.mark.parametrize(
    ('name', 'task'),
    [
        ('hgb_imdb', 'genres'),
        ('rel_f1', 'driver-top3'),
        ('bitcoin_otc', 'rating_negative'),
    ],
)
def test_the_splits_have_their_published_sizes(real_graphs, name, task):
    found = databases.describe_task(name, task)
    store = databases.load(name, task)[found['predicted']]
    for part, rows in graphs.describe(name)['tasks'][task]['rows'].items():
        assert store[f'{part}_mask'].sum() == rows


def test_frozen_hides_all_but_the_labels(real_graphs):
    data = databases.load('rel_f1', 'driver-dnf', 'frozen')
    cutoff = pd.Timestamp('2010-01-01').timestamp()
    late = [name for name, t in data.time_dict.items() if t.max() > cutoff]
    assert late == ['labels']
    assert data.num_nodes - data['labels'].num_nodes == 74_058
    waits = data['labels'].known_at - data['labels'].time
    assert waits.unique().tolist() == [30 * 86_400]
