"""The routes, their limits, and the server."""

import gc
import ipaddress
import json
import socket
import threading
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from threadpoolctl import threadpool_limits

from fitmill.core import limits
from fitmill.core.errors import InputError, ServiceError
from fitmill.orchestration.guard import own_origin_only
from fitmill.reports.progress import say
from fitmill.serving.current import CurrentModel
from fitmill.serving.protocol import CSV, JSON, read_body
from fitmill.storage.models import Model

MODEL_HEADER = "Fitmill-Model"
SMALL_BYTES = 4096
"""A smaller request is answered at once, on one thread. A larger one must not hold up the others."""


def _refusal(status: int, message: str) -> Response:
    return JSONResponse({"error_code": "BAD_REQUEST", "message": message}, status)


def _answer(model: Model, body: bytes, media_type: str) -> Response:
    try:
        table, parameters = read_body(body, media_type, model.request_columns())
        length = parameters.get("n", 1)
        rows = len(next(iter(table.values()), ()))
        if rows > 1 and isinstance(length, int | float) and rows * length > limits.ANSWER_ROWS:
            return _refusal(413, f"An answer has at most {limits.ANSWER_ROWS:,} rows. Ask in parts.")
        answers = model.answer(table, parameters)
    except InputError as error:
        return _refusal(400, str(error))
    text = json.dumps({"predictions": answers.to_pylist()})
    return Response(text, media_type=JSON, headers={MODEL_HEADER: model.registered_as or ""})


async def _read_at_most(request: Request, most: int) -> bytes | None:
    """A request need not say its length, nor say it truly."""
    if int(request.headers.get("content-length", 0)) > most:
        return None
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > most:
            return None
    return bytes(body)


def build_app(current: CurrentModel, most_mib: float) -> Starlette:
    async def invocations(request: Request) -> Response:
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if media_type not in (JSON, CSV):
            return _refusal(415, f"Send the header Content-Type with {JSON} or {CSV}.")
        if (body := await _read_at_most(request, int(most_mib * 2**20))) is None:
            return _refusal(413, f"A request has at most {most_mib:g} MiB. Ask in parts, or raise --max-mib.")
        if len(body) < SMALL_BYTES:
            return _answer(current.model, body, media_type)
        return await run_in_threadpool(_answer, current.model, body, media_type)

    async def ping(request: Request) -> Response:
        return Response("\n", media_type=JSON, headers={MODEL_HEADER: current.version.reference})

    return Starlette(
        routes=[
            Route("/invocations", invocations, methods=["POST"]),
            Route("/ping", ping),
            Route("/health", ping),
        ]
    )


def serve(current: CurrentModel, host: str, port: int, most_mib: float) -> None:
    """Until the process is told to stop."""
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise ServiceError(f"Nothing can listen at {host} on port {port}: {error.strerror}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address, port = listener.getsockname()[:2]
    app: Any = build_app(current, most_mib)
    url = f"http://{f'[{address}]' if ':' in address else address}:{port}/invocations"
    if ipaddress.ip_address(address).is_loopback:
        app = own_origin_only(app)
        say(f"Serving {current.version} at {url}. Ctrl-C ends this.")
    else:
        say(f"Serving {current.version} at {url}, to anyone who can reach it: it asks for no password.")
    threadpool_limits(1, "openmp")  # For this thread alone.
    gc.freeze()
    gc.set_threshold(50_000)  # This process lasts.
    threading.Thread(target=current.follow, daemon=True).start()
    uvicorn.Server(uvicorn.Config(app, log_level="warning", proxy_headers=False)).run([listener])
