"""The routes, and what every request passes on its way to one."""

import hmac
import json
import time
import traceback
from collections.abc import Awaitable, Callable
from typing import Any

import anyio
from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from bestow_pyg.serving.http import bodies, openapi
from bestow_pyg.serving.http.access import TOKEN_VARIABLE, is_loopback
from bestow_pyg.serving.http.bodies import Refusal, as_records, read_body
from bestow_pyg.serving.http.state import State, log
from bestow_pyg.utils.warn import collected_warnings

Answer = dict[str, Any]
Work = Callable[[bytes, str | None], Answer]

_BODY_SECONDS = 30
# More would only take turns at the interpreter's lock.
_PREDICTING_THREADS = 2
_KEY = {
    'name': 'Idempotency-Key',
    'in': 'header',
    'description': 'A change whose key came before is not made again.',
    'schema': {'type': 'string'},
}


def make_app(state: State, model: Any, token: str | None) -> FastAPI:
    # The pages of /docs would load scripts from elsewhere.
    app = FastAPI(
        title='bestow', openapi_url=None, redirect_slashes=False, version='1'
    )
    app.add_exception_handler(HTTPException, _no_route)
    # Changes wait for each other, and neither they nor reasons may keep
    # predictions waiting.
    writing, explaining = anyio.CapacityLimiter(1), anyio.CapacityLimiter(1)
    predicting = anyio.CapacityLimiter(_PREDICTING_THREADS)

    def route(name: str, answer: Answer) -> Callable[[Work], Work]:
        is_change = name in ('update', 'remove')
        has_body = is_change or name in ('predict', 'explain')
        limiter = predicting if name == 'predict' else explaining
        limiter = writing if is_change else limiter

        def add(work: Work) -> Work:
            async def respond(request: Request) -> Answer:
                if name != 'health':
                    _check_access(request, token)
                content = await _read(request) if has_body else b''
                key = request.headers.get('idempotency-key') or None
                return await anyio.to_thread.run_sync(
                    _with_warnings,
                    *(work, content, key),
                    limiter=limiter if has_body else None,
                )

            extra: Answer = {'parameters': [_KEY]} if is_change else {}
            if has_body:
                body = openapi.request_schema(state.interface, name)
                extra['requestBody'] = openapi.as_json(body)
                extra['requestBody']['required'] = True
            if token and name != 'health':
                extra['security'] = [{'token': []}]
            app.add_api_route(
                f'/{name}',
                _logged(name, respond),
                methods=['POST' if has_body else 'GET'],
                operation_id=name,
                summary=work.__doc__,
                responses={200: openapi.as_json(answer), '4XX': openapi.ERROR},
                openapi_extra=extra,
            )
            return work

        return add

    def listed(name: str, columns: Answer) -> Answer:
        fields = {name: openapi.list_of(columns)} | openapi.WARNINGS
        return openapi.object_of(fields, required=[name])

    of_links, columns = state.interface.ends is not None, openapi.LINK
    if not of_links:
        columns = openapi.answer_columns(model.predict_table())

    @route('predict', listed('predictions', columns))
    def predict(content: bytes, key: str | None) -> Answer:
        """Predict rows, without adding them"""
        body = read_body(content, 'predict', state.interface)
        table = state.predictor.predict(body.rows, body.edges)
        return {'predictions': as_records(table)}

    def explain(content: bytes, key: str | None) -> Answer:
        """Give the reasons for some rows' predictions"""
        body = read_body(content, 'explain', state.interface)
        table = state.predictor.explain(
            body.rows, body.edges, top=body.top, describe=True
        )
        return {'reasons': as_records(table)}

    @route('update', openapi.CHANGED)
    def update(content: bytes, key: str | None) -> Answer:
        """Add or replace rows, edges and labels"""
        return {'repeated': state.update(content, key)}

    @route('remove', openapi.CHANGED)
    def remove(content: bytes, key: str | None) -> Answer:
        """Remove rows or edges"""
        return {'repeated': state.remove(content, key)}

    def check(content: bytes, key: str | None) -> Answer:
        """Compare the latest rows with those that gave the score"""
        return {'shifts': as_records(state.predictor.check())}

    @route('health', openapi.object_of({'status': {'const': 'ok'}}))
    def health(content: bytes, key: str | None) -> Answer:
        """Say whether requests can be answered"""
        return {'status': state.predictor and 'ok'}

    if not of_links:
        route('explain', listed('reasons', openapi.REASON))(explain)
        route('check', listed('shifts', openapi.SHIFT))(check)
    described = app.openapi()
    if token:
        bearer = {'type': 'http', 'scheme': 'bearer'}
        described['components'] = {'securitySchemes': {'token': bearer}}
    route('openapi.json', {})(lambda content, key: described)
    return app


