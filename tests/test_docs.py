"""The code of the README and the tutorials runs, and does what they say."""

import re
from importlib.metadata import version
from pathlib import Path

import pytest
import torch
from sklearn.metrics import roc_auc_score

import bestow_pyg
from tests import miniatures

ROOT = Path(__file__).parents[1]


@pytest.fixture
def run(monkeypatch, tmp_path):
    """A function that runs a page's Python, and returns its variables."""
    miniatures.shrink_presets(monkeypatch)
    monkeypatch.chdir(tmp_path)

    def run_page(page):
        names, text = {}, (ROOT / page).read_text()
        with torch.random.fork_rng():
            for code in re.findall(r'```python\n(.*?)```', text, re.S):
                exec(code, names)
        return names

    return run_page


def test_the_readme(run):
    names = run('README.md')
    assert names['forecast'].score_source_ == 'the latest period'
    assert names['forecast'].score_ > 0.85
    model, data = names['model'], names['data']
    assert model.score_ < 0.7 * model.score_without_graph_
    assert len(names['predictions']) == data.num_nodes
    # Three nodes in a row, one step at lam 0.5: half own value, half mean.
    torch.testing.assert_close(names['y'], torch.tensor([[1.5], [0.75], [0]]))


def test_the_page_on_forecasts(run):
    names = run('docs/forecasts.md')
    model, asked = names['model'], names['sales']['units'].isna()
    errors = model.predict_table()['prediction'] / names['units'] - 1
    assert errors[asked].abs().mean() < 0.06
    assert model.score_ < 0.2 * model.baselines_['last value']


def test_the_page_on_links(run):
    names = run('docs/links.md')
    assert names['scores']['roc_auc'] > 0.9
    assert names['table']['rank'].tolist() == [1, 2, 3] * 2


def test_the_page_on_recommendations(run):
    names = run('docs/recommendations.md')
    assert len(names['table']) == 6000
    assert names['model'].score_ > 2 * names['model'].baselines_['popular']


def test_the_graph_tutorial(run):
    names = run('docs/tutorials/graph.md')
    assert names['model'].score_without_graph_ < 0.75
    assert names['scores']['accuracy'] > 0.9
    assert names['new_class'] == 2
    assert (names['logits'].argmax(1) == names['y']).float().mean() > 0.85


def test_the_tables_tutorial(run):
    names = run('docs/tutorials/tables.md')
    forecast = names['forecast']
    assert names['model'].score_ > 0.85
    assert forecast['customer_id'].is_unique
    reasons = names['reasons'].set_index('kind')
    column = reasons.loc['base', 'cause']
    chance = forecast[column]
    assert reasons['contribution'].sum() == pytest.approx(
        chance.iloc[0], abs=1e-3
    )
    assert names['again']['as_of'].min() > forecast['as_of'].max()
    buyers = names['shop']['orders'].query(
        '"2025-05-15" < ordered_at <= "2025-06-14"'
    )
    bought = forecast['customer_id'].isin(buyers['customer_id'])
    assert names['scores']['roc_auc'] == pytest.approx(
        roc_auc_score(bought, forecast['probability_1']), abs=1e-3
    )


def test_the_page_on_questions(run):
    names = run('docs/questions.md')
    assert [*names['table']][:3] == ['customer_id', 'as_of', 'prediction']
    assert names['scores']['rows'] == len(names['table'])


def test_the_papers_tutorial(run):
    unpropagated, propagated = run('docs/tutorials/papers.md')['rmse'].values()
    assert propagated < unpropagated


def test_links_lead_somewhere():
    for page in [*ROOT.glob('*.md'), *ROOT.glob('docs/**/*.md')]:
        for link in re.findall(r'\]\((?!http|#)([^)#]+)', page.read_text()):
            assert (page.parent / link).exists(), f'{page.name}: {link}'


def test_the_version_is_the_installed_one():
    assert bestow_pyg.__version__ == version('bestow_pyg')
