import json
import pickle
import shutil
import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from torch.nn.functional import normalize
from torch_geometric.data import Data

from benchmarks.tiny_encoder import write_tiny_encoder
from bestow_pyg import Preset, StackedEnsemble
from bestow_pyg.data.columns.blocks import Block
from bestow_pyg.data.problem import Rows
from bestow_pyg.learners import (
    TrainingSet,
    Transformer,
)
from bestow_pyg.learners.base import Resources
from bestow_pyg.learners.common.timer import Timer
from bestow_pyg.learners.transformer import cache as transformer_cache
from bestow_pyg.learners.transformer import encoder as transformer_encoder
from bestow_pyg.learners.transformer.encoder import TextEncoder

transformers = pytest.importorskip('transformers')

CPU = torch.device('cpu')
QUICK = {'num_layers': 1, 'num_folds': 2, 'num_repeats': 1, 'verbose': False}
AWKWARD = ['a b', '', 'long ' * 50_000, '東京', 'a b', 'b a c d e f']
# The unlabelled nodes of graph() are one stretch of its ring.
FEW_LABELLED_NEIGHBOURS = pytest.mark.filterwarnings(
    'ignore:The rows to predict differ.*labelled neighbours'
)


@pytest.fixture(scope='module')
def tiny(tmp_path_factory):
    return write_tiny_encoder(tmp_path_factory.mktemp('encoder'))


@pytest.fixture
def own_copy(tiny, tmp_path):
    return shutil.copytree(tiny, tmp_path / 'encoder')


@pytest.fixture
def read(monkeypatch):
    """Each text that an encoder is asked to embed."""
    texts, embed = [], TextEncoder.embed

    def recording(self, given, *args):
        texts.extend(given if args else [])
        return embed(self, given, *args)

    monkeypatch.setattr(TextEncoder, 'embed', recording)
    return texts


def graph(size=120):
    """The class is in the letters; the edges are a ring that tells nothing."""
    nodes = torch.arange(size)
    y = torch.tensor(np.random.default_rng(0).integers(3, size=size))
    return Data(
        text=[f'{("aaa", "bbb", "ccc")[c]} {i}' for i, c in enumerate(y)],
        y=y,
        edge_index=torch.stack([nodes, nodes.roll(1)]),
        train_mask=nodes < 90,
    )


def text_block(texts):
    return Block('text', 'text', np.array(texts, dtype=object))


def embed(learner, texts, cache=None, device=CPU):
    resources = Resources(device, cache)
    return learner.pinned().features([text_block(texts)], resources)[0].values


