"""The `record` command, which runs a program unchanged and traces the graph calls of every Python that it starts."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Annotated

import psutil
import typer

from statereel.cli.arguments import print_notice
from statereel.cli.check_command import CheckPolicy, CheckReport, FailOn, Ignore, policy_from
from statereel.cli.output import print_stderr_line
from statereel.cli.prune_command import KeepDays, KeepSize, bound_from, described
from statereel.errors import Refused
from statereel.model.records import to_json
from statereel.storage import Store, home
from statereel.storage.pruning import Bound
from statereel.tracing import events

_STARTUP = Path(__file__).parents[1] / "tracing" / "startup"
_PASSED_ON = ("SIGINT", "SIGBREAK", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM")
_FROM_THE_KEYBOARD = ("SIGINT", "SIGBREAK", "SIGQUIT")
_POLL_SECONDS = 0.2
_STORING_SECONDS = 60


def record(
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="The command to run, such as: python app.py")
    ],
    check: Annotated[
        bool, typer.Option("--check", help="Afterwards run `statereel check` on the recorded runs.")
    ] = False,
    ignore: Ignore = None,
    fail_on: FailOn = None,
    keep_size: KeepSize = None,
    keep_days: KeepDays = None,
) -> int:
    """Run your program and record every graph call in it.

    The program needs no changes. The recordings contain its users' messages.
    """
    policy = policy_from(ignore, fail_on) if check or ignore or fail_on else None
    bound = bound_from(keep_size, keep_days)
    if bound:
        print_notice(f"Old recordings in {home()} will be deleted, to keep {described(bound)}.")
    with tempfile.TemporaryDirectory(prefix="statereel-", ignore_cleanup_errors=True) as name:
        folder = _ReportFolder(Path(name))
        process = _start(command, folder.path, bound)
        _pass_signals_to(process)
        while not _has_ended(process):
            folder.print_new_notices()
        folder.wait_for_storing()
        folder.print_new_notices()
        folder.print_summary(command[0])
        has_failed = policy is not None and _fails_the_check(folder.run_ids(), policy)
    return _same_status(process.returncode) or int(has_failed)


def _fails_the_check(ids: list[str], policy: CheckPolicy) -> bool:
    """Prints the findings and returns whether they fail. Having no run to check is a failure too."""
    report = CheckReport(policy)
    for id in ids:
        try:
            with Store() as store:
                report.add(store, id)
        except Refused as error:  # the program deleted it, or chose another data folder
            print_notice(f"Run {id} was not checked: {error}")
    if not report.runs:
        print_notice("The check fails, because there is no run to check.")
        return True
    for text, style in report.lines(names_runs=True):
        print_stderr_line(text, style)
    return report.has_failed


def _start(command: list[str], folder: Path, bound: Bound | None) -> "subprocess.Popen[bytes]":
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")])),
        "STATEREEL_HOME": str(home()),
        events.FOLDER_VARIABLE: str(folder),
        events.PYTHON_VARIABLE: sys.executable,
        events.BOUND_VARIABLE: to_json(bound).decode() if bound else "",
    }
    try:
        # Without `executable`, Windows would look next to statereel's own Python before it looks on the PATH.
        return subprocess.Popen(command, executable=shutil.which(command[0]), env=environment, close_fds=False)
    except OSError as error:
        advice = "Check its name, and that its environment is active."
        if command[0].endswith(".py"):
            advice = f"For a script, write: statereel record -- python {command[0]}"
        found = "There is no command" if isinstance(error, FileNotFoundError) else f"{error.strerror}: cannot run"
        raise Refused(f"{found} {command[0]!r}. {advice}") from None


def _pass_signals_to(process: "subprocess.Popen[bytes]") -> None:
    def pass_on(number: int, frame: FrameType | None) -> None:
        if signal.Signals(number).name not in _FROM_THE_KEYBOARD or not _is_in_foreground():
            process.send_signal(number)

    for name in _PASSED_ON:
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), pass_on)


def _is_in_foreground() -> bool:
    """Returns whether this process is in the terminal's foreground.

    The terminal then sends Ctrl-C to the program too, and forwarding a second one would force a server to quit.
    """
    if sys.platform == "win32":
        return True
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _has_ended(process: "subprocess.Popen[bytes]") -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(_POLL_SECONDS)
    return process.returncode is not None


def _same_status(status: int) -> int:
    """Returns the program's exit status. If a signal ended it, this process ends by the same signal for its shell."""
    if status < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    return status - 2**32 if status >= 2**31 else status  # Windows reports it unsigned, and takes it signed


class _ReportFolder:
    """The temporary folder in which the traced processes report, as `statereel.tracing.events` writes it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._repeated: set[Path] = set()

    def print_new_notices(self) -> None:
        """Prints the notices that have been written since the last call."""
        for file in sorted(set(self.path.glob(f"*{events.SAID}")) - self._repeated):
            text = file.read_text(encoding="utf-8", errors="replace")
            if text.endswith("\n"):  # else it is still being written
                self._repeated.add(file)
                print_notice(text.strip())

    def wait_for_storing(self) -> None:
        """Waits until the runs of the processes that have ended are stored. Those still alive continue to record."""
        deadline = time.monotonic() + _STORING_SECONDS
        while time.monotonic() < deadline:
            if all(_is_alive(int(file.stem)) for file in self.path.glob(f"*{events.WRITING}")):
                return
            time.sleep(0.02)

    def _runs(self) -> dict[str, str]:
        """Returns the data folder of each recorded run, by run id."""
        file = self.path / events.RUNS
        lines = file.read_text(encoding="utf-8").splitlines() if file.exists() else []
        return dict(line.partition(" ")[::2] for line in lines)

    def run_ids(self) -> list[str]:
        """Returns the ids of the recorded runs that are still stored."""
        runs, kept = self._runs(), set()
        for folder in filter(Path.is_dir, map(Path, set(runs.values()))):  # opening a store would create its folder
            try:
                with Store(folder) as store:
                    kept |= {item.run.id for item in store.listed(runs)}
            except Refused:  # a store that is locked or damaged has not been deleted
                kept |= {id for id, place in runs.items() if Path(place) == folder}
        return [id for id in runs if id in kept]

    def print_summary(self, program: str) -> None:
        """Prints what was recorded, or why nothing was."""
        ids = self.run_ids()
        if gone := len(self._runs()) - len(ids):
            which = "1 run was" if gone == 1 else f"{gone:,} runs were"
            print_notice(f"{which} recorded, and then deleted or moved before {program} ended.")
        if ids:
            which = f"run {ids[0]}" if len(ids) == 1 else f"{len(ids):,} runs, the last {ids[-1]}"
            print_notice(f"Recorded {which}. To see what happened, start `statereel` and go to Runs.")
        elif gone or self._repeated:
            return
        elif (self.path / events.CALLED).exists():
            print_notice(f"Nothing was recorded: {program} was killed just after it first called a graph.")
        elif (self.path / events.HOOKED).exists():
            print_notice(f"Nothing was recorded: {program} imported LangGraph but called no graph.")
        elif (self.path / events.STARTED).exists():
            print_notice(f"Nothing was recorded: {program} called no graph, and never imported LangGraph.")
        else:
            print_notice(
                f"Nothing was recorded: {program} started no Python that statereel could trace. Tracing needs "
                "PYTHONPATH, which python -I, -E and -S ignore and a container does not inherit. "
                "In those cases, use `with statereel.record():`."
            )


def _is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
