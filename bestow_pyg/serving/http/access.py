"""Where the server may listen."""

import ipaddress
import os

TOKEN_VARIABLE = 'BESTOW_TOKEN'


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == 'localhost'


def find_token(host: str) -> str | None:
    """The environment's token. Raises if ``host`` needs one and has none."""
    token = os.environ.get(TOKEN_VARIABLE, '').strip() or None
    if token is None and not is_loopback(host):
        raise ValueError(
            f'Other machines could reach a server on {host!r}, and read and '
            f'change its rows. Set the environment variable {TOKEN_VARIABLE} '
            f'to a long random text, or listen on 127.0.0.1.'
        )
    return token
