"""Turn away requests that a web page of another origin makes a browser send."""

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from fitmill.orchestration.daemons import HOST


def own_origin_only(app: ASGIApp) -> ASGIApp:
    """The host must be loopback, against DNS rebinding; and an origin must be that very host and port."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            headers = Headers(scope=scope)
            host = headers.get("host", "")
            if (
                host.partition(":")[0] not in (HOST, "localhost")
                or headers.get("origin", f"http://{host}") != f"http://{host}"
            ):
                return await PlainTextResponse("Other origins are refused.", 403)(scope, receive, send)
        return await app(scope, receive, send)

    return guarded
