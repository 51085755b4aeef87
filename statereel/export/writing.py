"""An export to a path, as the command line and Python ask for it."""

from pathlib import Path

from statereel.errors import unknown
from statereel.export import Export, Scrub, render
from statereel.export.files import not_replaced, save
from statereel.export.saved_test import SavedTest, saved_test
from statereel.model.records import Target
from statereel.store import Store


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
