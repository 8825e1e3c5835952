"""Imports slow modules in the background, while the server would otherwise be idle."""

import gc
import importlib
import threading
from functools import cache

from gcm.utils.processes import disable_thread_spinning

LOADING_PAGE_MODULES = ("numpy", "PIL.Image")  # Imported up front, so that two threads never import them at once.
FIRST_PAGE_MODULE = "gcm.analysis.testset_index"  # It imports torch and the inference pipeline.
OTHER_PAGE_MODULES = ("pandas", "captum.attr", "gcm.plotting.explanation_figure")
OTHER_PAGE_DELAY_SECONDS = 2


def _import_first_page_module() -> None:
    """Imported objects live as long as the process, so they are excluded from garbage collection, which is slow."""
    gc.disable()
    try:
        importlib.import_module(FIRST_PAGE_MODULE)
    finally:
        gc.freeze()
        gc.enable()


_first_page_thread = threading.Thread(target=_import_first_page_module, daemon=True)


def start_first_page_imports() -> None:
    """Call it once when the server starts, so that the imports overlap with the browser's startup."""
    disable_thread_spinning()
    for name in LOADING_PAGE_MODULES:
        importlib.import_module(name)
    _first_page_thread.start()


def is_importing_first_page() -> bool:
    return _first_page_thread.is_alive()


def wait_for_first_page_imports() -> None:
    """Call it before importing a page: two threads that import the same cyclic modules can get incomplete ones."""
    _first_page_thread.join()


@cache
def schedule_other_page_imports() -> None:
    """Call it after a page is shown. Only the first call has an effect."""
    threading.Timer(OTHER_PAGE_DELAY_SECONDS, lambda: list(map(importlib.import_module, OTHER_PAGE_MODULES))).start()