def one_by_one(name, texts, max_length):
    model = transformers.AutoModel.from_pretrained(name, use_kernels=False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    options = {'truncation': True, 'max_length': max_length}
    inputs = [tokenizer(t, return_tensors='pt', **options) for t in texts]
    with torch.no_grad():
        return torch.cat([model(**x)[0].mean(1) for x in inputs])


def test_embeddings_are_each_distinct_texts_mean_token(
    tiny, read, device, monkeypatch
):
    monkeypatch.setitem(transformer_encoder._BATCH_TOKENS, 'cpu', 24)
    values = embed(Transformer(tiny), AWKWARD, device=device)
    tolerance = 1e-5 if device.type == 'cpu' else 2e-2
    expected = normalize(one_by_one(tiny, AWKWARD, 62))
    assert torch.allclose(values.cpu(), expected, atol=tolerance)
    assert sorted(read) == sorted(set(AWKWARD))


def test_columns_are_embedded_apart_and_weighted_by_length(tiny, read):
    blocks = [text_block(['abc', '']), text_block(['d', 'abc'])]
    (made,) = Transformer(tiny).pinned().features(blocks, Resources(CPU))
    abc, d = one_by_one(tiny, ['abc', 'd'], 62)
    expected = normalize(torch.stack([3 * abc + d, abc]))
    assert torch.allclose(made.values, expected, atol=1e-3)
    assert sorted(read) == ['', 'abc', 'd']


@pytest.mark.parametrize('kind', ['t5', 'gpt2', 'electra'])
def test_other_families_ignore_padding(own_copy, kind):
    sizes = {'hidden_size': 16, 'num_attention_heads': 2, 'vocab_size': 80}
    config = transformers.AutoConfig.for_model(
        kind, num_hidden_layers=1, **sizes
    )
    transformers.AutoTokenizer.from_pretrained(own_copy).save_pretrained(
        own_copy
    )
    transformers.AutoModel.from_config(config).save_pretrained(own_copy)
    learner = Transformer(own_copy, max_length=20)
    together, alone = embed(learner, AWKWARD), embed(learner, AWKWARD[:1])
    assert torch.allclose(together[0], alone[0], atol=1e-5)


def test_the_real_encoder_knows_meanings():
    texts = ['A puppy barks.', 'The dog is noisy.', 'Interest rates rose.']
    learner = Transformer('sentence-transformers/all-MiniLM-L6-v2').pinned()
    values = embed(learner, texts)
    assert values[0] @ values[1] > 0.3 + values[0] @ values[2]
    assert len(learner.revision) == 40 and int(learner.revision, 16)


def test_the_cache_is_by_text_and_by_model(
    own_copy, tmp_path, read, monkeypatch
):
    monkeypatch.setattr(transformer_cache, '_CHUNK_TEXTS', 2)
    learner, cache = Transformer(own_copy), tmp_path / 'cache'
    first = embed(learner, AWKWARD, cache)
    read.clear()
    second = embed(learner, ['new', *AWKWARD[::-1]], cache)
    assert read == ['new'] and torch.equal(second[1:], first.flip(0))

    for path in cache.glob('*/*'):
        path.write_bytes(path.read_bytes()[:-9])
    assert torch.equal(embed(learner, AWKWARD, cache), first)
    shorter = embed(replace(learner, max_length=4), AWKWARD, cache)
    assert not torch.allclose(shorter[5], first[5])
    changed = transformers.AutoModel.from_pretrained(own_copy)
    changed.embeddings.LayerNorm.bias.data[0] += 1
    changed.save_pretrained(own_copy)
    assert not torch.allclose(embed(learner, AWKWARD, cache), first)


@pytest.mark.filterwarnings('ignore:.*far from every label')
def test_frozen_in_a_preset_embeds_once_and_saves_no_weights(
    own_copy, tmp_path, read, capfd
):
    data, state = graph(), torch.get_rng_state()
    preset = Preset(learners=('linear',)).with_learner(Transformer(own_copy))
    model = clone(StackedEnsemble(preset=preset, **QUICK)).fit(data)
    assert torch.equal(state, torch.get_rng_state())
    assert capfd.readouterr() == ('', '')
    scores = model.leaderboard().set_index('candidate')['score']
    assert scores['frozen encoder'] > 0.9 and not model.failures_
    assert model.evaluate(data, ~data.train_mask)['accuracy'] > 0.9
    model.feature_importance(data, ~data.train_mask, num_repeats=1)
    assert sorted(read) == sorted(data.text)

    model.save(tmp_path / 'model')
    revision = Transformer(own_copy).pinned().revision
    assert revision in (tmp_path / 'model/manifest.json').read_text()
    grown, loaded = graph(130), StackedEnsemble.load(tmp_path / 'model')
    expected = model.predict_proba(grown)
    assert torch.allclose(loaded.predict_proba(grown), expected, atol=1e-4)
    (own_copy / 'vocab.txt').write_text('[UNK]')
    with pytest.raises(ValueError, match='Put back the files'):
        pickle.loads(pickle.dumps(model)).predict(grown)


@FEW_LABELLED_NEIGHBOURS
def test_every_learner_and_the_neighbourhood_get_the_embedding(tiny):
    widths = []

    class Spy:
        def fit(self, x, y):
            widths.append(x.shape[1])
            return self

        def predict(self, x):
            return np.zeros(len(x))

    data = graph()
    data.y = data.y.float() + 0.5
    for extra in ([], [Transformer(tiny)]):
        StackedEnsemble([Spy(), *extra], n_jobs=1, **QUICK).fit(data)
    # Its own 32 columns; then also their means at one hop and at two.
    assert np.subtract(widths[4:], widths[:4]).tolist() == [32, 32, 96, 96]


@pytest.mark.parametrize('task', ['multiclass', 'regression'])
def test_fine_tuning_learns_and_outlives_its_source(
    own_copy, tmp_path, read, device, task
):
    data, grown = graph(), graph(130)
    if task == 'regression':
        data.y = grown.y[:120] * 100.0 + 5000
        grown.y = grown.y * 100.0 + 5000
    learner = Transformer(own_copy, 8, batch_size=8, learning_rate=5e-3)
    model = StackedEnsemble([learner], preset='paper', device=device, **QUICK)
    model.fit(data).save(tmp_path / 'model')
    assert sorted(read) == sorted(2 * data.text)
    shutil.rmtree(own_copy)

    read.clear()
    loaded = StackedEnsemble.load(tmp_path / 'model')
    error = (loaded.predict(grown) - grown.y)[90:].float().abs().mean()
    # The mean value would miss by about 67.
    assert error <= (25 if task == 'regression' else 0)
    assert sorted(read) == sorted(2 * grown.text[120:])


def training_set_of(labels, **options):
    nodes = torch.arange(40)
    rows = Rows([text_block(['a', 'b'] * 10 + ['a ', 'b '] * 10)], nodes)
    return TrainingSet(rows, labels, (nodes >= 20)[:, None], 2, **options)


def test_rebuilt_and_refitted_copies_answer_alike(tiny):
    training_set = training_set_of(torch.arange(40) % 2)
    learner = Transformer(tiny, 2, learning_rate=1e-2)
    model, again = learner.fit(training_set), learner.fit(training_set)
    assert torch.equal(
        model.predict(training_set.rows), again.predict(training_set.rows)
    )
    rebuilt = model.predict(Rows([text_block([' a', ' b'])], torch.arange(2)))
    assert torch.allclose(
        rebuilt, model.predict(training_set.rows)[:2], atol=1e-6
    )


def test_copies_that_train_apart_are_those_of_one_fit(tiny):
    whole = training_set_of(torch.arange(40) % 2)
    whole = replace(
        whole, held_out=torch.cat([whole.held_out, ~whole.held_out], 1)
    )
    learner = Transformer(tiny, 1, learning_rate=1e-2)
    joined = learner.join(
        [learner.fit(replace(whole, only=x)) for x in (0, 1)]
    )
    expected = learner.fit(whole)
    for rows in whole.rows, Rows([text_block([' a', ' b'])], torch.arange(2)):
        assert torch.equal(joined.predict(rows), expected.predict(rows))


@pytest.mark.parametrize(('patience', 'epochs_run'), [(2, 3), (None, 6)])
def test_it_stops_when_the_held_out_fold_suffers(
    tiny, monkeypatch, patience, epochs_run
):
    trained_on, forward = [], TextEncoder.forward

    def counting(self, tokens):
        trained_on.extend(tokens if torch.is_grad_enabled() else [])
        return forward(self, tokens)

    monkeypatch.setattr(TextEncoder, 'forward', counting)
    nodes = torch.arange(40)
    contrary = training_set_of((nodes + (nodes >= 20)) % 2)
    learner = Transformer(
        tiny, 6, batch_size=4, learning_rate=3e-3, patience=patience
    )
    sureness = learner.fit(contrary).predict(contrary.rows)[0, 0, 0]
    assert len(trained_on) == epochs_run * contrary.train_mask.sum()
    assert (sureness > 0.75) == (patience is None)


def test_fine_tuning_ends_with_its_timer(tiny):
    shares = []
    training_set = training_set_of(
        torch.arange(40) % 2, timer=Timer(0.5), report=shares.append
    )
    model = Transformer(tiny, 10**6, patience=None).fit(training_set)
    assert torch.allclose(
        model.predict(training_set.rows).sum(2), torch.ones(1)
    )
    assert len(shares) < 10**4 and shares == sorted(shares)
    assert shares[-1] == pytest.approx(1)


@pytest.mark.filterwarnings('ignore:No learner of the first layer')
@FEW_LABELLED_NEIGHBOURS
@pytest.mark.parametrize('others', [['text'], []])
def test_an_encoder_too_slow_for_the_limit_is_left_out(
    tiny, monkeypatch, others
):
    def slowly(self, texts, advance=None):
        for _ in texts if advance else ():
            time.sleep(0.2)
            advance(1)
        return torch.zeros(len(texts), 1)

    monkeypatch.setattr(TextEncoder, 'embed', slowly)
    learners = [Transformer(tiny), *others]
    model = StackedEnsemble(learners, time_limit=5, **QUICK).fit(graph())
    assert 'time limit' in model.failures_[f'frozen {tiny.name} (layer 1)']
    assert len(model.predict(graph(130))) == 130


def bring_code(folder):
    code = {'AutoConfig': 'own.Config', 'AutoModel': 'own.Model'}
    config = {'model_type': 'own', 'auto_map': code}
    (folder / 'config.json').write_text(json.dumps(config))
    (folder / 'own.py').write_text('raise SystemExit("the code ran")')


def add_a_layer(folder):
    config = json.loads((folder / 'config.json').read_text())
    config['num_hidden_layers'] = 2
    (folder / 'config.json').write_text(json.dumps(config))


@pytest.mark.parametrize('epochs', [0, 1])
@pytest.mark.parametrize(
    ('spoil', 'cause'),
    [
        (shutil.rmtree, ''),
        (lambda folder: (folder / 'model.safetensors').write_text('cut'), ''),
        (lambda folder: (folder / 'vocab.txt').unlink(), 'tokenizer'),
        (add_a_layer, 'weights are missing'),
        (bring_code, 'custom code'),
    ],
)
def test_a_model_that_cannot_be_had_stops_the_fit_at_once(
    own_copy, monkeypatch, spoil, cause, epochs
):
    monkeypatch.setattr('bestow_pyg.stacking.stages.train.forward', None)
    spoil(own_copy)
    model = StackedEnsemble(['text', Transformer(own_copy, epochs)], **QUICK)
    with pytest.raises(OSError, match=f'Could not load the text.*{cause}'):
        model.fit(graph())


@pytest.mark.parametrize(
    ('learner', 'message'),
    [
        (Transformer(torch.nn.Identity()), 'call save_pretrained'),
        (Transformer('any', -1), 'epochs'),
        (Transformer('any', 0.5), 'epochs'),
        (Transformer('any', max_length=None), 'max_length'),
        (Transformer('any', learning_rate=0), 'learning_rate'),
    ],
)
def test_bad_settings_are_refused(learner, message):
    with pytest.raises((TypeError, ValueError), match=message):
        StackedEnsemble([learner], **QUICK).fit(graph())


def test_a_missing_extra_is_named(tiny, monkeypatch):
    monkeypatch.setitem(sys.modules, 'transformers', None)
    with pytest.raises(ImportError, match=r'pip install "\.\[text\]"'):
        StackedEnsemble([Transformer(tiny)], **QUICK).fit(graph())


def test_a_named_model_needs_text(tiny):
    data = graph()
    data.text, data.table = None, pd.DataFrame({'size': range(120)})
    preset = Preset().with_learner(Transformer(tiny))
    with pytest.raises(ValueError, match=r'needs data\.text or a text column'):
        StackedEnsemble(preset=preset, **QUICK).fit(data)
