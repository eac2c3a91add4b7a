import psutil
import pytest

from bestow_pyg.utils import free_memory

MIB = 2**20


@pytest.mark.parametrize(
    'file',
    [
        'memory.max',
        'jobs/memory.max',
        'memory/memory.limit_in_bytes',
        'memory/jobs/7/memory.limit_in_bytes',
    ],
)
def test_a_cgroup_caps_it(tmp_path, monkeypatch, file):
    (tmp_path / 'cgroup').write_text('4:memory:/jobs/7\n0::/jobs/7\n')
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    used = psutil.Process().memory_info()
    limit = used.rss - getattr(used, 'shared', 0) + 50 * MIB
    (tmp_path / file).write_text(f'{limit}\n')
    monkeypatch.setattr(free_memory, '_MEMBERSHIP', tmp_path / 'cgroup')
    monkeypatch.setattr(free_memory, '_CGROUPS', tmp_path)
    assert free_memory.free_host_bytes() == pytest.approx(50 * MIB, rel=0.2)


@pytest.mark.skipif(not psutil.LINUX, reason='needs rlimit')
def test_ulimit_caps_it(monkeypatch):
    limit = psutil.Process().memory_info().vms + 50 * MIB
    monkeypatch.setattr(psutil.Process, 'rlimit', lambda *_: (limit, limit))
    assert free_memory.free_host_bytes() == pytest.approx(50 * MIB, rel=0.2)
