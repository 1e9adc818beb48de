"""Which requests are let in: by their token, their sender, their type and their size."""

import asyncio
import hmac
import ipaddress
import re

from starlette.exceptions import HTTPException
from starlette.requests import Request

_HOST = re.compile(r"(?:\[(.*)\]|([^:]*))(?::\d*)?")
_SECONDS_FOR_A_CHUNK = 20


def is_loopback(host: str) -> bool:
    """Decided by its spelling. What any other name leads to can change."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def admit(request: Request, token: str | None, *, is_public: bool = False) -> None:
    headers = request.headers
    # Browsers add these to what a page sends, and pages cannot take them off.
    if "origin" in headers or headers.get("sec-fetch-site", "none") != "none":
        raise HTTPException(403, "This server takes no requests from web pages.")
    if token is None:
        # A page whose own name has been pointed at this machine sends neither.
        host = _HOST.fullmatch(headers.get("host", ""))
        if not (host and is_loopback(host[1] or host[2] or "")):
            raise HTTPException(403, "Without a token, the Host must be localhost or its address.")
    elif not is_public:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        is_right = hmac.compare_digest(given.strip().encode(), token.encode())
        if not is_right or scheme.lower() != "bearer":
            message = "The token is missing or wrong. Send it as Authorization: Bearer TOKEN."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


async def json_body(request: Request, most_bytes: int) -> bytes:
    # A form cannot send this type, and a script must first ask for leave, which it does not get.
    if request.headers.get("content-type", "").split(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "Send JSON, with Content-Type: application/json.")
    too_large = HTTPException(413, f"A request may have at most {most_bytes:,} bytes.")
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_SECONDS_FOR_A_CHUNK) as limit:
            async for chunk in request.stream():
                body += chunk
                if len(body) > most_bytes:
                    raise too_large
                limit.reschedule(asyncio.get_running_loop().time() + _SECONDS_FOR_A_CHUNK)
    except TimeoutError:
        raise HTTPException(408, "The request stalled.", {"Connection": "close"}) from None
    return bytes(body)
