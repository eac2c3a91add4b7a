"""Models of links and predictors, as format 8 wrote them, still answer."""

import json

import numpy as np
import pytest

from tests.stacking.version8 import write


@pytest.mark.parametrize('name', write.NAMES)
def test_it_answers_as_it_did(name):
    expected = json.loads((write.FOLDER / 'expected.json').read_text())[name]
    assert len(set(expected)) > 1
    np.testing.assert_allclose(write.answers(name), expected, atol=1e-3)
