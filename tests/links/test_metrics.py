import numpy as np
import pytest
import torch
from torch_geometric import metrics

from bestow_pyg.links.metrics import LinkMetric

PYG = {
    'hits': metrics.LinkPredHitRatio,
    'recall': metrics.LinkPredRecall,
    'ndcg': metrics.LinkPredNDCG,
    'map': metrics.LinkPredMAP,
    'mrr': metrics.LinkPredMRR,
}


@pytest.mark.parametrize(
    'name', [*(f'{x}@{k}' for x in PYG for k in (1, 3, 10)), 'mrr']
)
def test_list_metrics_equal_pygs_with_links_that_are_no_candidates(name):
    generator = np.random.default_rng(0)
    is_link = generator.random((40, 30)) < generator.random((40, 1)) ** 3
    scores = generator.random((40, 20)) + 0.2 * is_link[:, :20]
    metric = LinkMetric.of(name)
    expected = PYG[name.partition('@')[0]](k=metric.k or 20)
    expected.update(
        torch.from_numpy(scores).topk(expected.k).indices,
        torch.from_numpy(np.stack(is_link.nonzero())),
    )
    order = generator.permutation(800)
    pairs = is_link[:, :20].ravel(), scores.ravel(), np.arange(800) // 20
    found = metric(*(each[order] for each in pairs), is_link.sum(1))
    assert not is_link.any(1).all()
    assert found == pytest.approx(float(expected.compute()), abs=1e-6)


def test_ties_do_not_favour_the_links_that_come_first():
    lists = np.arange(10_000) // 10
    labels = np.arange(10_000) % 10 == 0
    score = LinkMetric.of('hits@1')(labels, np.zeros(10_000), lists)
    assert score == pytest.approx(0.1, abs=0.03)


def test_metrics_of_all_pairs():
    labels, scores = np.array([1, 0, 1, 0]), np.array([4.0, 3, 2, 1])
    assert LinkMetric.of('roc_auc')(labels, scores) == 0.75
    precision = LinkMetric.of('average_precision')(labels, scores)
    assert precision == pytest.approx((1 + 2 / 3) / 2)


@pytest.mark.parametrize('name', ['accuracy', 'hits', 'map@0', 'map@k', len])
def test_an_unknown_metric_is_refused(name):
    with pytest.raises(ValueError, match='Expected metric to be'):
        LinkMetric.of(name)
