"""An export to a path, as the command line and Python ask for it."""

from pathlib import Path

from statereel.errors import Refused, unknown
from statereel.export import Export, Scrub, render, save
from statereel.export.saved_test import SavedTest, saved_test
from statereel.model.records import Target
from statereel.store import Store


def export_to(path: Path, store: Store, id: str, scrub: Scrub, target: Target | None, form: str | None) -> Export:
    """With no `form`, the suffix picks the format."""
    if form is None:
        made = render(store, id, path.suffix.lower(), scrub, target)
        save(path, made.pieces)
        return made
    if form != "pytest":
        raise unknown("form of export", form, ["pytest"])
    test = saved_test(store, id, path.parent, path.name, scrub, target)
    written = _save_pair(path, test)
    return Export([], done=[written, *test.notes], warnings=[])


def _save_pair(path: Path, test: SavedTest) -> str:
    """Both files or neither. Only a reel that this same test reads is replaced."""
    reel = path.with_suffix(".reel")
    if _holds(path, test.source):
        verb = "Replaced" if reel.exists() else "Wrote"
        save(reel, [test.reel])
        return f"{verb} {reel.name}. The test beside it was there already."
    for taken in (path, reel):
        if taken.exists() or taken.is_symlink():
            raise Refused(f"{taken} exists, and is not this test's. Choose another name, or delete it first.")
    save(reel, [test.reel])
    try:
        save(path, [test.source.encode()])
    except BaseException:
        reel.unlink()
        raise
    return f"Its recording is {reel.name}. Keep the two together, and run: pytest {path.name}"


def _holds(path: Path, source: str) -> bool:
    try:
        return path.read_text(encoding="utf-8") == source
    except (OSError, ValueError):
        return False
