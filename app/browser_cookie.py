"""A random cookie that identifies a browser, so that its private state survives a reload, which starts a session."""

import secrets

import streamlit as st
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

COOKIE_NAME = "gcm-browser"


def get_browser_id() -> str:
    """Returns the secret id of the session's browser. Without the cookie, the id is valid for this session only."""
    if "browser_id" not in st.session_state:
        st.session_state.browser_id = st.context.cookies.get(COOKIE_NAME) or secrets.token_hex()
    return st.session_state.browser_id


class BrowserCookieMiddleware:
    """Adds the cookie to the HTML response of a request that lacks it. It expires when the browser exits."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                # A revalidated page has the status 304, and no content type.
                if message["status"] == 304 or headers.get("content-type", "").startswith("text/html"):
                    headers.append("set-cookie", f"{COOKIE_NAME}={secrets.token_hex()}; Path=/; HttpOnly; SameSite=Lax")
            await send(message)

        needs_cookie = scope["type"] == "http" and COOKIE_NAME not in Request(scope).cookies
        await self.app(scope, receive, send_with_cookie if needs_cookie else send)
