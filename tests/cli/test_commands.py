import html
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from bestow_pyg import StackedEnsemble
from tests.cli.running import bestow

COLUMN = '<img src=x onerror="document.title=1">[/b]$x^{$'
CLASSES = ['</table><script>document.title=1</script>', '=1+1']


@pytest.fixture(scope='module')
def orders(tmp_path_factory):
    """A fitted run, on orders whose class only their device gives away."""
    folder = tmp_path_factory.mktemp('orders')
    rng = np.random.default_rng(0)
    device = np.arange(240) // 8
    truth = np.array(CLASSES)[(rng.random(30) < 0.4).astype(int)[device]]
    nodes = pd.DataFrame(
        {
            'id': [f'{number:04}' for number in range(240)],
            COLUMN: rng.random(240),
            'device': device,
            'label': np.where(np.arange(240) % 4, truth, ''),
        }
    )
    nodes.to_csv(folder / 'nodes.csv', index=False, sep=';', decimal=',')
    status, _, err = bestow(
        *('fit', folder / 'nodes.csv', '--out', folder / 'run'),
        *('--target', 'Label', '--link-by', 'device', '--drop', 'device'),
        *('--preset', 'fast', '--metric', 'f1', '--pos-label', CLASSES[0]),
        '--report-rows',
    )
    assert status == 0, err
    assert "with their ids in 'id'" in err
    assert f'Read as number: {COLUMN!r}' in err
    return folder, nodes, np.char.replace(truth, '=1+', "'=1+")


def test_fit_answers_in_the_users_ids_and_names(orders):
    folder, nodes, truth = orders
    table = pd.read_csv(folder / 'run/predictions.csv', dtype={'id': str})
    assert table['id'].tolist() == nodes['id'].tolist()
    assert list(table)[2:] == [f'probability_{name}' for name in CLASSES]
    assert (table['prediction'] == truth)[::4].mean() > 0.9
    assert StackedEnsemble.load(folder / 'run').class_names_ == CLASSES


def test_a_memory_limit_changes_no_answer(orders, tmp_path):
    folder, out = orders[0], tmp_path / 'again.csv'
    command = 'predict', folder / 'run', folder / 'nodes.csv', '--out', out
    status, _, err = bestow(*command, '--memory-limit', 'plenty')
    assert status and 'Expected memory_limit' in err
    room = '--memory-limit', '20kB', '--work-dir', tmp_path / 'work'
    status, _, err = bestow(*command, *room)
    assert status == 0 and not os.listdir(tmp_path / 'work')
    assert out.read_bytes() == (folder / 'run/predictions.csv').read_bytes()
    command = 'explain', folder / 'run', folder / 'nodes.csv', '--quiet'
    assert bestow(*command, *room)[:2] == (0, bestow(*command)[1])


def test_fit_writes_parquet_in_place_of_an_earlier_csv(tmp_path):
    rows = pd.DataFrame({'id': [f'={x}' for x in range(90)], 'x': range(90)})
    rows.assign(y=rows['x'] % 7 + 0.5 * rows['x']).to_csv(
        tmp_path / 'rows.csv', index=False
    )
    run = tmp_path / 'run'
    command = 'fit', tmp_path / 'rows.csv', '--target', 'y', '--out', run
    command += '--learners', 'linear', '--no-importance'
    assert bestow(*command)[0] == 0
    expected = pd.read_csv(run / 'predictions.csv')
    status, out, _ = bestow(*command, '--parquet', '--overwrite')
    assert status == 0 and 'predictions.parquet' in out
    assert not (run / 'predictions.csv').exists()
    table = pd.read_parquet(run / 'predictions.parquet')
    assert table['id'].tolist() == rows['id'].tolist()
    assert table['prediction'].tolist() == pytest.approx(
        expected['prediction'].tolist()
    )


def test_predict_repeats_the_fit(orders, tmp_path):
    folder, out = orders[0], tmp_path / 'again.csv'
    bestow('predict', folder / 'run', folder / 'nodes.csv', '--out', out)
    pd.testing.assert_frame_equal(
        pd.read_csv(out), pd.read_csv(folder / 'run/predictions.csv')
    )


def test_predict_links_new_rows(orders, tmp_path):
    folder, nodes, truth = orders
    new = nodes[::8].assign(id=lambda rows: 'new' + rows['id'])
    path, out = tmp_path / 'later.parquet', tmp_path / 'later.csv'
    pd.concat([new, nodes]).iloc[:, ::-1].to_parquet(path, index=False)
    status, _, err = bestow('predict', folder / 'run', path, '--out', out)
    assert status == 0, err
    table = pd.read_csv(out).head(len(new))
    assert table['id'].tolist() == new['id'].tolist()
    assert (table['prediction'] == truth[::8]).mean() > 0.9


