import json
from pathlib import Path

import pytest
import torch

from benchmarks import gpu_check
from tests import miniatures

REPORT = """<testsuites><testsuite>
<testcase classname="" name="tests.test_sheets"><error/></testcase>
<testcase classname="" name="tests.test_ogb"><skipped/></testcase>
<testcase classname="a" name="test_good"/>
<testcase classname="a" name="test_left"><skipped/></testcase>
<testcase classname="a" name="test_bad"><failure/></testcase>
</testsuite></testsuites>"""


def test_the_table_says_what_failed_and_what_never_ran(tmp_path, monkeypatch):
    def run_for(seconds, *arguments):
        if 'pytest' in arguments:
            Path(arguments[-1].partition('=')[2]).write_text(REPORT)
        else:
            arguments[-1].write_text(json.dumps([gpu_check.STEP, '2x', True]))
        return False

    monkeypatch.setattr(gpu_check, 'run_for', run_for)
    table = gpu_check.check(1.0, tmp_path)
    assert table['found'].tolist() == [
        '1 passed, 1 skipped, 1 failed, a::test_bad, then out of time',
        '2x',
        'did not finish',
        'did not finish',
        'tests.test_sheets',
    ]
    assert table['met'].tolist() == ['no', 'yes', 'no', 'no', 'no']


def test_a_part_that_hangs_is_stopped(monkeypatch):
    monkeypatch.setattr(gpu_check, 'GRACE_SECONDS', 0.05)
    assert not gpu_check.run_for(0.1, '-c', 'import time; time.sleep(600)')


@pytest.mark.cuda
def test_each_figure_is_measured(gpu, tmp_path, monkeypatch):
    miniatures.shrink_presets(monkeypatch)
    monkeypatch.setattr(gpu_check.propagation, 'MAX_RUNS', 1)
    gpu_check.measure(torch.device('cuda'), 2e-4, path := tmp_path / 'rows')
    found = [json.loads(line)[1] for line in path.read_text().splitlines()]
    assert ' ms by ' in found[0] and ' ms by ' in found[1]
    assert 'test accuracy' in found[2]
