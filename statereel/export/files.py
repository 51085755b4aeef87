"""Writes an export to its file. Only an earlier export is replaced unasked."""

import os
import secrets
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO

from statereel.errors import Refused
from statereel.export import data, page, reel, script

_IS_OURS: dict[str, Callable[[BinaryIO], bool]] = {
    ".html": page.is_ours,
    ".reel": reel.is_ours,
    ".py": script.is_ours,
    ".json": data.is_ours,
}


def not_replaced(path: Path, why: str) -> Refused:
    return Refused(
        f"{path} exists and {why}, so nothing was written. Choose another name, or replace it with --force "
        "(force=True in Python)."
    )


def check_replaceable(path: Path) -> None:
    """Refuses unless there is nothing to lose at `path`, or only an export of the format that its suffix names."""
    is_ours = _IS_OURS.get(path.suffix.lower())
    try:
        if not path.is_file() or path.stat().st_size == 0:
            return
        with path.open("rb") as file:
            if is_ours and is_ours(file):
                return
    except OSError as error:
        raise not_replaced(path, f"cannot be read ({error.strerror})") from None
    raise not_replaced(path, "is not an export of statereel's, or was changed since")


def save(path: Path, pieces: Iterable[bytes], force: bool = False) -> None:
    """All of it or nothing: the file appears under its name only once it is whole."""
    target = Path(os.path.realpath(path))  # a link stays a link
    draft = target.with_name(f".statereel-{secrets.token_hex(4)}.part")
    try:
        if target.exists() and not target.is_file():
            raise Refused(f"Cannot write {path}: it is a folder or a device. Name a file.")
        with draft.open("xb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        if not force:
            check_replaceable(path)
        draft.replace(target)
    except OSError as error:
        raise Refused(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
    finally:
        if os.path.exists(draft):
            draft.unlink()