def test_explain_names_the_device_that_gave_a_row_away(orders, tmp_path):
    folder, out = orders[0], tmp_path / 'reasons.csv'
    command = 'explain', folder / 'run', folder / 'nodes.csv'
    status, shown, err = bestow(*command, '--id', '0008', '--top', 1)
    assert status == 0, err
    assert "neighbour 'device'=1" in shown and shown.count('0008') == 1
    assert bestow(*command, '--out', out)[0] == 0
    sums = (
        pd.read_csv(out, dtype={'id': str})
        .groupby('id', sort=False)['contribution']
        .sum()
    )
    answers = pd.read_csv(folder / 'run/predictions.csv', dtype={'id': str})
    answers = answers.set_index('id')[f'probability_{CLASSES[0]}']
    np.testing.assert_allclose(sums, answers[sums.index], atol=1e-5)
    assert sums.iloc[0] == pytest.approx(answers[::4].max(), abs=1e-5)
    page = (folder / 'run/report.html').read_text('utf-8')
    assert all(f'Why {row}<' in page for row in sums.index)
    assert "No row has the id '8'" in bestow(*command, '--id', '8')[2]


@pytest.mark.skipif(not shutil.which('chromium'), reason='no chromium on PATH')
def test_markup_stays_text_in_a_browser(orders, tmp_path):
    # Without its policy, so that escaping alone has to hold.
    page = (orders[0] / 'run/report.html').read_text('utf-8')
    path = tmp_path / 'report.html'
    path.write_text(re.sub('<meta http-equiv.*', '', page), 'utf-8')
    flags = ['--headless', '--disable-gpu', '--no-first-run', '--dump-dom']
    flags += ['--disable-background-networking', '--disable-component-update']
    flags += ['--no-sandbox'] * (os.geteuid() == 0)
    dom = subprocess.run(
        ['chromium', *flags, f'--user-data-dir={tmp_path}/x', path.as_uri()],
        capture_output=True,
        check=True,
        encoding='utf-8',
        timeout=120,
    ).stdout
    assert '<title>Predicting label</title>' in dom
    for text in (COLUMN, CLASSES[0]):
        assert f'>{html.escape(text, quote=False)}</t' in dom
    assert re.findall(r'<section[^>]* id="(\w+)"', dom) == [
        *('score', 'gain', 'confusion', 'gains', 'calibration', 'degree'),
        *('importance', 'columns', 'leaderboard', 'choices'),
    ]
    assert re.findall('<img src="(.{10})', dom) == ['data:image'] * 3


@pytest.mark.parametrize(
    ('command', 'message'),
    [
        ('fit nodes.csv --target label', 'pass --overwrite'),
        ('fit nodes.csv --target lable --overwrite', "Did you mean 'label'"),
        ('fit gone.csv --target y --out new', 'gone.csv: No such file'),
        ('fit run --target y --out new', "has a column 'y'"),
        ('fit nodes.csv --target y --out nodes.csv', 'is not a folder'),
        ('fit nodes.csv --target y --column-types x', 'NAME=TYPE'),
        ('fit nodes.csv --target y --keep-steps a', 'whole numbers'),
        ('fit nodes.csv --target label --overwrite --preset x', "'fast'"),
        ('fit nodes.csv --target label --overwrite --pos-label x', "'=1+1'"),
        ('fit nodes.csv --target label --out new --text-model x', 'NAME=text'),
        ('predict run nodes.csv --out run/predictions.csv', '--overwrite'),
        ('predict run nodes.csv --out nodes.csv --overwrite', 'is an input'),
        ('predict run nodes.csv --out out.xlsx', 'must name a CSV'),
        ('predict run run/predictions.csv', "'device', which the model"),
        ('predict gone nodes.csv', 'gone'),
    ],
)
def test_bad_input_changes_nothing(orders, monkeypatch, command, message):
    def snapshot():
        return {p: p.is_file() and p.read_bytes() for p in Path().rglob('*')}

    monkeypatch.chdir(orders[0])
    before = snapshot()
    status, out, err = bestow(*command.split())
    assert (status, out, err.count('Error: ')) == (1, '', 1)
    assert message in err.splitlines()[-1]
    assert snapshot() == before