def _logged(
    name: str, respond: Callable[[Request], Awaitable[Answer]]
) -> Callable[[Request], Awaitable[Response]]:
    """Messages may hold cells, so they go to the client and not to the log."""

    async def endpoint(request: Request) -> Response:
        start, status = time.monotonic(), 200
        try:
            answer = await respond(request)
        except (ValueError, TypeError) as error:
            status = error.status if isinstance(error, Refusal) else 422
            answer = {'error': str(error)}
        except Exception as error:
            status, kind = 500, type(error).__name__
            answer = {'error': f'The server failed, with a {kind}.'}
            frames = ''.join(traceback.format_tb(error.__traceback__))
            log.error('/%s failed, with a %s:\n%s', name, kind, frames)
        log.info(
            '/%s %d %.0f ms%s',
            *(name, status, 1000 * (time.monotonic() - start)),
            ', with warnings' * ('warnings' in answer),
        )
        return _response(answer, status)

    return endpoint


def _response(answer: Answer, status: int, headers: Any = None) -> Response:
    if status == 401:
        headers = {'WWW-Authenticate': 'Bearer'}
    return Response(json.dumps(answer), status, headers, 'application/json')


async def _no_route(request: Request, error: Any) -> Response:
    message = f'{error.detail}. GET /openapi.json lists the routes.'
    return _response({'error': message}, error.status_code, error.headers)


def _with_warnings(work: Work, content: bytes, key: str | None) -> Answer:
    with collected_warnings() as found:
        answer = work(content, key)
    return answer | {'warnings': found} if found else answer


def _check_access(request: Request, token: str | None) -> None:
    headers = request.headers
    if token is None:
        # Any web page can make its visitor's browser call 127.0.0.1.
        host = headers.get('host', 'localhost')
        name = host if host.endswith(']') else host.rpartition(':')[0] or host
        if 'origin' in headers or not is_loopback(name.strip('[]')):
            raise Refusal(
                403,
                f'Without a token, the server answers only programs on its '
                f'own machine, and no web page. Set {TOKEN_VARIABLE}.',
            )
        return
    scheme, _, given = headers.get('authorization', '').partition(' ')
    is_equal = hmac.compare_digest(given.encode('latin-1'), token.encode())
    if not is_equal or scheme.lower() != 'bearer':
        raise Refusal(
            401, 'Expected the header "Authorization: Bearer <the token>".'
        )


async def _read(request: Request) -> bytes:
    """The body. One that is too large is refused before it has all come."""

    def check(size: int) -> None:
        if size > bodies.MAX_BYTES:
            raise Refusal(
                413,
                f'The body is over the limit of {bodies.MAX_BYTES:,} bytes. '
                f'Send fewer rows at a time.',
            )

    check(int(request.headers.get('content-length', 0)))
    content = bytearray()
    try:
        with anyio.fail_after(_BODY_SECONDS):
            async for chunk in request.stream():
                content += chunk
                check(len(content))
    except (TimeoutError, ClientDisconnect):
        raise Refusal(
            408, f'The body did not all come within {_BODY_SECONDS} s.'
        ) from None
    return bytes(content)
