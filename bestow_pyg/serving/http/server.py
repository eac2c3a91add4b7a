"""Starts and stops the server."""

import logging
import os
import signal
import socket
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

from bestow_pyg.serving.http.access import find_token
from bestow_pyg.serving.http.state import State, log
from bestow_pyg.tables.notes import count
from bestow_pyg.utils.extras import import_extra
from bestow_pyg.utils.warn import collected_warnings

# How long the requests in progress have to finish, once it is told to stop.
_GRACE_SECONDS = 20


def serve(
    model: Any,
    data: Any,
    state: str | os.PathLike[str],
    *,
    host: str = '127.0.0.1',
    port: int = 8000,
    trust: bool = False,
) -> None:
    """Serves a ``Predictor`` over HTTP, until SIGTERM or SIGINT.

    It needs the extra ``serve``, and logs to ``'bestow_pyg.serve'``.
    docs/serving.md has the routes.

    Args:
        model: A ``StackedEnsemble`` or a ``LinkEnsemble``, fitted on tables.
        data: The graph so far, or a function that reads it. It is used only
            if ``state`` is new.
        state: The folder that keeps the graph and every acknowledged change.
        host: Any but a loopback address needs a token, in the environment
            variable ``BESTOW_TOKEN``.
        port: With 0, any that is free.
        trust: Whether ``state`` may hold a pickle, as in ``load``.
    """
    with listening(model, data, Path(state), host, port, trust) as server:
        server.run([server.listener])


@contextmanager
def listening(
    model: Any,
    data: Any,
    folder: Path,
    host: str = '127.0.0.1',
    port: int = 8000,
    trust: bool = False,
) -> Iterator[Any]:
    """A uvicorn server that is ready to run on its socket, ``listener``."""
    token = find_token(host)
    import_extra('fastapi', 'serve')
    uvicorn = import_extra('uvicorn', 'serve')
    from bestow_pyg.serving.http.app import make_app

    check_is_fitted(model)
    # A Data is callable too.
    is_function = callable(data) and not hasattr(data, 'node_stores')
    read_data: Callable[[], Any] = data if is_function else lambda: data
    with ExitStack() as stack:
        stack.enter_context(_warnings_without_text())
        listener = stack.enter_context(_bound(host, port))
        with collected_warnings() as found:
            state = State(model, read_data, folder, trust)
            stack.enter_context(closing(state))
            app = make_app(state, model, token)
        if found:
            log.warning(
                'Reading the rows gave %s, which may quote cells. '
                'bestow predict shows them.',
                count(len(found), 'warning'),
            )
        server = uvicorn.Server(
            uvicorn.Config(
                app,
                lifespan='off',
                ws='none',
                log_config=None,
                log_level=logging.WARNING,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                timeout_graceful_shutdown=_GRACE_SECONDS,
            )
        )
        server.listener = listener
        stack.enter_context(_stopped_by_signals(server))
        listener.listen()
        shown = f'[{host}]' if ':' in host else host
        log.info('Listening on http://%s:%d', shown, listener.getsockname()[1])
        yield server
    log.info('Stopped.')


@contextmanager
def _bound(host: str, port: int) -> Iterator[socket.socket]:
    """Takes the port at once, and refuses clients until ``listen``."""
    family = socket.AF_INET6 if ':' in host else socket.AF_INET
    # With the protocol named, asyncio turns off the delay of small writes.
    with socket.socket(family, proto=socket.IPPROTO_TCP) as listener:
        if os.name == 'posix':
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        address = '127.0.0.1' if host.lower() == 'localhost' else host
        try:
            listener.bind((address, port))
        except (OSError, OverflowError) as error:
            raise OSError(
                f'Cannot listen on port {port} of {host} ({error}). Choose '
                f'another.'
            ) from None
        yield listener


@contextmanager
def _stopped_by_signals(server: Any) -> Iterator[None]:
    """uvicorn raises a signal again once it has stopped, before the save."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGTERM, signal.SIGINT:
                earlier = signal.signal(
                    number, lambda *_: setattr(server, 'should_exit', True)
                )
                stack.callback(signal.signal, number, earlier)
        yield


@contextmanager
def _warnings_without_text() -> Iterator[None]:
    """Logs where another library warned, as its message may quote a cell."""

    def show(_: Any, kind: type, file: str, line: int, *rest: Any) -> None:
        log.warning('%s at %s:%d', kind.__name__, file, line)

    with warnings.catch_warnings():
        warnings.showwarning = show  # type: ignore[assignment]
        yield
