import pytest

from benchmarks.interfaces import files, timing
from benchmarks.interfaces.__main__ import STEPS, main
from bestow_pyg.datasets import generate_shop

QUICK = ['graph', 'database', 'sqlite', 'labels', 'nearest', 'many_tables']


def test_the_ratio_is_to_the_fastest_peer_s_best_turn(monkeypatch):
    readings = iter([9, 5, 4, 6, 2, 3])
    monkeypatch.setattr(timing, 'cpu_seconds', lambda *_: next(readings))
    case = timing.Case('a', '', print, {'b': print, 'c': print})
    row = timing.measure(case, turns=2, least=0)
    assert (row['fastest peer'], row['ratio']) == ('b', 3)


def test_the_peers_find_the_same_ends(tmp_path):
    for case in files.graph(0.004, tmp_path):
        ends = [end.to_pylist() for end in case.peers['pyarrow']()]
        assert case.ours().edge_index.tolist() == ends


@pytest.mark.parametrize('step', ['database', 'sqlite', 'duckdb'])
def test_the_peers_find_the_same_links(step, tmp_path):
    pytest.importorskip('duckdb' if step == 'duckdb' else 'sqlalchemy')
    for case in STEPS[step](0.002, tmp_path):
        edges = case.ours().edge_index_dict
        for peer in case.peers.values():
            assert {k: v[1].tolist() for k, v in edges.items()} == {
                k: v.to_pylist() for k, v in peer().items()
            }


def test_the_peer_makes_the_same_labels():
    orders = generate_shop(40)['orders']
    labels = files.label(orders).dropna()
    assert (
        labels.set_index(['ordered_at', 'customer_id'])['label'].to_dict()
        == files.label_with_pandas(orders).to_dict()
    )


@pytest.mark.parametrize(
    'step',
    [
        pytest.param(x, marks=() if x in QUICK else pytest.mark.slow)
        for x in STEPS
    ],
)
def test_a_step_writes_its_rows(step, tmp_path):
    once = ['--sizes=0.002', '--turns=1', '--seconds=0']
    table = main([*once, '--steps', step, '--out', str(tmp_path)])
    text = (tmp_path / 'interfaces.md').read_text()
    assert text.count('\n| ') == len(table) + 1
