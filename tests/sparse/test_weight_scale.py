import pytest
import torch

from tests.toys import graph, trainer


@pytest.fixture(scope='module')
def unweighted():
    return trainer().fit(graph()).predict()


@pytest.mark.parametrize('weight', [1e-300, 1e-40, 3e38])
def test_extreme_weights_answer_as_ones_do(unweighted, weight):
    data = graph()
    data.edge_index = data.edge_index.unique(dim=1)
    dtype = torch.float64 if weight < 1e-45 else torch.float32
    data.edge_weight = torch.full((data.num_edges,), weight, dtype=dtype)
    assert torch.equal(trainer().fit(data).predict(), unweighted)
