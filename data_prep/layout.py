"""Finding one's way in a downloaded data set."""

from pathlib import Path

from pipeline.errors import CovsegError
from pipeline.scans import pictures, volumes

_SUFFIXES = tuple(sorted(pictures.SUFFIXES + volumes.SUFFIXES + (".dcm",), key=len, reverse=True))


def root_with(source: Path, marker: str) -> Path:
    """The folder at or a little below `source` that holds `marker`; downloads nest it in different ways."""
    for depth in range(4):
        if found := sorted(source.glob("*/" * depth + marker)):
            return found[0].parents[len(Path(marker).parts) - 1]
    raise CovsegError(f"{source}: holds no '{marker}', so it is not this data set in its official layout")


def images_in(folder: Path) -> list[Path]:
    """The image files of a folder, without what file managers leave behind."""
    if not folder.is_dir():
        raise CovsegError(f"{folder}: is missing")
    return sorted(path for path in folder.iterdir() if path.name.lower().endswith(_SUFFIXES) and path.name[0] != ".")


def stem(path: Path) -> str:
    return path.name[: -next(len(suffix) for suffix in _SUFFIXES if path.name.lower().endswith(suffix))]
