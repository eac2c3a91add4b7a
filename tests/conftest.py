import gc
from contextlib import ExitStack

import pytest
import torch

from benchmarks import graphs
from bestow_pyg.data.sizes import override_sizes


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The imports' objects never die, so no collection need visit them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_unconfigure():
    # Triton reports a leak of whatever is still frozen at exit.
    gc.unfreeze()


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


@pytest.fixture
def sizes():
    """A function that overrides size thresholds until the test ends."""
    with ExitStack() as stack:
        yield lambda **given: stack.enter_context(override_sizes(**given))
