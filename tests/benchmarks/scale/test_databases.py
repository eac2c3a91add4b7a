import pandas as pd
import pytest

from benchmarks.scale import company, databases
from tests import miniatures


def test_the_company_has_its_stated_size_and_hubs():
    assert sum(rows for rows, _ in company.LAYOUT.values()) == 5_000_000
    frames = company.generate(0.01)
    assert len(frames) == 20
    assert len(frames['customers']) == 5_000
    shares = frames['order_lines']['products_id'].value_counts(normalize=True)
    assert shares.iloc[0] > 0.1


def test_the_shops_last_period_is_the_test():
    labels = databases.labelled_shop(0.001)['labels']
    assert labels['label'].count() == 100
    times = labels.groupby('split')['ordered_at']
    assert times.size()['test'] == 10
    assert times.min()['test'] - times.max()['train'] == pd.Timedelta('30D')


@pytest.mark.slow
@pytest.mark.parametrize('task', databases.TASKS)
def test_a_small_fit_learns_and_its_phases_add_up(task, tmp_path, monkeypatch):
    miniatures.shrink_presets(monkeypatch, learners=('linear',))
    databases.write(task, 0.002, tmp_path / task)
    found = databases.measure(task, tmp_path / task)
    assert found['test AUC'] > 0.7
    phases = [found[f'{x} s'] for x in ('reading', *databases.PHASES)]
    assert min(phases) >= 0
    assert sum(phases) <= found['CPU s'] + 1e-6


def test_a_finished_scale_is_not_run_again(tmp_path, monkeypatch):
    ran = []

    def run(task, scale, threads):
        ran.append(scale)
        return {'task': task, 'scale': scale}

    monkeypatch.setattr(databases, 'run', run)
    for scales in ('0.1', '1 0.1'):
        options = f'--tasks shop --scale {scales} --out {tmp_path}'
        table = databases.main(options.split())
    assert ran == table['scale'].tolist() == [0.1, 1]
