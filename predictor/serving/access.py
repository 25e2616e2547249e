"""Who may ask: those with the token or, where there is none, anyone but a web page."""

import contextlib
import functools
import hmac
import ipaddress
from collections.abc import Collection, Mapping

from starlette.exceptions import HTTPException

from ...proto.base.errors import InputError


class Access:
    def __init__(self, token: str | None, hosts: Collection[str], origins: Collection[str]) -> None:
        if token is not None and not (token and all("!" <= char <= "~" for char in token)):
            raise InputError("the token must be one word of ASCII characters.")
        for option, names in ("allowed_hosts", hosts), ("allowed_origins", origins):
            if isinstance(names, str):
                raise InputError(f"must be a list of names, not {names!r}.", option=option)
        self._token = token and token.encode()
        self._hosts, self._origins = {x.lower() for x in hosts}, {x.lower().encode() for x in origins}

    def check(self, headers: Mapping[bytes, bytes], address: str | None) -> None:
        """`address` is the server's own end of the connection."""
        if self._token:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            if not hmac.compare_digest(token.strip(), self._token) or scheme.lower() != b"bearer":
                message = "the request needs the header 'Authorization: Bearer TOKEN', with this server's token."
                raise HTTPException(401, message, {"www-authenticate": "Bearer"})
            return
        host = headers.get(b"host", b"localhost").lower()
        # A page can point its own name at 127.0.0.1, and the browser then lets it read the answers.
        if (name := _foreign_name(host)) and address and is_loopback(address) and self._hosts.isdisjoint((name, "*")):
            raise HTTPException(
                403, f"this server is not known as {name!r}. --allow-host or allowed_hosts adds a name."
            )
        # Any page can send a POST, though it cannot read the answer. The browser then says which page it is.
        origin = headers.get(b"origin", b"").lower()
        if origin and origin.partition(b"://")[2] != host and origin not in self._origins:
            raise HTTPException(403, "a page of another site may not send requests to a server without a token.")


@functools.lru_cache(16)
def is_loopback(address: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback
    return False


@functools.lru_cache(16)
def _foreign_name(host: bytes) -> str | None:
    """The name in a Host header, unless it is one that no name server has a say in."""
    text = host.decode("latin-1")
    name = text[1:].partition("]")[0] if text.startswith("[") else text.partition(":")[0]
    with contextlib.suppress(ValueError):
        ipaddress.ip_address(name)
        return None
    return None if name == "localhost" else name
