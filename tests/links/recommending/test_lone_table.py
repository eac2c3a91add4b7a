"""One table of events, whose ends have no tables of their own."""

import numpy as np
import pandas as pd
import pytest

from bestow_pyg import LinkEnsemble, Predictor


def events(spell, has_loops=False):
    rng = np.random.default_rng(0)
    first = rng.integers(100, size=3000)
    second = (first + 10 * rng.integers(1 - has_loops, 10, size=3000)) % 100
    return pd.DataFrame(
        {
            'sender': [*map(spell, first)],
            'receiver': [*map(spell, second)],
            'at': pd.date_range('2024-01-01', periods=3000, freq='h'),
        }
    )


def fit(frame):
    model = LinkEnsemble('fast', verbose=False)
    return model.fit(frame, source='sender', target='receiver', horizon='14D')


@pytest.mark.parametrize('spell', [int, 'u{}'.format])
def test_nobody_is_recommended_to_themselves(spell):
    frame = events(spell)
    model = fit(frame)
    found = model.recommend()
    assert len(found) == 1000
    assert (found['source'] != found['target']).all()
    pd.testing.assert_frame_equal(model.recommend(frame), found)
    predictor, new = Predictor(model, frame), spell(500)
    predictor.update(frame[-1:].assign(receiver=new))
    assert len(predictor.predict({'source': [new]})) == 10
    with pytest.raises(ValueError, match='fitted on events'):
        model.evaluate(frame)


def test_users_and_items_that_share_numbers_stay_apart():
    model = fit(events(int, has_loops=True))
    assert len(model.table_options_.value_tables) == 2
