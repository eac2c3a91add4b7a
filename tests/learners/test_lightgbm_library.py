"""What we rely on in LightGBM itself."""

import subprocess
import sys

import lightgbm
import numpy as np
import psutil
import pytest
import torch

from bestow_pyg.data.columns.blocks import Block
from bestow_pyg.data.problem import Rows
from bestow_pyg.learners import LightGBM, TrainingSet
from bestow_pyg.learners.trees.lightgbm import ALIASES, LightGBMModel, _booster

PARSE = """
import sys, lightgbm, psutil
for path in sys.argv[1:]:
    before = psutil.Process().num_threads()
    lightgbm.Booster(model_str=open(path).read())
    print(psutil.Process().num_threads() - before)
"""


def test_our_aliases_are_lightgbms_own():
    own = getattr(lightgbm.basic, '_ConfigAliases', None)
    if own is None:
        pytest.skip('this LightGBM has no list to compare with')
    x = torch.zeros(4, 1)
    rows = Rows([Block('x', 'number', x)], torch.arange(4))
    settings = LightGBM()._settings(TrainingSet(rows, x[:, 0], x.bool(), 0))
    for name in (*settings, 'num_iterations', 'early_stopping_round'):
        assert {name, *ALIASES.get(name, '').split()} == own.get(name)


@pytest.mark.skipif(not psutil.LINUX, reason='starts OpenMP threads')
def test_a_model_is_parsed_without_threads_on_macos(tmp_path, monkeypatch):
    x = np.random.default_rng(0).normal(size=(200, 3))
    settings = {'verbosity': -1, 'num_threads': 1}
    trained = lightgbm.train(settings, lightgbm.Dataset(x, x[:, 0]), 9)
    text, parsed, real = trained.model_to_string(), [], lightgbm.Booster

    def record(model_str):
        parsed.append(model_str)
        return real(model_str=model_str)

    with monkeypatch.context() as patch:
        patch.setattr(sys, 'platform', 'darwin')
        patch.setattr(torch, 'get_num_threads', lambda: 4)
        patch.setattr(lightgbm, 'Booster', record)
        booster = _booster(LightGBMModel(text.encode(), False))
    assert (booster.predict(x, num_threads=1) == trained.predict(x)).all()

    (tmp_path / 'ours').write_text(parsed[0])
    (tmp_path / 'plain').write_text(text)
    monkeypatch.setenv('OMP_NUM_THREADS', '4')
    # LightGBM imports these if it can, which takes seconds.
    quick = 'import sys; sys.modules.update(sklearn=None, pandas=None)\n'
    command = [sys.executable, '-c', quick + PARSE, 'ours', 'plain']
    started = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert started.split() == ['0', '3']
