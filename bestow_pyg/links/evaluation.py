"""A fitted model's scores on labelled pairs."""

import numpy as np
import torch

from bestow_pyg.links.graph import LinkGraph
from bestow_pyg.links.metrics import LinkMetric
from bestow_pyg.links.model import LinkModel
from bestow_pyg.links.question import PairReader
from bestow_pyg.links.splits import LabelledPairs


def evaluate(
    model: LinkModel,
    graph: LinkGraph,
    reader: PairReader,
    given: LabelledPairs,
    top: int,
    device: torch.device,
) -> dict[str, float]:
    """The model's own metric, and its kin."""
    metric = LinkMetric(model.summary.metric)
    if not given.true.size or not (metric.ranks_lists or given.false.size):
        kind = 'non-links' if given.true.size else 'links'
        raise ValueError(
            f'data has no labelled {kind}, which {metric.name} needs. Set '
            f'edge_label_index and edge_label, as RandomLinkSplit does.'
        )
    if not metric.ranks_lists:
        pairs = np.hstack([given.true, given.false])
        labels = np.arange(pairs.shape[1]) < given.true.shape[1]
        scores = model.ranker.scores(reader.columns(pairs, given.time), device)
        names = dict.fromkeys([metric.name, 'roc_auc', 'average_precision'])
        return {x: LinkMetric(x)(labels, scores.numpy()) for x in names}
    if given.time is not None:
        raise ValueError(
            f'{metric.name} ranks the targets after the last edge, but the '
            f'pairs have times of their own. Delete edge_label_time and the '
            f'later edges, or use score_pairs.'
        )
    k, true = metric.k or top, np.unique(given.true, axis=1)
    pairs, _, values = model.rank(
        graph, reader, np.unique(true[0]), k, None, device
    )
    keys = (x[0] * len(graph.targets) + x[1] for x in (pairs, true))
    labels, num_true = np.isin(*keys), np.bincount(true[0])
    kin = (f'{name}@{k}' for name in ('hits', 'recall', 'ndcg', 'map'))
    return {
        name: LinkMetric(name)(labels, values, pairs[0], num_true)
        for name in dict.fromkeys([metric.name, *kin])
    }
