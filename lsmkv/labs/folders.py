"""A student's folder. The name of a file in it says which lab it is."""

import errno
import os
from importlib.resources import files
from pathlib import Path

from lsmkv.labs.checks import NAMES


def file_name(lab_name: str) -> str:
    return f"{lab_name}_lab.py"


def start(lab_name: str, folder: Path) -> Path:
    """Copy the lab's starter file into `folder`, which is made if need be. Never overwrites."""
    starter = (files("lsmkv.labs") / "starters" / file_name(lab_name)).read_bytes()
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file, and a lab needs a folder")
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / file_name(lab_name)
    try:
        with path.open("xb") as file:
            file.write(starter)
    except FileExistsError:
        advice = "To start afresh, name another folder"
        raise FileExistsError(f"{path} is already there, and was left as it is. {advice}") from None
    return path


def find_work(place: Path) -> list[tuple[str, Path]]:
    """The name and file of each lab in the folder `place`, or of the one file `place`."""
    if not place.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(place))
    paths = sorted(filter(Path.is_file, place.iterdir())) if place.is_dir() else [place]
    by_name = {path.name.lower(): path for path in paths}
    work = [(name, by_name[file_name(name)]) for name in NAMES if file_name(name) in by_name]
    if not work:
        names = ", ".join(map(file_name, NAMES))
        raise FileNotFoundError(f"found no lab in {place}: its file must be named one of {names}")
    return work
