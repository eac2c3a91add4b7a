import os
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import torch

from bestow_pyg.utils.workspace import Workspace, allocate, by_rows, folder
from bestow_pyg.utils.workspace.scratch import (
    reusing_scratch,
    scratch,
    scratch_bytes,
)

MIB = 2**20
HOLD = """
import sys
from filelock import FileLock
with FileLock(sys.argv[1]):
    print(flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize(
    ('given', 'size'),
    [('8GiB', 2**33), ('1.5 gb', 1.5e9), ('64M', 64e6), (4096, 4096)],
)
def test_a_limit_is_read_in_its_units(given, size):
    assert Workspace(given).limit == size


@pytest.mark.parametrize('given', ['lots', '8', 0.5, -1, True, '1 GiBs', []])
def test_another_limit_is_refused(given):
    with pytest.raises(ValueError, match='Expected memory_limit'):
        Workspace(given)


def test_arrays_go_to_files_once_the_budget_is_used(tmp_path):
    def count_files():
        return len([*tmp_path.glob('*/*')])

    def new():
        return allocate([8 * MIB], torch.uint8, 'cpu')

    with Workspace(work_dir=tmp_path).entered() as space:
        space.stored_bytes = 12 * MIB
        first = new()
        assert not os.listdir(tmp_path)
        second, third = new(), new()
        assert count_files() == 2 and not second.any()
        del first, third
        assert count_files() == 1
        assert len(new()) and count_files() == 1
        second.fill_(7)
    assert not os.listdir(tmp_path)
    assert (second == 7).all()


def test_an_interrupt_removes_the_files(tmp_path):
    space = Workspace(work_dir=tmp_path)
    with pytest.raises(KeyboardInterrupt), space.entered():
        kept = space.folder.new_array(100)
        raise KeyboardInterrupt
    assert len(kept) and not os.listdir(tmp_path)
    with pytest.raises(OSError, match='ended'):
        space.folder.new_array(100)


def test_only_a_killed_processes_folder_is_cleared(tmp_path):
    other = tmp_path / f'bestow-work-{"a" * 32}'
    users = tmp_path / 'bestow-work-notes'
    other.mkdir(), users.mkdir()
    command = [sys.executable, '-c', HOLD, f'{other}.lock']
    pipes = {'stdin': subprocess.PIPE, 'stdout': subprocess.PIPE}
    with (
        subprocess.Popen(command, **pipes) as process,
        Workspace(work_dir=tmp_path).entered() as space,
    ):
        process.stdout.readline()
        live = space.folder.path
        folder.clear_abandoned(tmp_path)
        assert other.exists()
        process.kill()
        process.wait()
        folder.clear_abandoned(tmp_path)
        assert live.exists() and not other.exists()
    assert os.listdir(tmp_path) == [users.name]


def test_the_default_folder_is_not_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, 'tempdir', str(tmp_path))
    mounts = [SimpleNamespace(mountpoint='/', fstype='ext4')]
    monkeypatch.setattr(psutil, 'disk_partitions', lambda all: mounts)
    assert folder.default_parent() == tmp_path
    mounts += [
        SimpleNamespace(mountpoint=str(tmp_path.resolve()), fstype='tmpfs')
    ]
    assert folder.default_parent() in (
        Path('/var/tmp'),
        Path.home() / '.cache',
    )


@pytest.mark.parametrize('size', [0, 5, 3000])
def test_chunks_of_rows_join_up(size):
    x = torch.rand(size, 3)
    assert torch.equal(by_rows(lambda rows: 2 * x[rows], size, 1000), 2 * x)


def test_scratch_is_reused_only_once_nothing_views_it():
    with reusing_scratch():
        first = scratch([2**20, 2], torch.device('cpu'))[5:].numpy()
        address = first.ctypes.data - 40
        second = scratch_bytes(8 * MIB)
        assert second.ctypes.data != address
        del first
        assert scratch_bytes(6 * MIB).ctypes.data == address
        assert len(scratch_bytes(9 * MIB)) == 9 * MIB
