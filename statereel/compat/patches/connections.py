"""Tells the interceptor when a node's own code sends an HTTP request, opens another connection or starts a program.

What a model, a tool, a tracer, a checkpointer, a cache or a store does internally is not reported.
"""

import ntpath
import os
import re
import socket
import subprocess
import sys
from asyncio.proactor_events import BaseProactorEventLoop
from collections.abc import Callable, Iterator
from functools import cache, wraps
from multiprocessing.process import BaseProcess
from types import FrameType
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langgraph.cache.base import BaseCache
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.store.base import BaseStore

from statereel.base.user_code import is_users_frame, module_of
from statereel.compat.http import Interception, Request, wrap_http_clients
from statereel.compat.interceptor import Interceptor, Missed
from statereel.compat.task_context import TaskContext, changed_context, current_context, interceptor_for

_BACKENDS = (BaseStore, BaseCheckpointSaver, BaseCache)
_EXPORTERS = ("langsmith._internal", "langsmith.run_trees", "opentelemetry.sdk", "opentelemetry.exporter")
_LOOKING_AT_THE_MACHINE = ("platform", "ctypes.util", "uuid", "multiprocessing.resource_tracker")
"""Python's own modules that start a program once, to learn such things as the processor's name."""
_ABOVE_THE_WORK = ("langgraph.pregel", "asyncio.events", "statereel.execution")
"""The modules that call nodes and reducers. A search of the stack stops at them."""
_SHELLS = ("sh", "bash", "zsh", "dash")
_WINDOWS_SHELL = re.compile(r'(?:"?[a-z]:[^"]*?\\)?cmd(?:\.exe)?"? /c "(.*)"', re.IGNORECASE | re.DOTALL)
_FIRST_WORD = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|(\S*))""")
_MOST_NAMES = 1000
_host_names: dict[str, str] = {}
"""The host name that resolved to each IP address. A connection is made to the address, but users know the name."""


@cache
def patch_connections() -> None:
    """Installs this module's patches, and those of the HTTP clients."""
    wrap_http_clients(_intercept)
    look_up = socket.getaddrinfo

    @wraps(look_up)
    def getaddrinfo(host: Any, *args: Any, **kwargs: Any) -> Any:
        found = look_up(host, *args, **kwargs)
        if len(_host_names) > _MOST_NAMES:
            _host_names.clear()
        if isinstance(host, str):
            _host_names.update({str(item[4][0]): host for item in found})
        return found

    socket.getaddrinfo = getaddrinfo
    start = BaseProcess.start

    @wraps(start)
    def start_process(process: BaseProcess) -> None:
        _audited("multiprocessing", ())  # Python has no audit event for a process that it spawns
        with changed_context(is_in_a_call=True):
            start(process)

    BaseProcess.start = start_process  # type: ignore[method-assign, assignment]
    connect = BaseProactorEventLoop.sock_connect

    @wraps(connect)
    async def sock_connect(loop: BaseProactorEventLoop, sock: socket.socket, address: Any) -> None:
        _audited("socket.connect", (sock, address))  # the event loop of Windows connects with no audit event
        return await connect(loop, sock, address)

    BaseProactorEventLoop.sock_connect = sock_connect  # type: ignore[method-assign, assignment]

    events = _EVENTS  # the hook outlives this module's variables as Python exits

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in events:  # keep this cheap: even id() raises an audit event
            _audited(event, arguments)

    sys.addaudithook(audit)


def _intercept(read_request: Callable[[], Request]) -> Interception | None:
    context = current_context()
    interceptor = _interceptor_of_own_code(context)
    return interceptor.http_call(read_request, context) if interceptor else None


