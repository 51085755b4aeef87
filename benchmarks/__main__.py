"""`python -m benchmarks [PART...]` prints each part's table. Linux only: peak memory is read from /proc."""

import argparse
import os
import platform
import tempfile
from importlib.metadata import version
from pathlib import Path

from benchmarks import (
    checking,
    nesting,
    opening,
    pages,
    playing,
    recording,
    replaying,
    requesting,
    searching,
    sending,
    service,
    starting,
    viewer,
    waiting,
)

PARTS = {
    "recording": recording.measure,
    "long": recording.measure_long,
    "nesting": nesting.measure,
    "growth": recording.measure_growth,
    "replaying": replaying.measure,
    "sending": sending.measure,
    "searching": searching.measure,
    "sampling": sending.measure_samples,
    "checking": checking.measure,
    "opening": opening.measure,
    "service": service.measure,
    "playing": playing.measure,
    "pages": pages.measure,
    "requesting": requesting.measure,
    "starting": starting.measure,
    "waiting": waiting.measure,
    "viewer": viewer.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; by default all")
    parts = parser.parse_args().parts or list(PARTS)
    if not set(parts) <= PARTS.keys():
        parser.error(f"choose from {', '.join(PARTS)}")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # it would add compiling to every start
    libraries = ", ".join(f"{name} {version(name)}" for name in ("langgraph", "streamlit"))
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {libraries}")
    for name in parts:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["STATEREEL_HOME"] = str(Path(folder) / "home")
            heading, *rows = PARTS[name](Path(folder))
        print()
        for row in (heading, ["---"] * len(heading), *rows):
            print(f"| {' | '.join(row)} |", flush=True)


main()
