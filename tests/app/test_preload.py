import os
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from gcm.utils.paths import get_resource_directory
from scripts.browser import serve_command, wait_for_page_idle

# Prints the wait policy at the moment when torch is first imported, and exits.
SCRIPT = """
import os, sys
class TorchImportHook:
    def find_spec(self, name, path=None, target=None):
        if name == "torch":
            print(os.environ.get("OMP_WAIT_POLICY"), flush=True)
            os._exit(0)
sys.meta_path.insert(0, TorchImportHook())
"""
START_WITH_STREAMLIT = "import preload; preload.start_first_page_imports(); preload.wait_for_first_page_imports()"
START_WITH_CLI = "from gcm.cli.app import app; app(device='cpu')"


@pytest.mark.parametrize(
    ("start_code", "user_environment", "expected"),
    [
        (START_WITH_STREAMLIT, {}, "PASSIVE"),
        (START_WITH_CLI, {}, "PASSIVE"),
        (START_WITH_STREAMLIT, {"OMP_WAIT_POLICY": "ACTIVE"}, "ACTIVE"),
    ],
)
def test_wait_policy_is_set_before_torch_is_imported(start_code, user_environment, expected):
    app_directory = get_resource_directory("app")
    environment = {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"}
    environment |= user_environment | {"PYTHONPATH": os.pathsep.join([str(app_directory), str(app_directory.parent)])}
    output = subprocess.check_output([sys.executable, "-c", SCRIPT + start_code], env=environment, text=True)
    assert output.strip() == expected


# Serves the app, and blocks the import of torch until the file `sys.argv[1]` exists.
BLOCKED_SERVER_SCRIPT = """
import os, sys, time
from streamlit.web.cli import main
def block_torch_import(event, arguments):
    while event == "import" and arguments[0] == "torch" and not os.path.exists(release_path):
        time.sleep(0.05)
release_path = sys.argv.pop(1)
sys.addaudithook(block_torch_import)
main()
"""


@pytest.mark.browser
def test_loading_page_is_replaced_by_the_linked_page(isolated_directories, new_page, tmp_path):
    release_path = tmp_path / "release"
    arguments = ["run", str(get_resource_directory("app") / "main.py"), "--server.headless=true", "--server.port"]
    with serve_command([sys.executable, "-c", BLOCKED_SERVER_SCRIPT, str(release_path), *arguments]) as url:
        page = new_page(f"{url}/gate?model=cifar10", is_owner=False)
        expect(page.get_by_text("Starting…")).to_be_visible(timeout=60_000)
        release_path.touch()
        wait_for_page_idle(page)
        expect(page.get_by_role("heading", level=1)).to_contain_text("How good is the decision")
        expect(page.locator(".st-key-preloaded")).to_have_count(0)
        assert "model=cifar10" in page.url
