"""The `gcm relocate` command."""

from typing import Annotated

from tyro.conf import arg

from gcm.cli.options import ModelArgument

PathOption = Annotated[str, arg(metavar="PATH", help_behavior_hint="")]


def relocate(model: ModelArgument, dataset: PathOption = "", attributes: PathOption = "") -> None:
    """Points a run at the new location of its data, after checking that it is the data that the run was trained on.

    Args:
        dataset: The directory or file that holds the data set.
        attributes: The attributes table of a zero-shot run.
    """
    from gcm import checkpoint
    from gcm.checkpoint.relocation import relocate_data

    directory = checkpoint.find_run_directory(model)
    test_sample_count = len(relocate_data(directory, dataset, attributes).test)
    config = checkpoint.load_config(directory)
    paths = " and ".join(filter(None, (config.dataset, config.attributes)))
    print(f"{model} now reads {paths}. The fingerprint matches, and there are {test_sample_count:,} test samples.")
