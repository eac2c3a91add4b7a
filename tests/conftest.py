import gc
import sys
from contextlib import ExitStack
from importlib.util import find_spec

import pytest
import torch

from benchmarks import graphs
from bestow_pyg.data.sizes import override_sizes
from bestow_pyg.learners import ExtraTrees, LightGBM
from tests.pretend_cuda import pretend_cuda

HAS_GPU = torch.cuda.is_available()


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


@pytest.fixture
def pretend():
    """What the pretend CUDA device has counted."""
    if HAS_GPU:
        pytest.skip('only the pretend device counts')
    with pretend_cuda() as usage:
        yield usage


@pytest.fixture
def gpu(request):
    """A CUDA device: the real one, or else the pretend one."""
    if not HAS_GPU:
        request.getfixturevalue('pretend')
    return torch.device('cuda')


@pytest.fixture(params=['cpu', pytest.param('cuda', marks=pytest.mark.cuda)])
def device(request):
    if request.param == 'cuda' and not HAS_GPU:
        pytest.skip('no CUDA device')
    return torch.device(request.param)


@pytest.fixture(autouse=find_spec('lightgbm') is None)
def without_lightgbm(monkeypatch):
    """A borrowed GPU's environment may lack it. A forest then stands in."""

    class Missing:
        def __getattr__(self, name):
            if name.startswith('_'):
                raise AttributeError(name)
            pytest.skip('needs lightgbm')

    monkeypatch.setitem(sys.modules, 'lightgbm', Missing())
    monkeypatch.setattr(LightGBM, 'fit', lambda _, x: ExtraTrees(10).fit(x))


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
