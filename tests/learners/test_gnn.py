from dataclasses import replace

import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.nn import GraphSAGE

from bestow_pyg import StackedEnsemble, learners

NODES = 240


def sage(in_channels, out_channels):
    return GraphSAGE(in_channels, 16, 2, out_channels, dropout=0.1)


def quick(name):
    if name == 'gnn':
        return learners.GNN(sage, num_epochs=20, learning_rate=0.03)
    learner = learners.as_learner(name)
    return replace(
        learner, hidden_channels=8, num_epochs=20, learning_rate=0.03
    )


def graph(task):
    """Three groups: own features hint at them, and neighbours settle them."""
    generator = torch.Generator().manual_seed(0)
    group, source = torch.arange(NODES) % 3, torch.arange(NODES).repeat(4)
    steps = torch.randint(NODES // 3, source.shape, generator=generator)
    edge_index = torch.stack([source, (source + 3 * steps) % NODES])
    if task == 'values':
        x = torch.randn(NODES, 3, generator=generator) * 0.7
        x, y = x + torch.eye(3)[group], 1000 + 10.0 * group
    else:
        favoured = torch.arange(260) % 3 == group[:, None]
        noise = torch.rand(NODES, 260, generator=generator)
        x, y = (noise < 0.02 + 0.03 * favoured).float(), group
    train_mask = torch.arange(NODES) < 150
    return Data(x, edge_index, y=y, train_mask=train_mask)


def fit(learner, data, **options):
    options = {'num_layers': 1, 'num_folds': 2, 'num_repeats': 1, **options}
    model = StackedEnsemble(
        [learner], preset='paper', keep_steps=(0,), verbose=False, **options
    )
    return model.fit(data)


@pytest.mark.parametrize('name', ['lgcn', 'lgat', 'lgin', 'gnn'])
@pytest.mark.parametrize('task', ['values', 'classes'])
def test_learns_from_neighbours_and_saves(name, task, tmp_path):
    data, state = graph(task), torch.get_rng_state()
    model = fit(quick(name), data)
    scores = model.evaluate(data, ~data.train_mask)
    if task == 'values':
        assert scores['rmse'] < 4  # Own features alone give about 6.
    else:
        assert scores['accuracy'] > 0.9

    model.save(tmp_path / 'model')
    loaded = StackedEnsemble.load(tmp_path / 'model', trust=name == 'gnn')
    torch.testing.assert_close(loaded.predict(data), model.predict())
    assert torch.equal(torch.get_rng_state(), state)


def test_only_the_seed_and_the_training_labels_matter():
    data = graph('classes')
    learner = replace(quick('lgcn'), num_epochs=2)
    first = fit(learner, data).predict_proba()
    data.y = torch.where(data.train_mask, data.y, 0)
    with torch.random.fork_rng():
        torch.manual_seed(7)
        assert torch.equal(fit(learner, data).predict_proba(), first)
    other = fit(learner, data, random_state=1).predict_proba()
    assert not torch.equal(other, first)


def test_a_module_in_place_of_a_factory_is_refused():
    with pytest.raises(TypeError, match='each fold needs a new module'):
        fit(learners.GNN(sage(3, 1)), graph('values'))


@pytest.mark.filterwarnings('ignore:Left out')
def test_a_module_of_the_wrong_width_is_refused():
    learner = learners.GNN(lambda width, _: sage(width, 5))
    with pytest.raises(ValueError, match=r'must return \[240, 1\]'):
        fit(learner, graph('values'))
