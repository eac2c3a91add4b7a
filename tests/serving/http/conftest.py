import pytest

from tests.serving.http import servers

pytest.importorskip('fastapi')


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv('BESTOW_TOKEN', raising=False)


@pytest.fixture(scope='session')
def town():
    return servers.town()


@pytest.fixture(scope='session')
def shop():
    return servers.shop()
