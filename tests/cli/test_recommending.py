"""``bestow fit --recommend``, and the commands on its run."""

import pandas as pd
import pytest

from bestow_pyg import LinkEnsemble
from tests.cli.running import BARE, bestow, succeed
from tests.links.recommending.shops import shop

ASK = '--events orders --by customer_id --recommend product_id --horizon 20D'
QUICK = '--preset fast --learners linear'


@pytest.fixture(scope='module')
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp('recommending')
    (folder / 'shop').mkdir()
    for name, frame in shop(1500).items():
        frame = frame.replace({'c7': '=2+3', 'c8': '007'})
        frame = frame.rename(columns={'region': '<b>region'})
        frame.to_csv(folder / 'shop' / f'{name}.csv', index=False)
    return folder


@pytest.fixture(scope='module')
def printed(folder):
    return succeed(
        f'fit {folder}/shop {ASK} {QUICK} --top 3 --out {folder}/run'
    )[0]


def test_a_run_has_the_models_recommendations_as_text(folder, printed):
    written = pd.read_csv(
        folder / 'run/recommendations.csv', dtype={'source': str}
    )
    found = LinkEnsemble.load(folder / 'run').recommend(folder / 'shop')
    assert len(found) == 900
    assert {"'=2+3", '007'} < {*written['source']}
    written['source'] = written['source'].str.lstrip("'")
    pd.testing.assert_frame_equal(written, found, check_dtype=False)
    assert not (folder / 'run/predictions.csv').exists()


def test_the_output_and_the_report_have_the_figures(folder, printed):
    model = LinkEnsemble.load(folder / 'run')
    page = (folder / 'run/report.html').read_text()
    shares = [f'{x:.1%}' for x in (model.candidate_recall_, model.coverage_)]
    scores = [f'{x:#.4g}' for x in (model.score_, *model.baselines_.values())]
    for text in page, printed:
        assert all(x in text for x in (*shares, *scores, *model.baselines_))
    assert page.startswith('<!doctype html>')
    assert '&lt;b&gt;region' in page
    assert '<b>' not in page
    assert '=2+3' not in page


def test_predict_recommends_on_a_later_source(folder, printed, monkeypatch):
    monkeypatch.chdir(folder)
    succeed('predict run shop --top 5 --no-repeats --as-of 2024-03-01')
    found = pd.read_csv('recommendations.csv')
    orders = pd.read_csv('shop/orders.csv')
    had = found.merge(
        orders, left_on=['source', 'target'], right_on=[*orders][:2]
    )
    assert len(found) == 1500
    assert had['ordered_at'].min() > '2024-03-01'


def test_one_file_is_enough_and_another_run_replaces_it(folder, tmp_path):
    orders = folder / 'shop/orders.csv'
    source = f'{orders} --out {tmp_path}/run'
    succeed(f'fit {source} {ASK} {QUICK}')
    succeed(f'predict {tmp_path}/run {orders} --out {tmp_path}/x.csv')
    first = (tmp_path / 'run/recommendations.csv').read_text()
    assert (tmp_path / 'x.csv').read_text() == first
    succeed(
        f'fit {source} {BARE} --overwrite',
        *['--events', 'orders', '--by', 'customer_id', '--horizon', '20D'],
    )
    assert not (tmp_path / 'run/recommendations.csv').exists()


@pytest.mark.parametrize(
    ('command', 'message'),
    [
        (f'fit shop {ASK} --how sum', '--how does not apply'),
        (f'fit shop {ASK} --no-use-time', '--no-use-time does not apply'),
        (f'fit shop edges.csv {ASK}', 'An edge file does not apply'),
        (f'fit shop {ASK} --top 500 --out other', 'only 200 targets'),
        ('fit shop --recommend product_id', 'needs --events, --by'),
        ('fit shop --target kind --top 3', '--top needs --recommend'),
        ('predict run shop --threshold 0.5 --out x.csv', '--threshold is not'),
        ('explain run shop', 'for those are bestow predict and'),
    ],
)
def test_what_does_not_apply_is_refused(
    folder, printed, monkeypatch, command, message
):
    monkeypatch.chdir(folder)
    status, _, error = bestow(*command.split())
    assert status
    assert message in ' '.join(error.split())
