"""The `gcm export` command."""

from pathlib import Path
from typing import Annotated

from tyro.conf import arg

from gcm.cli.options import DeviceOption, ModelArgument
from gcm.cli.output import write_output
from gcm.errors import GcmError
from gcm.utils.paths import expand_path


def export(
    model: ModelArgument,
    out: Annotated[Path, arg(metavar="FILE")],
    include_images: bool = False,
    device: DeviceOption = "auto",
) -> None:
    """Writes a model as one file to give to someone else, and prints what the file holds.

    Args:
        out: A .zip file for a run that opens on another machine, or an .html file for an interactive demo.
        include_images: Whether the file holds images of your data. By default it holds none.
    """
    out = expand_path(out)
    if out.suffix.lower() not in (".zip", ".html"):
        raise GcmError(f"--out must end in .zip (a portable run) or .html (a demo), not '{out.name}'.")

    import gcm
    from gcm.analysis.testset_index import TestSetIndex
    from gcm.export.demo_page import build_demo
    from gcm.export.run_archive import export_run

    test_set = TestSetIndex(gcm.load(model, device))
    if include_images and test_set.find_default_index() is None:
        raise GcmError(
            f"--include-images needs the test images of {test_set.model.config.dataset_name}, which are not available; "
            + ("get them with gcm download." if test_set.model.config.benchmark else "locate them with gcm relocate.")
        )
    if out.suffix.lower() == ".zip":
        contents = export_run(test_set, out, include_images)
    else:
        demo = build_demo(test_set, include_images)
        write_output(out, demo.html.encode())
        contents = demo.contents
    print(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB). It holds:", *contents, sep="\n- ")
