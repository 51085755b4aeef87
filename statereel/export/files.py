"""Writes an export to its file. Only an earlier export is replaced unasked."""

import os
import secrets
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO

from statereel.errors import Refused, unknown
from statereel.export import Export, Scrub, html_page, json_file, reel_writer, render, script
from statereel.export.saved_test import SavedTest, reel_for_test, saved_test
from statereel.model.records import Target
from statereel.model.run import Run
from statereel.storage import Store

# Writes an export to its file. Only an earlier export is replaced unasked.

_IS_OURS: dict[str, Callable[[BinaryIO], bool]] = {
    ".html": html_page.is_ours,
    ".reel": reel_writer.is_ours,
    ".py": script.is_ours,
    ".json": json_file.is_ours,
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


# Rewrites a reel with the replay that a person has accepted.


def check_holds_one_run(store: Store, opened: Run, name: str) -> None:
    """For a reel that has just been opened. Its rewrite would hold the replay alone."""
    if others := len(store.summaries(tree=opened.tree)) - 1:
        raise Refused(
            f"{name} also holds {others} other branch(es), which accepting would drop. Keep a copy if you need "
            f"them, and run: statereel replay {name} --graph TARGET --accept --force"
        )


def rewrite_reel(data_folder: str, id: str, path: str, mask: bool) -> None:
    """Takes only JSON data, so that a saved test can have statereel's own interpreter do it."""
    with Store(Path(data_folder)) as store:
        save(Path(path), [reel_for_test(store.load(id), mask)])


# An export to a path, as the command line and Python ask for it.


def export_to(
    path: Path, store: Store, id: str, scrub: Scrub, target: Target | None, form: str | None, force: bool = False
) -> Export:
    """With no `form`, the suffix picks the format. `force` replaces files that are not earlier exports."""
    if form is None:
        made = render(store, id, path.suffix.lower(), scrub, target)
        save(path, made.pieces, force)
        return made
    if form != "pytest":
        raise unknown("form of export", form, ["pytest"])
    test = saved_test(store, id, path.parent, path.name, scrub, target)
    written = _save_pair(path, test, force)
    return Export([], done=[written, *test.notes], warnings=[])


def _save_pair(path: Path, test: SavedTest, force: bool) -> str:
    """Unasked, only a reel that this same test reads is replaced. The test stays, with what was added to it."""
    reel = path.with_suffix(".reel")
    had_reel = reel.exists()
    if not force and _holds(path, test.call):
        save(reel, [test.reel])
        return f"{'Replaced' if had_reel else 'Wrote'} {reel.name}. The test beside it was there already."
    if not force:
        for taken in (path, reel):
            if taken.exists():
                raise not_replaced(taken, "is not this test's")
    save(reel, [test.reel], force)
    try:
        save(path, [test.source.encode()], force)
    except BaseException:
        if not had_reel:
            reel.unlink()
        raise
    return f"Its recording is {reel.name}. Keep the two together, and run: pytest {path.name}"


def _holds(path: Path, text: str) -> bool:
    try:
        return path.is_file() and text in path.read_text(encoding="utf-8")
    except (OSError, ValueError):
        return False
