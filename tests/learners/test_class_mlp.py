"""The stacker that the classes share, and what stackers get to read."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch_geometric.utils import to_dense_adj, to_undirected

from bestow_pyg import Preset, StackedEnsemble
from bestow_pyg.data.columns.blocks import Block
from bestow_pyg.data.problem import Rows
from bestow_pyg.learners import ClassMLP, TrainingSet
from tests import toys
from tests.toys import Spy, graph, trainer

QUICK = ClassMLP(hidden=(16, 16), num_epochs=8, patience=None)


def votes(y, num_classes):
    """Rows with one signal that names the class, and one that is noise."""
    generator = torch.Generator().manual_seed(0)
    noise = torch.rand(2, len(y), num_classes, generator=generator)
    noise[0] = (noise[0] + torch.eye(num_classes)[y]) / 2
    blocks = [Block('vote', 'vector', x, by_class=True) for x in noise]
    return Rows(blocks, torch.arange(len(y)))


def test_a_class_with_two_labels_learns_from_the_others():
    y = torch.arange(300) % 4
    y[:2] = 4
    nobody = torch.zeros(300, 1, dtype=torch.bool)
    model = QUICK.fit(TrainingSet(votes(y, 5), y, nobody, 5))
    rare = model.predict(votes(torch.full([100], 4), 5))[:, 0]
    assert (rare.argmax(1) == 4).float().mean() > 0.7
    toys.same(rare.sum(1), torch.ones(100))


def test_a_copy_does_not_learn_the_labels_it_holds_out():
    y = torch.arange(90) % 3
    rows, held_out = votes(y, 3), (torch.arange(90) < 30)[:, None]
    first, second = (
        QUICK.fit(TrainingSet(rows, labels, held_out, 3)).predict(rows)
        for labels in (y, (y + held_out[:, 0]) % 3)
    )
    assert torch.equal(first, second)


def test_it_stacks_and_is_saved_without_pickle(tmp_path):
    data = graph('multiclass', num_classes=6)
    preset = replace(toys.FULL, select_all_layers=False)
    model = trainer([['linear'], [QUICK]], preset=preset).fit(data)
    assert not model.failures_ and toys.accuracy(model, data) > 0.9
    model.save(tmp_path)
    loaded = StackedEnsemble.load(tmp_path).set_params(device='cpu')
    assert loaded.predict_table(data).equals(model.predict_table(data))


def test_it_names_what_it_lacks():
    with pytest.raises(ValueError, match='3 to 64 classes'):
        trainer([['linear'], ['class_mlp']]).fit(graph('binary'))
    with pytest.warns(match='reads predictions, and its layer has none'):
        trainer(['linear', 'class_mlp'], num_layers=1).fit(graph('multiclass'))


def test_a_neighbours_label_counts_by_the_inverse_of_its_degree():
    data, spy = graph('multiclass'), Spy()
    ends = np.random.default_rng(0).integers(240, size=(2, 900))
    data.edge_index = to_undirected(torch.tensor(ends))
    data.edge_index = data.edge_index[:, data.edge_index.diff(dim=0)[0] != 0]
    data.fold_mask = torch.eye(3)[torch.arange(240) // 3 % 3].bool()
    data.fold_mask &= data.train_mask[:, None]
    trainer([['linear'], [spy]]).fit(data)
    (found,) = (
        block.values
        for block in spy.training_sets[0].rows.blocks
        if block.name.endswith('labels by degree')
    )
    weights = to_dense_adj(data.edge_index, max_num_nodes=240)[0]
    weights = torch.nn.functional.normalize(
        weights / weights.sum(0).clamp(min=1), p=1
    )
    for fold in data.fold_mask.T:
        seen = data.train_mask & ~fold
        labels = torch.eye(3)[data.y[seen]]
        near = weights[fold][:, seen]
        mass = near.sum(1, keepdim=True) + 0.04 * seen.float().mean()
        expected = near @ (labels - labels.mean(0)) / mass
        toys.same(found[fold[data.train_mask]], expected)


@pytest.mark.parametrize(('chosen', 'width'), [(False, 16), (True, 300)])
def test_a_presets_stackers_get_the_first_columns_of_wide_features(
    chosen, width
):
    data, spy = graph(), Spy()
    data.x = torch.tensor(np.random.default_rng(0).normal(size=(240, 300)))
    layers = ('linear',), (spy,)
    preset = Preset(layers, num_folds=2, smoothed_features=False)
    trainer(layers if chosen else None, preset=preset).fit(data)
    own = spy.training_sets[0].rows.blocks[0].values
    toys.same(own, data.x[data.train_mask, :width].float())
