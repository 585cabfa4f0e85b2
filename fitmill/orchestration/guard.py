"""Guards for servers on loopback: against web pages of other origins, and the machine's other users."""

import hashlib
from base64 import b64encode
from secrets import compare_digest

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")
COOKIE_SECONDS = 30 * 86_400
_LOCKED = "This page needs the workspace's secret. Open the link that `fitmill ui` prints."


def own_origin_only(app: ASGIApp) -> ASGIApp:
    """The host must be loopback, against DNS rebinding; and an origin must be that very host and port."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            headers = Headers(scope=scope)
            host = headers.get("host", "")
            is_loopback = host in LOOPBACK_NAMES or host.rpartition(":")[0] in LOOPBACK_NAMES
            is_own_origin = headers.get("origin") in (None, f"http://{host}")
            if not (is_loopback and is_own_origin):
                return await PlainTextResponse("Other origins are refused.", 403)(scope, receive, send)
        return await app(scope, receive, send)

    return guarded


def derive_token(secret: str) -> str:
    """What a link and a cookie hold. It does not open Prefect's API, as the secret itself would."""
    return hashlib.sha256(f"link {secret}".encode()).hexdigest()[:32]


def secret_holders_only(app: ASGIApp, secret: str) -> ASGIApp:
    """A link's token becomes a cookie. A program logs in with the secret, which is `USER:PASSWORD`."""
    token, login = derive_token(secret), f"Basic {b64encode(secret.encode()).decode()}"

    def is_same(given: str | None, expected: str) -> bool:
        return compare_digest((given or "").encode(), expected.encode())

    def intercept(request: HTTPConnection) -> Response | None:
        cookie = f"fitmill-{request.url.port}"  # A browser sends a host's cookies to all of its ports.
        is_linked = is_same(request.query_params.get("token"), token)
        if is_linked and request.url.path == "/":
            response = RedirectResponse("/")
            response.set_cookie(cookie, token, COOKIE_SECONDS, httponly=True)
            return response
        is_known = is_same(request.cookies.get(cookie), token)
        if is_known or is_same(request.headers.get("authorization"), login) or request.url.path == "/health":
            return None
        return PlainTextResponse(_LOCKED, 401)

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        response = None if scope["type"] == "lifespan" else intercept(HTTPConnection(scope))
        await (response or app)(scope, receive, send)

    return guarded
