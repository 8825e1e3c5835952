"""The link that carries the owner's token: the server prints and opens it, and exchanges it for a cookie."""

import threading
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import quote, urlencode

import streamlit as st
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from streamlit.net_util import get_internal_ip

import owner_token
from access import is_shared

TOKEN_PARAMETER = "token"
COOKIE_MAX_AGE_SECONDS = 365 * 24 * 3600
WILDCARD_ADDRESSES = (None, "", "0.0.0.0", "::")

# Other accounts can read a browser's command line, so the link that is passed to it is valid only once.
_single_use_tokens: set[str] = set()


@asynccontextmanager
async def announce_links(app: object) -> AsyncIterator[None]:
    """Server lifespan: prints the links and, unless the server is headless, opens the owner's in a browser."""
    query = urlencode({TOKEN_PARAMETER: owner_token.get_owner_token()})
    address = st.get_option("server.address")
    is_wildcard = address in WILDCARD_ADDRESSES
    url = _build_url("localhost" if is_wildcard else address)
    print(f"\n  Owner link (keep it private): {url}?{query}\n", flush=True)
    if is_shared():
        visitor_url = _build_url(get_internal_ip() or "localhost") if is_wildcard else url
        print(f"  Visitor link: {visitor_url}\n", flush=True)
    if not st.get_option("server.headless"):
        _single_use_tokens.add(token := owner_token.generate_token())
        # `webbrowser.open` blocks until some browsers exit.
        threading.Thread(target=webbrowser.open, args=(f"{url}?{TOKEN_PARAMETER}={token}",), daemon=True).start()
    yield


class TokenExchangeMiddleware:
    """Redirects a URL with a token to the same URL without it, so no page, history entry or copied link has it."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_token = scope["type"] == "http" and TOKEN_PARAMETER in Request(scope).query_params
        await (_exchange_token(Request(scope)) if has_token else self.app)(scope, receive, send)


def _exchange_token(request: Request) -> Response:
    """Returns the redirect, which sets the owner's cookie if the token is valid."""
    query = urlencode([item for item in request.query_params.multi_items() if item[0] != TOKEN_PARAMETER])
    # A relative location is also correct behind a proxy that changes the host or the path prefix.
    page_name = quote(request.scope["path"].rpartition("/")[2])
    response = RedirectResponse(f"./{page_name}?{query}" if query else f"./{page_name}", status_code=303)
    token = request.query_params[TOKEN_PARAMETER]
    if token in _single_use_tokens or owner_token.is_same_token(token, owner_token.get_owner_token()):
        _single_use_tokens.discard(token)
        response.set_cookie(
            owner_token.get_cookie_name(),
            owner_token.get_cookie_value(),
            max_age=COOKIE_MAX_AGE_SECONDS,
            secure=request.scope["scheme"] == "https",
            httponly=True,
            samesite="strict",
        )
    return response


def _build_url(host: str) -> str:
    scheme = "https" if st.get_option("server.sslCertFile") else "http"
    authority = f"{f'[{host}]' if ':' in host else host}:{st.get_option('server.port')}"
    return f"{scheme}://{authority}/{st.get_option('server.baseUrlPath').strip('/')}".rstrip("/") + "/"
