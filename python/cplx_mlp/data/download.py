"""Fetch a public file into the data folder, unless it is already there."""

from dataclasses import dataclass
from pathlib import Path

from rich.progress import Progress

from cplx_mlp.terminal import progress_bar


@dataclass(frozen=True)
class Source:
    """Where a file is published, and its checksum as "algorithm:hex"."""

    url: str
    checksum: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


def fetch(source: Source, folder: Path) -> Path:
    """The path of the file. One that exists is used as it is; a download is checked."""
    path = folder / source.name
    if path.exists():
        return path
    import pooch  # Only downloads need it, and offline machines may not have it.

    pooch.get_logger().setLevel("WARNING")
    try:
        with progress_bar() as progress:
            downloader = pooch.HTTPDownloader(_Bar(progress, source.name), chunk_size=1 << 16)
            pooch.retrieve(source.url, source.checksum, source.name, folder, downloader=downloader)
    except (OSError, ValueError) as error:
        raise OSError(f"{path} is missing, and downloading {source.url} failed: {error}") from error
    return path


class _Bar:
    """The part of tqdm's interface that pooch calls, on a rich bar."""

    def __init__(self, progress: Progress, name: str) -> None:
        self.total = 0
        self._progress = progress
        self._task = progress.add_task(f"downloading {name}", total=None)

    def update(self, size: int) -> None:
        self._progress.update(self._task, total=self.total or None, advance=size)

    def reset(self) -> None:
        self._progress.reset(self._task)

    def close(self) -> None:
        self._progress.remove_task(self._task)
