"""The worker's main loop. It reads one JSON request per line, and writes JSON events and then the result."""

import gc
import importlib
import json
import os
import queue
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from statereel.bridge import host
from statereel.compat import selfcheck
from statereel.errors import NotAllowed, Refused, broken_environment
from statereel.loading.source_files import SOURCE_FILES, last_own_line
from statereel.model import requests
from statereel.model.records import Failure, Snapshot, from_data, to_data
from statereel.model.run import Run
from statereel.worker import PREPARE

if TYPE_CHECKING:
    from statereel.execution.session import PreviewCache

Send = Callable[[dict[str, Any]], None]
Jobs = queue.Queue[tuple[dict[str, Any], list[Failure]]]


def main(preload: list[str]) -> None:
    """Serves requests until the parent ends. `preload` names modules to import before the first one."""
    # Move the pipes aside, so that the graph's prints (from Python or C) and its input() cannot touch them.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(2, 1)
    # Python set it up for a pipe, whose encoding on Windows lacks most characters.
    sys.stdout = open(1, "w", buffering=1, encoding=sys.stderr.encoding, errors="backslashreplace", closefd=False)  # noqa: SIM115
    if sys.platform != "win32":
        # A forked child that kept the pipe would hide this process's end from its parent.
        os.register_at_fork(after_in_child=partial(os.dup2, nothing, outgoing.fileno(), inheritable=False))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which asks for a stop
    warnings.filterwarnings("ignore", message="Pydantic serializer warnings")
    lock = threading.Lock()

    def send(event: dict[str, Any]) -> None:
        try:
            with lock:
                outgoing.write(json.dumps(event).encode() + b"\n")
                outgoing.flush()
        except OSError:
            _exit_now()  # raised into the graph, this would read as the graph's own failure

    jobs: Jobs = queue.Queue()
    answers: queue.Queue[Any] = queue.Queue()
    asking = threading.Lock()

    def ask(question: dict[str, Any]) -> Any:
        with asking:
            send(question)
            return answers.get()

    host.relay_to(lambda service, arguments: ask({"ask": service, "arguments": arguments}))
    threading.Thread(target=_listen, args=(incoming, jobs, answers, send), daemon=True).start()
    if problem := _warm_up(preload):
        jobs.get()
        send({"refused": problem, "unfit": True})
        _exit_now()
    gc.freeze()  # the libraries stay, so no collection needs to look at them
    gc.enable()
    SOURCE_FILES.watch(send)

    from statereel.execution.session import PreviewCache
    from statereel.worker import debugger

    preview_cache = None
    while True:
        job, stop = jobs.get()
        is_for_preview = job["kind"] in (requests.PreviewEdit.__name__, PREPARE)
        preview_cache = (preview_cache or PreviewCache()) if is_for_preview else None
        if job["kind"] == PREPARE:
            if preview_cache and jobs.empty():
                _prepare(job, preview_cache)
            continue
        debugger.attach(debugger.Console(lambda prompt: ask({"prompt": prompt}), job["is_attended"], stop))
        answer = _answer(job, stop, send, preview_cache)
        sys.stdout.flush()
        send(answer)


def _warm_up(preload: list[str]) -> str | None:
    """Imports what requests need. Returns the reason if this interpreter cannot run a graph."""
    try:
        importlib.import_module("langgraph.graph")
    except Exception as error:
        traceback.print_exc()
        return str(broken_environment(error))
    try:
        selfcheck.check()  # first, since the modules below import the private names that this checks
        for name in ["statereel.execution.actions", "statereel.worker.debugger", *preload]:
            importlib.import_module(name)
        for name in ("cmd", "code"):  # pdb brought these in, and a project may have its own
            sys.modules.pop(name, None)
    except Exception as error:
        return _explained(error)
    return None


def _explained(error: Exception) -> str:
    if isinstance(error, Refused):
        return str(error)
    traceback.print_exc()
    return f"statereel could not do that: {type(error).__name__}: {error}. The terminal has the traceback."


def _listen(incoming: IO[bytes], jobs: Jobs, answers: queue.Queue[Any], send: Send) -> None:
    """Reads the parent's messages on its own thread, so that a stop arrives while a graph is running."""
    stop: list[Failure] = []
    for line in incoming:
        message = json.loads(line)
        if "stop" in message:
            stop.append(from_data(Failure, message["stop"]))
            send({"busy_at": _busy_at()})
        elif "answer" in message:
            answers.put(message["answer"])
        else:
            stop = []
            jobs.put((message, stop))
    _exit_now()


def _busy_at() -> str:
    """Returns the line of the user's code that the main thread is in, to show where an import hangs."""
    return last_own_line(traceback.extract_stack(sys._current_frames()[threading.main_thread().ident or 0]))


def _exit_now() -> None:
    """Ends this process at once, since a node may be hanging. A closed pipe means that the parent has ended."""
    try:
        if sys.platform != "win32":
            os.killpg(os.getpid(), signal.SIGKILL)  # this process and what it started: it leads their group
    finally:
        os._exit(0)


def _answer(
    job: dict[str, Any], stop: list[Failure], send: Send, preview_cache: "PreviewCache | None"
) -> dict[str, Any]:
    from statereel.execution.actions import perform
    from statereel.execution.session import ProgressHooks, Session
    from statereel.storage import Store

    progress = ProgressHooks(
        started=lambda run: send({"started": run.id}),
        snapshot=lambda snapshot: send({"snapshot": snapshot.index}),
        experiment=lambda item: send(
            {"experiment": item.id, "samples": len(item.samples), "note": item.error.message if item.error else ""}
        ),
        token=(lambda text: send({"token": text})) if job["tokens"] else None,
        stop=stop,
    )
    try:
        request = from_data(getattr(requests, job["kind"]), job["request"])
        with Store(Path(job["home"])) as store:
            return {
                "result": _result(
                    perform(Session(store, progress, preview_cache=preview_cache, is_alone=True), request)
                )
            }
    except NotAllowed as error:
        return {"refused": error.reason, "needs": error.name}
    except Exception as error:
        return {"refused": _explained(error)}


def _prepare(job: dict[str, Any], preview_cache: "PreviewCache") -> None:
    from statereel.execution.edit import prepare_preview
    from statereel.storage import Store

    # Nobody waits for an answer. A preview would meet the same fault, and report it.
    with suppress(Exception), Store(Path(job["home"])) as store:
        prepare_preview(preview_cache, preview_cache.load(store, job["run"]))


def _result(result: Any) -> Any:
    if isinstance(result, Run):
        return result.id
    if isinstance(result, Snapshot):
        return to_data(requests.PreviewResult.of(result))
    return [to_data(item) for item in result] if isinstance(result, list) else to_data(result)