def test_demo_gains_from_the_graph_and_its_tables_refit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, err = bestow('demo', '--homes', 600, '--out', '.')
    assert status == 0, err
    assert 'generated' in out
    without, with_graph = map(float, re.findall(r'the graph +([\d.]+)', out))
    assert with_graph < 0.9 * without
    assert 'Predicted against actual' in Path('report.html').read_text('utf-8')

    status, _, err = bestow(
        *('fit', 'homes.csv', 'neighbours.csv', '--target', 'price'),
        *('--out', '.', '--overwrite', '--quiet', '--no-importance'),
        *('--preset', 'fast', '--learners', 'linear', '--num-layers', 1),
        *('--keep-steps', '0,2'),
    )
    assert (status, err) == (0, '')
    assert 'id="importance"' not in Path('report.html').read_text('utf-8')
    table = pd.read_csv('predictions.csv')
    assert table['prediction'].between(table['lower'], table['upper']).all()
    assert Path('homes.csv').exists()


def test_a_graph_file_needs_no_other(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph = nx.karate_club_graph()
    truth = [graph.nodes[node]['club'] for node in graph]
    for node in 3, 5, 26, 29:
        graph.nodes[node]['club'] = 'unknown'
    nx.write_graphml(graph, 'graph.graphml')
    status, _, err = bestow(
        *('fit', 'graph.graphml', '--target', 'club', '--preset', 'fast'),
        *('--unlabelled', 'unknown', '--no-importance'),
    )
    assert status == 0, err
    assert bestow('predict', 'run', 'graph.graphml')[0] == 0
    table = pd.read_csv('predictions.csv')
    assert table['id'].tolist() == list(graph)
    assert (table['prediction'] == truth)[[3, 5, 26, 29]].all()


@pytest.mark.parametrize('as_flags', [True, False])
def test_several_targets(tmp_path, monkeypatch, as_flags):
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).normal(size=(120, 2))
    y = pd.DataFrame((x @ [[1, 1], [1, -1]]), columns=['a', 'b'])
    y = (y > 0).astype(int) if as_flags else y
    nodes = y.mask(np.eye(120, 2, dtype=bool)).assign(u=x[:, 0], v=x[:, 1])
    nodes.to_csv('nodes.csv', index_label='id')
    status, _, err = bestow(
        *('fit', 'nodes.csv', '--target', 'a', '--target', 'b'),
        *('--learners', 'linear', '--num-layers', 1, '--num-folds', 3),
    )
    assert status == 0, err
    assert bestow('predict', 'run', 'nodes.csv')[0] == 0
    table = pd.read_csv('predictions.csv')
    assert (table[['a', 'b']].corrwith(y) > 0.8).all()
    assert 'Predicting a, b' in Path('run/report.html').read_text('utf-8')


def test_flags_reach_the_reader(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path('n.csv').write_text('id,t,fee,a,b\n0,1,5,1,0\n1,2,6,0,\n2,4,7,1,1\n')
    Path('e.csv').write_text('0,1,2,3,4\n1,2,3,9,x\n')
    seen = []
    monkeypatch.setattr(
        'bestow_pyg.cli.runs.run_fit',
        lambda read, *_: seen.append(read.data),
    )
    status, _, err = bestow(
        *('fit', 'n.csv', 'e.csv', '--target', 'a', '--target', 'b'),
        *('--time', 't', '--known-at', 10, '--known-later', 'fee'),
        *('--edge-header', '--edge-format', 'pairs', '--edge-time', 2),
        *('--edge-features', '3,4'),
    )
    assert status == 0, err
    (data,) = seen
    assert (data.task, data.target_names) == ('multilabel', ['a', 'b'])
    assert data.known_at.tolist() == [11, 12, 14]
    assert (data.known_later, data.edge_time.tolist()) == (['fee'], [3])
    assert data.edge_table.to_dict('records') == [{'3': 9, '4': 'x'}]


@pytest.mark.slow
def test_a_cluster_gives_the_same_predictions(orders, tmp_path):
    distributed = pytest.importorskip('distributed')
    fit = ('fit', orders[0] / 'nodes.csv', '--target', 'label', '--quiet')
    fit += ('--learners', 'lightgbm', '--num-layers', 1, '--num-folds', 2)
    fit += ('--num-repeats', 1, '--no-importance')
    bestow(*fit, '--out', tmp_path / 'here')
    with distributed.LocalCluster(
        n_workers=1,
        processes=False,
        protocol='tcp://',
        host='127.0.0.1',
        dashboard_address=None,
    ) as cluster:
        address = cluster.scheduler_address
        status, _, err = bestow(
            *fit, '--out', tmp_path / 'there', '--scheduler', address
        )
        assert status == 0, err
        assert cluster.scheduler.n_tasks > 0
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / 'here/predictions.csv'),
        pd.read_csv(tmp_path / 'there/predictions.csv'),
    )


def test_help_imports_nothing_heavy():
    command = [sys.executable, '-X', 'importtime', '-m', 'bestow_pyg', '-h']
    result = subprocess.run(command, capture_output=True, text=True)
    assert 'predict' in result.stdout
    assert not re.search(r'\b(torch|numpy|pandas)\b', result.stderr)
