import pytest
import torch

from benchmarks.links import in_time


def test_the_rules_see_only_earlier_events():
    log = in_time.generate(300)
    log.src[:3], log.dst[:3] = torch.tensor([[0, 1, 0], [2, 2, 1]])
    pairs, time = torch.tensor([[0, 0], [1, 1]]), torch.tensor([3, 2])
    scores = in_time.replay(log, pairs, time)
    assert scores['edge_bank'].tolist() == [1, 0]
    assert scores['adamic_adar'].tolist() == pytest.approx([1.4427] * 2, 1e-4)


@pytest.mark.slow
def test_every_method_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(in_time, 'load', lambda _: in_time.generate(3000))
    flags = ['--preset', 'fast', '--out', str(tmp_path)]
    table = in_time.main(['--logs', 'uci_messages', '--epochs', '1', *flags])
    scores = table.set_index('method')['average precision']
    assert scores.idxmax() == 'ours' and scores['edge_bank'] > 0.6
    assert in_time.main(['--events', '3000', *flags])['score_'][0] > 0.7