def _interceptor_of_own_code(context: TaskContext) -> Interceptor | None:
    """Returns the interceptor, but only if the running code is the node's own and not a library's housekeeping."""
    interceptor = None if context.is_in_a_call else interceptor_for(context)
    if interceptor is None or interceptor.has_failed:
        return None
    frames = list(_frames())
    if any(map(_is_plumbing, frames)):
        return None
    # A thread that no node gave work to belongs to a library, unless the user's code is running on it.
    was_given_work = context.interceptor is interceptor and bool(context.metadata)
    return interceptor if was_given_work or any(map(is_users_frame, frames)) else None


def _frames() -> Iterator[FrameType]:
    """Yields the stack's frames, from here out to where the node, the reducer or the thread began."""
    frame: FrameType | None = sys._getframe()
    while frame and not module_of(frame).startswith(_ABOVE_THE_WORK):
        yield frame
        frame = frame.f_back


def _is_plumbing(frame: FrameType) -> bool:
    """Returns whether the frame belongs to a tracer, a store, a checkpointer, a cache or Python's housekeeping."""
    code, module = frame.f_code, module_of(frame)
    if module.startswith(_EXPORTERS) or module in _LOOKING_AT_THE_MACHINE:
        return True
    # A module is imported once, whichever node comes first; and asyncio on Windows wakes itself through a socket.
    if code.co_name == "_find_and_load" or (module == "socket" and code.co_name.endswith("socketpair")):
        return True
    if code.co_varnames[:1] != ("self",):
        return False
    kind = type(frame.f_locals.get("self"))
    return issubclass(kind, _BACKENDS) or (issubclass(kind, BaseCallbackHandler) and "on_" in code.co_name[:4])


# Connections and programs


def _connection(address: Any) -> tuple[str, str, str]:
    if not isinstance(address, tuple):
        path = os.fsdecode(address) if isinstance(address, str | bytes) else str(address)
        return "connection", path, path
    host = _host_names.get(address[0], str(address[0]))
    return "connection", host, f"{host}:{address[1]}"


def _process(command: Any) -> tuple[str, str, str]:
    parts = [command] if isinstance(command, str | bytes | os.PathLike) else command
    words = [os.fsdecode(part) for part in parts]
    if len(words) == 3 and os.path.basename(words[0]) in _SHELLS:
        words = words[2:]
    elif len(words) == 1 and (inner := _WINDOWS_SHELL.fullmatch(words[0])):  # Windows reports one line, never a list
        words = [inner[1]]
    line = words[0] if len(words) == 1 else subprocess.list2cmdline(words)
    first = words[0] if len(words) > 1 or os.path.exists(line) else "".join(_FIRST_WORD.findall(line)[0])
    if re.match(r"\w+=", first):  # a shell script that begins by setting a variable
        first = "sh"
    # One name on every system, since a project's settings and its recordings move between them.
    return "process", re.sub(r"(?i)\.exe$", "", ntpath.basename(first)), line


_EVENTS: dict[str, Callable[[tuple[Any, ...]], tuple[str, str, str]]] = {
    "socket.connect": lambda given: _connection(given[1]),
    "socket.sendto": lambda given: _connection(given[1]),
    # These two may use a connection that was open already.
    "http.client.send": lambda given: _connection((given[0].host, given[0].port)),
    "smtplib.send": lambda given: _connection((given[0]._host, given[0].default_port)),
    "subprocess.Popen": lambda given: _process(given[1]),
    "os.system": lambda given: _process(given[0]),
    "os.startfile": lambda given: _process(given[0]),
    "os.posix_spawn": lambda given: _process(given[1]),
    "os.spawn": lambda given: _process(given[2]),
    "os.exec": lambda given: _process(given[1]),
    "multiprocessing": lambda given: ("process", "multiprocessing", "a process of multiprocessing"),
    "os.fork": lambda given: ("process", "fork", "a copy of this process"),
}


def _audited(event: str, arguments: tuple[Any, ...]) -> None:
    context = current_context()
    if interceptor := _interceptor_of_own_code(context):
        try:
            interceptor.effect(lambda: _EVENTS[event](arguments), context)
        except Missed as missed:
            missed.wait()
            raise
