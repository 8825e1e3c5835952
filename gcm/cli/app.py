"""The `gcm app` command."""

import os
from contextlib import suppress
from typing import Annotated

from tyro.conf import arg

from gcm.cli.options import DeviceOption
from gcm.utils import paths
from gcm.utils.processes import disable_thread_spinning


def app(
    host: str = "localhost",
    port: int | None = None,
    share: Annotated[tuple[str, ...], arg(metavar="RUN...", help_behavior_hint="")] = (),
    device: DeviceOption = "auto",
) -> None:
    """Starts the web app, and prints the owner's link.

    Args:
        host: The address to listen on. On any address except localhost, visitors see only bundled and shared models.
        port: The port to listen on. The default is 8501, or the next free port.
        share: The names, directories or zips of runs that visitors may open, including their test images.
    """
    disable_thread_spinning()
    from streamlit.web.cli import main as streamlit_command

    from gcm.checkpoint.sharing import share_runs

    share_runs(share)
    if device != "auto":
        from gcm.utils.devices import resolve_device

        os.environ["GCM_DEVICE"] = str(resolve_device(device))  # Training jobs inherit this variable.
    flags = ["--server.address", host] + (["--server.port", str(port)] if port else [])
    arguments = ["run", str(paths.get_resource_directory("app") / "main.py"), *flags]
    # Ctrl-C is the normal way to stop the server. Calling the command itself would report it as a failure.
    with suppress(KeyboardInterrupt), streamlit_command.make_context("streamlit", arguments) as context:
        streamlit_command.invoke(context)
