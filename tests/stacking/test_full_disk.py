import pytest
import safetensors.torch
import torch

from bestow_pyg import StackedEnsemble
from tests.toys import graph, plain, trainer


def fill_the_disk(monkeypatch):
    def fail(*_):
        raise safetensors.SafetensorError('No space left on device')

    monkeypatch.setattr(safetensors.torch, 'save_file', fail)


def test_a_fit_goes_on_without_checkpoints(tmp_path, monkeypatch):
    expected = trainer().fit(graph()).predict()
    fill_the_disk(monkeypatch)
    with pytest.warns(UserWarning, match='No checkpoint') as caught:
        model = trainer(checkpoint_dir=tmp_path).fit(graph())
    assert (len(caught), model.failures_) == (1, {})
    assert torch.equal(model.predict(), expected)


def test_save_names_the_folder_and_keeps_the_old_model(tmp_path, monkeypatch):
    model = plain().fit(graph())
    model.save(tmp_path / 'kept')
    fill_the_disk(monkeypatch)
    with pytest.raises(OSError, match=r'kept .No space left'):
        model.save(tmp_path / 'kept')
    assert StackedEnsemble.load(tmp_path / 'kept').score_ == model.score_
