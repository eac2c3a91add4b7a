"""The saved format depends on declared tags and fields, and nothing else."""

import json
from dataclasses import fields
from functools import partial
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import bestow_pyg.links  # noqa: F401
from bestow_pyg import Preset, StackedEnsemble
from bestow_pyg.learners import Linear
from bestow_pyg.serialization import FORMAT_VERSION
from bestow_pyg.serialization.migrations import migrate
from bestow_pyg.serialization.nodes import bodies, tagged
from bestow_pyg.serialization.tree import TreeReader
from bestow_pyg.stacking.plan import candidates, size_rules
from bestow_pyg.utils.storable import CLASSES, TAGS
from tests.stacking.version2_more.write import OwnLearner
from tests.toys import graph, trainer

HERE = Path(__file__).parent


def stored_fields():
    return {
        tag: [field.name for field in fields(cls)]
        for tag, cls in sorted(CLASSES.items())
        if cls.__module__.startswith('bestow_pyg.')
    }


def tree(folder):
    """A saved model's content, without its timings."""
    content = json.loads((folder / 'manifest.json').read_text())['content']
    for tag in 'fit_summary', 'leaderboard_entry':
        for body in bodies(content, tag):
            body |= {'seconds': None, 'phase_seconds': None}
    return content


def test_a_stored_field_changes_only_with_a_new_version():
    snapshot = HERE / f'version{FORMAT_VERSION}' / 'fields.json'
    assert stored_fields() == json.loads(snapshot.read_text()), (
        'Add a migration and a folder for the next version, as '
        'docs/architecture.md describes. Never edit a snapshot.'
    )


@pytest.mark.parametrize(
    'manifest',
    sorted(HERE.glob('version*/*/manifest.json')),
    ids=lambda path: f'{path.parent.parent.name}-{path.parent.name}',
)
def test_migrations_leave_no_field_to_a_default(manifest):
    saved, declared = json.loads(manifest.read_text()), stored_fields()
    for node in tagged(migrate(saved['content'], saved['version'])):
        ((tag, body),) = node.items()
        assert set(body) == set(declared[tag]), tag


def test_a_missing_field_is_refused_though_it_has_a_default(tmp_path):
    trainer(['linear']).fit(graph()).save(tmp_path)
    saved = json.loads((tmp_path / 'manifest.json').read_text())
    del bodies(saved['content'], 'learner.linear')[0]['alpha']
    with pytest.raises(ValueError, match=r'learner\.linear lacks alpha'):
        TreeReader(load_file(tmp_path / 'weights.safetensors'), False).read(
            saved['content']
        )


def test_a_field_that_came_without_a_version_is_migrated():
    old = [
        {'preset': {}},
        {'preset': {'affinity_signals': True}},
        {'half_lives': {}},
    ]
    migrate({'list': old}, 6)
    assert [x['preset']['affinity_signals'] for x in old[:2]] == [False, True]
    assert old[2]['half_lives']['longest_pause'] == {'float': 'inf'}


def rename(cls, name):
    cls.__name__ = cls.__qualname__ = name


def test_class_names_and_labels_are_not_saved(tmp_path, monkeypatch, request):
    data, later = graph(), graph(size=246)
    model = trainer(['linear', OwnLearner()]).fit(data)
    expected, labels = model.predict(later), model.leaderboard()['candidate']
    model.save(tmp_path / 'before')
    for cls in TAGS:
        request.addfinalizer(partial(rename, cls, cls.__name__))
        rename(cls, f'Renamed{cls.__name__}')
    for kind in candidates.CLOSED_FORM_LABELS:
        monkeypatch.setitem(candidates.CLOSED_FORM_LABELS, kind, 'a formula')
    monkeypatch.setattr(Linear, 'label', lambda self: 'a formula')
    trainer(['linear', OwnLearner()]).fit(data).save(tmp_path / 'after')
    assert tree(tmp_path / 'after') == tree(tmp_path / 'before')
    loaded = StackedEnsemble.load(tmp_path / 'before', trust=True)
    assert torch.equal(loaded.predict(later), expected)
    assert (loaded.leaderboard()['candidate'] != labels).mean() > 0.7


def test_a_model_keeps_the_constants_that_it_was_fitted_with(
    tmp_path, monkeypatch
):
    data, later = graph(), graph(size=246)
    other = size_rules.FeatureSettings(signal_steps=(3,), mass_floor=2.0)
    with monkeypatch.context() as patch:
        patch.setattr(size_rules, 'feature_settings', lambda *_: other)
        model = trainer().fit(data)
        expected = model.predict(later)
    model.save(tmp_path)
    assert torch.equal(StackedEnsemble.load(tmp_path).predict(later), expected)
    assert not torch.allclose(trainer().fit(data).predict(later), expected)


def test_the_papers_preset_has_none_of_the_additions():
    paper = vars(Preset.named('paper'))
    assert [name for name, on in paper.items() if on is True] == ['bagging']
