import pytest

from benchmarks.serving import changes
from tests.toys import trainer


@pytest.mark.slow
def test_removed_rows_leave_no_difference(real_graphs):
    found = dict(changes.undated(trainer(), count=2))
    assert found['largest difference that they leave'] < 1e-4
    assert found['RMS difference from a rebuild, before them'] > 0
