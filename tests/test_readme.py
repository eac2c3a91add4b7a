import re
from pathlib import Path

import torch

from tests import miniatures

README = Path(__file__).parents[1] / 'README.md'


def test_the_code_runs(monkeypatch):
    miniatures.shrink_presets(monkeypatch)
    names = {}
    for code in re.findall(r'```python\n(.*?)```', README.read_text(), re.S):
        exec(code, names)
    assert names['forecast'].score_source_ == 'the latest period'
    assert names['forecast'].score_ > 0.85
    model, data = names['model'], names['data']
    assert model.score_ < 0.7 * model.score_without_graph_
    assert len(names['predictions']) == data.num_nodes
    # Three nodes in a row, one step at lam 0.5: half own value, half mean.
    torch.testing.assert_close(names['y'], torch.tensor([[1.5], [0.75], [0]]))


def test_links_lead_somewhere():
    for page in [README, *README.parent.glob('docs/*.md')]:
        for link in re.findall(r'\]\((?!http|#)([^)#]+)', page.read_text()):
            assert (page.parent / link).exists(), f'{page.name}: {link}'
