import pytest
import torch

from benchmarks import graphs


@pytest.fixture(params=['cpu', 'cuda'])
def device(request):
    if request.param == 'cuda' and not torch.cuda.is_available():
        pytest.skip('no CUDA device')
    return torch.device(request.param)


@pytest.fixture
def real_graphs():
    """The folder of real graphs."""
    if not graphs.ROOT.is_dir():
        pytest.skip('no real graphs: set BESTOW_DATA to their folder')
    return graphs.ROOT
