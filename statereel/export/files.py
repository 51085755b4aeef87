"""Writes an export to disk. Without `force`, only a file that is itself an earlier export is replaced."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path

from statereel.errors import Refused, unknown
from statereel.export import FORMATS, Export, ScrubOptions, render
from statereel.export.saved_test import SavedTest, reel_for_test, saved_test
from statereel.model.records import Target
from statereel.model.run import Run
from statereel.storage import Store


def export_to(
    path: Path, store: Store, id: str, scrub: ScrubOptions, target: Target | None, form: str | None, force: bool = False
) -> Export:
    """Exports a run to `path`, for the command line and the Python API.

    `form` is "pytest" for a saved test, or None to choose the format by the suffix. `force` also replaces files that
    are not earlier exports.
    """
    if form is None:
        made = render(store, id, path.suffix.lower(), scrub, target)
        _save(path, made.pieces, force)
        return made
    if form != "pytest":
        raise unknown("form of export", form, ["pytest"])
    test = saved_test(store, id, path.parent, path.name, scrub, target)
    written = _save_test_and_reel(path, test, force)
    return Export([], done=[written, *test.notes], warnings=[])


def check_holds_one_run(store: Store, opened: Run, name: str) -> None:
    """Raises Refused if a .reel that was just opened has other branches or experiments, which accepting would drop."""
    others, tries = len(store.summaries(tree=opened.tree)) - 1, len(store.experiments(opened.id))
    if others or tries:
        more = f"{others} other branch(es)" if others else f"{tries} experiment(s)"
        raise Refused(
            f"{name} also holds {more}, which accepting would drop. Keep a copy if you need "
            f"them, and run: statereel replay {name} --graph TARGET --accept --force"
        )


def rewrite_reel(data_folder: str, id: str, path: str, mask: bool) -> None:
    """Replaces a .reel with the replay that the user accepted.

    The arguments are plain JSON data, so that a saved test can have statereel's own interpreter make this call.
    """
    with Store(Path(data_folder)) as store:
        _save(Path(path), [reel_for_test(store.load(id), mask)])


def _not_replaced(path: Path, why: str) -> Refused:
    return Refused(
        f"{path} exists and {why}, so nothing was written. Choose another name, or replace it with --force "
        "(force=True in Python)."
    )


def _check_replaceable(path: Path) -> None:
    """Raises Refused unless `path` is missing, empty, or an earlier export in the format of its suffix."""
    file_format = FORMATS.get(path.suffix.lower())
    try:
        if not path.is_file() or path.stat().st_size == 0:
            return
        with path.open("rb") as file:
            if file_format and file_format.is_export(file):
                return
    except OSError as error:
        raise _not_replaced(path, f"cannot be read ({error.strerror})") from None
    raise _not_replaced(path, "is not a statereel export, or was changed after it was exported")


def _save(path: Path, pieces: Iterable[bytes], force: bool = False) -> None:
    """Writes to a temporary file and then renames it, so that `path` is never left half written."""
    target = Path(os.path.realpath(path))  # write through a symbolic link, and keep the link
    draft = target.with_name(f".statereel-{secrets.token_hex(4)}.part")
    try:
        if target.exists() and not target.is_file():
            raise Refused(f"Cannot write {path}: it is a folder or a device. Name a file.")
        with draft.open("xb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        if not force:
            _check_replaceable(path)
        draft.replace(target)
    except OSError as error:
        raise Refused(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
    finally:
        if os.path.exists(draft):
            draft.unlink()


def _save_test_and_reel(path: Path, test: SavedTest, force: bool) -> str:
    """Writes a test and its .reel, and returns a sentence that says so.

    If the same test is already there, the user's additions to it are kept. Only its note on the model is renewed.
    """
    reel = path.with_suffix(".reel")
    had_reel = reel.exists()
    if not force and _contains(path, test.call):
        _save(reel, [test.reel])
        earlier = path.read_text(encoding="utf-8")
        if (source := test.updated(earlier)) != earlier:
            _save(path, [source.encode()], force=True)
        return f"{'Replaced' if had_reel else 'Wrote'} {reel.name}. The test beside it was there already."
    if not force:
        for taken in (path, reel):
            if taken.exists():
                raise _not_replaced(taken, "does not belong to this test")
    _save(reel, [test.reel], force)
    try:
        _save(path, [test.source.encode()], force)
    except BaseException:
        if not had_reel:
            reel.unlink()
        raise
    return f"Its recording is {reel.name}. Keep the two together, and run: pytest {path.name}"


def _contains(path: Path, text: str) -> bool:
    try:
        return path.is_file() and text in path.read_text(encoding="utf-8")
    except (OSError, ValueError):
        return False
