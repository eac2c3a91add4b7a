"""The memory that this process may still take."""

from pathlib import Path

import psutil

_MEMBERSHIP = Path('/proc/self/cgroup')
_CGROUPS = Path('/sys/fs/cgroup')


def free_host_bytes() -> int:
    """The least that the machine, any cgroup and ``ulimit -v`` leave."""
    process = psutil.Process()
    used = process.memory_info()
    free = [psutil.virtual_memory().available]
    # The pages of mapped files count as resident, but are given back.
    private = used.rss - getattr(used, 'shared', 0)
    free += [limit - private for limit in _cgroup_limits()]
    if hasattr(process, 'rlimit'):
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            free.append(limit - used.vms)
    return max(min(free), 0)


def _cgroup_limits() -> list[int]:
    """Those of our own group and the groups above it, in v1 and v2."""
    lines = _MEMBERSHIP.read_text().split('\n') if _MEMBERSHIP.exists() else []
    groups = {Path(line.split(':', 2)[-1].lstrip('/')) for line in lines}
    folders = {Path(), *groups, *(up for g in groups for up in g.parents)}
    paths = [_CGROUPS / folder / 'memory.max' for folder in folders]
    paths += [
        _CGROUPS / 'memory' / folder / 'memory.limit_in_bytes'
        for folder in folders
    ]
    limits = (path.read_text().strip() for path in paths if path.is_file())
    return [int(limit) for limit in limits if limit.isdigit()]
