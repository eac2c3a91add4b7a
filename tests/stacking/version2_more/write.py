"""Wrote the models in this folder, with the types that the others lack.

``main()`` ran here at 195d0a2, and must never run again. The pickles in the
models name the classes below, so those must stay where they are.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from torch_geometric.nn import SAGEConv

from bestow_pyg import StackedEnsemble, learners
from tests.stacking.version1 import write as version1
from tests.stacking.version1.write import FITTED, GROWN, answers

FOLDER = Path(__file__).parent


class ClassMeans:
    """An estimator whose pickle depends on no library's version."""

    def fit(self, x, y):
        self.means = [x[y == c].mean(0).tolist() for c in np.unique(y)]

    def predict_proba(self, x):
        near = 1 / (1 + np.square(x[:, None] - self.means).sum(2))
        return near / near.sum(1, keepdims=True)


@dataclass(frozen=True)
class OwnLearner(learners.Learner):
    """Its model holds one of ours, which so ends up inside a pickle."""

    name = 'own'

    def fit(self, lesson):
        return OwnModel(learners.Linear().fit(lesson))


@dataclass
class OwnModel:
    inner: learners.Model

    def predict(self, rows):
        return self.inner.predict(rows)


def make_module(in_channels, out_channels):
    return SAGEConv(in_channels, out_channels)


def graph(name, size):
    data, nodes = version1.graph('classes', size), torch.arange(size)
    if name != 'transformers':
        data.text = None
    if name == 'sparse':
        data.x = torch.zeros(size, 257)
        data.x[nodes, nodes % 3] = data.x[nodes, 3 + nodes % 4] = 1
    return data


def trainers():
    """With so few labels, every first-layer candidate gets a weight."""
    flat = {'preset': 'paper', 'num_layers': 1}
    gnn = learners.GNN(make_module, num_epochs=3)
    encoders = [learners.Transformer('encoder', epochs) for epochs in (0, 1)]
    twins = ['linear', learners.Linear(30.0)]
    return {
        'pickles': StackedEnsemble([ClassMeans(), OwnLearner(), gnn], **flat),
        'sparse': StackedEnsemble(['sparse_linear'], **flat),
        'transformers': StackedEnsemble(encoders, **flat),
        'closed_forms': StackedEnsemble(twins, directed=True, num_layers=1),
    }


def write_encoder():
    import transformers

    words = ['topic0', 'topic1', 'topic2', *(f'word{i}' for i in range(4))]
    tokens = ['[PAD]', '[UNK]', '[CLS]', '[SEP]', '[MASK]', *words]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    transformers.BertTokenizer(vocabulary).save_pretrained('encoder')
    config = transformers.BertConfig(
        vocab_size=len(tokens),
        hidden_size=4,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=4,
        max_position_embeddings=16,
        initializer_range=0.5,
    )
    transformers.BertModel(config).save_pretrained('encoder')


def main():
    write_encoder()
    expected, boards = {}, {}
    for name, model in trainers().items():
        # The encoder's path stays relative, so that any checkout has it.
        with mock.patch('bestow_pyg.learners.transformer.os') as system:
            system.PathLike = Path
            system.path.expanduser = system.path.abspath = system.fspath = str
            model.set_params(num_folds=2).fit(graph(name, FITTED))
        assert not model.failures_
        model.save(name)
        grown = answers(model, graph(name, GROWN)).double().numpy()
        expected[name] = np.round(grown, 5).tolist()
        boards[name] = model.leaderboard()['candidate'].tolist()
    Path('expected.json').write_text(json.dumps(expected))
    Path('leaderboards.json').write_text(json.dumps(boards))
