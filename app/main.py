"""The app's entry point. `streamlit run` imports it once for the server, and executes it for every page run."""

import preload
import streamlit as st
from loading_page import show_loading_page
from starlette.middleware import Middleware

from browser_cookie import BrowserCookieMiddleware
from owner_link import TokenExchangeMiddleware, announce_links
from uncaught_errors import show_uncaught_error

if __name__ == "__main__":
    placeholder = st.empty()
    if preload.is_importing_first_page():
        with placeholder.container():
            show_loading_page()
        preload.wait_for_first_page_imports()
        placeholder.empty()
    # Imported here, because custom components can register only with a running server.
    from layout import show_app

    show_app()
else:
    preload.start_first_page_imports()
    app = st.App(
        __file__,
        lifespan=announce_links,
        middleware=[Middleware(TokenExchangeMiddleware), Middleware(BrowserCookieMiddleware)],
        on_script_error=show_uncaught_error,
    )
