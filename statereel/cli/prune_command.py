"""The `prune` command, and the options for how much to keep, which `record` takes too."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ByteSize, TypeAdapter

from statereel.cli.arguments import AsJson
from statereel.cli.output import print_json, print_line, print_notice
from statereel.cli.run_commands import print_runs
from statereel.errors import Refused
from statereel.model.run import in_bytes
from statereel.project.pyproject_settings import checked_settings
from statereel.storage import Store
from statereel.storage.pruning import TOO_LARGE, Bound

_SMALLEST_SIZE = 1_000_000
_MOST_LISTED = 50

KeepSize = Annotated[
    str | None,
    typer.Option(metavar="SIZE", help="Delete the oldest recorded threads beyond this size, such as 2GB."),
]
KeepDays = Annotated[
    str | None, typer.Option(metavar="DAYS", help="Delete recorded threads that have had no call for this many days.")
]


def bound_from(keep_size: str | None, keep_days: str | None) -> Bound | None:
    """Returns the bound that the person has set, if any. Each flag replaces its own setting in pyproject.toml."""
    path, settings = checked_settings(Path.cwd())
    try:
        size, days = _size("keep-size", settings.get("keep-size")), _days("keep-days", settings.get("keep-days"))
    except Refused as error:
        raise Refused(f"In [tool.statereel] of {path}: {error}") from None
    size, days = _size("--keep-size", keep_size) or size, _days("--keep-days", keep_days) or days
    return Bound(size, days) if size or days else None


def _size(name: str, given: Any) -> int | None:
    if given is None:
        return None
    with suppress(ValueError, OverflowError):
        if _SMALLEST_SIZE <= (size := TypeAdapter(ByteSize).validate_python(given)) < 2**63:
            return int(size)
    raise Refused(f"{name} cannot be {given!r}. Give a size of 1MB or more with its unit, such as 500MB or 2GB.")


def _days(name: str, given: Any) -> float | None:
    if given is None:
        return None
    with suppress(ValueError):
        if 0 < (days := float(str(given))) < math.inf:
            return days
    raise Refused(f"{name} cannot be {given!r}. Give a number of days above 0, such as 14, or 0.5 for 12 hours.")


def described(bound: Bound) -> str:
    """Returns a bound in words, such as "at most 2.0 GB and 14 days"."""
    days = bound.days and f"{bound.days:g} {'day' if bound.days == 1 else 'days'}"
    return "at most " + " and ".join(part for part in (bound.size and in_bytes(bound.size), days) if part)


def prune(
    keep_size: KeepSize = None,
    keep_days: KeepDays = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List what would be deleted, and delete nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete the oldest recordings, to keep a size or an age.

    Runs that you made or worked on by hand are kept, and so are those that are still running.
    """
    bound = bound_from(keep_size, keep_days)
    if bound is None:
        raise Refused("Say how much to keep: give --keep-size 2GB or --keep-days 14, or set them in [tool.statereel].")
    with Store() as store:
        pruner = store.pruner(bound)
        if not dry_run:
            pruner.prune()
        ids = pruner.preview() if dry_run else pruner.deleted
        if as_json:
            print_json({"ids": ids, "bytes": store.size()})
            return
        if dry_run and ids:
            print_runs([item.run for item in reversed(store.listed(ids[:_MOST_LISTED]))], as_json=False)
            if len(ids) > _MOST_LISTED:
                print_line(f"These are the oldest {_MOST_LISTED}. Add --json for all of them.")
        done = f"Would delete {'about ' if bound.size and ids else ''}" if dry_run else "Deleted "
        print_line(
            f"{done}{len(ids):,} run(s), to keep {described(bound)}. The data folder takes {in_bytes(store.size())}."
        )
        if pruner.is_stuck():
            print_notice(TOO_LARGE)
