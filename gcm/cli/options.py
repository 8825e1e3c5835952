"""The arguments that several commands share."""

from typing import Annotated

from tyro.conf import Positional, arg

ModelArgument = Annotated[
    Positional[str],
    arg(
        metavar="MODEL",
        help="A bundled model (mnist, cifar10, colored-digits), or the name, directory or zip of a run.",
    ),
]
DeviceOption = Annotated[str, arg(help="The compute device: auto, or a name such as cpu, cuda, cuda:1 or mps.")]
PrecisionOption = Annotated[str, arg(help="The precision of training and rendering: auto, float32 or bfloat16.")]


AcceptRateOption = Annotated[
    float | None,
    arg(
        help="The fraction of validation samples that the threshold accepts. The default is the saved threshold.",
        help_behavior_hint="",
    ),
]
