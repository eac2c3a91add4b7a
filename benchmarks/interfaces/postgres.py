"""A PostgreSQL server of our own, for a benchmark or a test."""

import contextlib
import glob
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

OWNER = 'owner'


def find_programs() -> Path | None:
    folders = sorted(glob.glob('/usr/lib/postgresql/*/bin'), reverse=True)
    path = os.pathsep.join([os.environ.get('PATH', ''), *folders])
    initdb = shutil.which('initdb', path=path)
    return None if initdb is None else Path(initdb).resolve().parent


@contextlib.contextmanager
def new_server(programs: Path, password: str) -> Iterator[int]:
    """The port of a new server on 127.0.0.1, which is stopped afterwards.

    It is a child process, so a ``Stopwatch`` counts its time.
    """
    # PostgreSQL refuses to run as root.
    user = 'nobody' if os.geteuid() == 0 else None
    with socket.socket() as probe:
        probe.bind(('127.0.0.1', 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, 'password').write_text(password)
        if user:
            shutil.chown(folder, user)
            shutil.chown(Path(folder, 'password'), user)
        own = {'cwd': folder, 'user': user, 'stdout': subprocess.DEVNULL}
        setup = f'-Ddata -N -U{OWNER} -Apassword --pwfile=password -EUTF8'
        subprocess.run(
            [programs / 'initdb', *setup.split(), '--locale=C'],
            check=True,
            **own,
        )
        address = ['-h', '127.0.0.1', '-p', str(port)]
        start = [programs / 'postgres', '-Ddata', '-F', '-k', '', *address]
        ask = [programs / 'pg_isready', f'-U{OWNER}', *address]
        with subprocess.Popen(start, stderr=subprocess.DEVNULL, **own) as x:
            try:
                while subprocess.run(ask, **own).returncode:
                    if x.poll() is not None:
                        raise RuntimeError('PostgreSQL did not start.')
                    time.sleep(0.1)
                yield port
            finally:
                x.send_signal(signal.SIGQUIT)
