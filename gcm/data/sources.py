"""The remote and local locations of the public data sets, and their downloads."""

import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from gcm.data.names import is_hidden
from gcm.errors import GcmError, MissingDataError
from gcm.utils.files import atomic_write
from gcm.utils.paths import get_data_directory

ProgressCallback = Callable[[float], None]

XIAN_BASE_URL = "https://datasets.d2.mpi-inf.mpg.de/xian"
SPLITS_FILE = "att_splits.mat"
RESNET_FILE = "res101.mat"
XLSA17_ARCHIVE = "xlsa17.zip"
XLSA17_NAMES = ("cub", "awa1", "awa2", "sun", "apy")
EXTRACTION_ERRORS = (OSError, zipfile.BadZipFile, zlib.error, KeyError)


def _create_progress_bar_class(on_progress: ProgressCallback | None) -> Any:
    from tqdm import tqdm

    class CallbackProgressBar(tqdm):
        def display(self, *_: object, **__: object) -> None:
            if on_progress and self.total:
                on_progress(min(self.n / self.total, 1))

    return CallbackProgressBar if on_progress else None


def _describe_cause(error: BaseException) -> str:
    """Returns one line about the innermost explicit cause, because HTTP clients wrap it in generic advice."""
    while error.__cause__:
        error = error.__cause__
    return ": ".join([type(error).__name__, *str(error).strip().splitlines()[:1]]).rstrip(".")


@dataclass(frozen=True)
class Source:
    """A Hugging Face image data set with one parquet file per split."""

    name: str  # The subdirectory of the data directory.
    repository: str | None  # None if the user supplies the files.
    remote_directory: str = ""
    image_column: str = "image"
    label_column: str = "label"

    def get_path(self, split: str) -> Path:
        return get_data_directory() / self.name / f"{split}-00000-of-00001.parquet"

    def has_split(self, split: str) -> bool:
        return self.get_path(split).is_file()

    @property
    def is_downloadable(self) -> bool:
        return self.repository is not None

    def download(self, split: str, on_progress: ProgressCallback | None = None) -> None:
        """Downloads `split` if it is missing. The completed fraction goes to `on_progress`, else to a terminal bar."""
        from huggingface_hub import hf_hub_download

        target = self.get_path(split)
        if target.is_file():
            return
        if self.repository is None:
            raise GcmError(f"{self.name} has no download: put {target.name} in {target.parent}.")
        remote_path = f"{self.remote_directory}/{target.name}"
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            # On the file system of the target, so that the move is atomic.
            with tempfile.TemporaryDirectory(prefix=".download-", dir=target.parent) as temporary_path:
                shutil.move(
                    hf_hub_download(
                        self.repository,
                        remote_path,
                        repo_type="dataset",
                        local_dir=temporary_path,
                        tqdm_class=_create_progress_bar_class(on_progress),
                    ),
                    target,
                )
        except Exception as error:  # huggingface_hub also raises the exceptions of its HTTP library.
            raise MissingDataError(
                f"{self.name} is missing and could not be downloaded ({_describe_cause(error)}): put "
                f"{remote_path} from https://huggingface.co/datasets/{self.repository} in {target.parent}."
            ) from error


def find_feature_files(directory: Path) -> list[Path]:
    """Returns the `.mat` files in `directory`, except the split definitions."""
    return sorted(
        file for file in directory.glob("*.mat") if not (is_hidden(file.name) or file.stem.endswith("splits"))
    )


@dataclass(frozen=True)
class FeatureSource:
    """A directory in the xlsa17 layout, whose two files contain every split."""

    name: str  # The subdirectory of the data directory. In the archive it is upper case.
    archive: str = XLSA17_ARCHIVE
    is_downloadable = True

    @property
    def directory(self) -> Path:
        return get_data_directory() / self.name

    def has_split(self, split: str) -> bool:
        return not self._list_missing_files()

    def download(self, split: str, on_progress: ProgressCallback | None = None) -> None:
        """Fetches the archive if a file is missing, and extracts all its data sets so that it is fetched once."""
        from http.client import HTTPException

        if not (missing_files := self._list_missing_files()):
            return
        url = f"{XIAN_BASE_URL}/{self.archive}"
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=self.directory) as file:
                _fetch(url, file, on_progress)
                with zipfile.ZipFile(file) as archive:
                    self._extract_missing_files(archive)
                    for name in XLSA17_NAMES if self.archive == XLSA17_ARCHIVE else ():
                        with suppress(*EXTRACTION_ERRORS):  # The error recurs if that data set is requested.
                            FeatureSource(name)._extract_missing_files(archive)
        except (HTTPException, *EXTRACTION_ERRORS) as error:
            raise MissingDataError(
                f"{self.name} is missing and could not be downloaded ({_describe_cause(error)}): put "
                f"{' and '.join(missing_files)} from the directory {self.name.upper()} of {url} in {self.directory}."
            ) from error

    def _extract_missing_files(self, archive: zipfile.ZipFile) -> None:
        members = {"/".join(member.split("/")[-2:]): member for member in archive.namelist()}
        for name in self._list_missing_files():
            member = members[f"{self.name.upper()}/{name}"]
            with atomic_write(self.directory / name) as temporary_path, temporary_path.open("wb") as target:
                shutil.copyfileobj(archive.open(member), target)

    def _list_missing_files(self) -> list[str]:
        present = {
            RESNET_FILE: find_feature_files(self.directory),
            SPLITS_FILE: (self.directory / SPLITS_FILE).is_file(),
        }
        return [name for name, is_present in present.items() if not is_present]


def _fetch(url: str, file: IO[bytes], on_progress: ProgressCallback | None) -> None:
    from urllib.request import urlopen

    from tqdm import tqdm

    progress_bar_class = _create_progress_bar_class(on_progress) or tqdm
    with (
        urlopen(url, timeout=60) as response,
        progress_bar_class.wrapattr(response, "read", total=response.length) as reader,
    ):
        shutil.copyfileobj(reader, file)
        if response.length:  # A read of a given size does not raise if the connection closes early.
            raise ConnectionError(f"the connection closed with {response.length:,} bytes remaining")


MNIST = Source("mnist", "ylecun/mnist", "mnist")
SVHN = Source("svhn", "ufldl-stanford/svhn", "cropped_digits")
SVHN_SUBSET = Source("svhn-subset", None)
CIFAR10 = Source("cifar10", "uoft-cs/cifar10", "plain_text", "img")
CIFAR100 = Source("cifar100", "uoft-cs/cifar100", "cifar100", "img", "fine_label")
