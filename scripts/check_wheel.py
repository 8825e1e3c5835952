"""Builds the wheel, installs it in a new environment, and runs it outside the checkout: python -m scripts.check_wheel

The new environment reuses this one's other packages, so that torch is not installed twice.
"""

import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import venv
import zipfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from scripts.browser import launch_chromium, locate_counterfactual, serve_command

ROOT = Path(__file__).resolve().parent.parent


def install_wheel(temporary_directory: Path) -> tuple[Path, Path]:
    """Installs the wheel, and returns the paths of the `gcm` command and of the package."""
    pip = [sys.executable, "-m", "pip", "-q"]
    paths = sysconfig.get_paths("venv", {"base": temporary_directory / "environment"})
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", temporary_directory, ROOT], check=True)
    (wheel,) = temporary_directory.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        top_level_names = {name.split("/")[0] for name in archive.namelist() if ".dist-info" not in name}
    assert top_level_names == {"gcm"}, f"The wheel adds {top_level_names}."
    venv.create(temporary_directory / "environment")
    subprocess.run([*pip, "--python", temporary_directory / "environment", "install", "--no-deps", wheel], check=True)
    Path(paths["purelib"], "parent-environment.pth").write_text(sysconfig.get_path("purelib"), encoding="utf-8")
    return Path(paths["scripts"], "gcm"), Path(paths["purelib"], "gcm")


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        command, package = install_wheel(Path(directory))
        installed_files = set(package.rglob("*"))
        os.chdir(directory)
        os.environ.pop("PYTHONPATH", None)
        os.environ.update(GCM_HOME="home", GCM_DATA_DIR="data", STREAMLIT_SERVER_HEADLESS="true")
        image_path = package / "assets" / "mnist" / "7.png"
        assert (
            json.loads(subprocess.check_output([command, "predict", "mnist", image_path, "--json"]))[0]["label"] == "7"
        )
        with serve_command([str(command), "app", "--port"]) as url, sync_playwright() as playwright:
            page = launch_chromium(playwright).new_page()
            page.goto(url)
            locate_counterfactual(page).wait_for(timeout=60_000)
        assert set(package.rglob("*")) == installed_files, "Something was written inside the package."
        os.chdir(ROOT)
    print("The wheel works.")


if __name__ == "__main__":
    main()
