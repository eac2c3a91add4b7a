import pandas as pd
import pytest
import torch

from benchmarks.lgnn import log, protocol
from benchmarks.lgnn.__main__ import main


@pytest.fixture(autouse=True)
def own_seed():
    with torch.random.fork_rng():
        yield


def run(study, out, *options):
    main([study, '--tiny', '--out', str(out), *options])


@pytest.mark.slow
def test_tables_come_from_the_runs_which_resume(tmp_path, monkeypatch):
    run('accuracy', tmp_path)
    runs = pd.read_csv(tmp_path / 'runs.csv')
    assert len(runs) == 18
    scores = runs.query('family == "GIN" and variant == "local"').accuracy
    table = (tmp_path / 'accuracy.md').read_text()
    assert f'| LGIN | {scores.mean():.1f} ± {scores.std():.1f} |' in table
    assert (runs.node_scale > 0).eq(runs.variant == 'local').all()

    monkeypatch.setattr(log, 'train', None)
    run('accuracy', tmp_path)
    assert (tmp_path / 'accuracy.md').read_text() == table


@pytest.mark.filterwarnings('ignore:Sparse')
@pytest.mark.parametrize(
    'study, options, rows',
    [
        ('levels', ['--families', 'GCN'], 1),
        ('regulariser', [], 6),
        ('cost', [], 3),
    ],
)
def test_study(study, options, rows, tmp_path):
    run(study, tmp_path, *options)
    assert (tmp_path / f'{study}.md').read_text().count('karate') == rows


def test_pictures(tmp_path):
    run('pictures', tmp_path)
    assert (tmp_path / 'tsne-karate.png').read_bytes().startswith(b'\x89PNG')


def test_the_cap_keeps_the_lowest_ids():
    leaves = torch.arange(59, 0, -1)
    star = torch.stack([leaves, torch.zeros_like(leaves)])
    source, target = protocol.cap_neighbors(star, 60)
    assert source[target == 0].tolist() == list(range(40))


def test_a_checkpoint_must_match_both_records():
    checkpoint = protocol.Checkpoint(torch.arange(2), torch.tensor([0, 0]))
    margins = [(0.1, -0.1), (9, -0.1), (0.01, 0.01), (9, 1), (9, 0.5)]
    kept = []
    for epoch, margin in enumerate(margins):
        logits = torch.tensor([[m, 0.0] for m in margin])
        checkpoint.offer(epoch, logits, None)
        kept.append(checkpoint.epoch)
    assert kept == [0, 1, 1, 3, 3]
