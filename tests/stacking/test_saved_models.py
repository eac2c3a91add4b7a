"""Models as formats 8 and 9 wrote them, links among them, still answer."""

import json

import numpy as np
import pytest

from tests.stacking.version8 import write as version8
from tests.stacking.version9 import write as version9


@pytest.mark.parametrize(
    ('write', 'name'),
    [(write, name) for write in (version8, version9) for name in write.NAMES],
)
def test_it_answers_as_it_did(write, name):
    expected = json.loads((write.FOLDER / 'expected.json').read_text())[name]
    assert len(set(expected)) > 1
    np.testing.assert_allclose(write.answers(name), expected, atol=1e-3)
