"""Starts the app."""

import secrets
import socket
import threading
import time
import webbrowser
from pathlib import Path
from typing import Annotated

import typer

from statereel.cli.arguments import AsJson
from statereel.cli.output import print_json
from statereel.demos import DEMO_NAMES
from statereel.endpoints import is_loopback_host
from statereel.errors import Refused
from statereel.project import PROJECT_FILE
from statereel.serving import SERVING, ui_folder
from statereel.store import Store
from statereel.targets import parse_target
from statereel.worker.pool import POOL

_PORTS = range(8501, 8601)
_EVERYWHERE = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def serve(
    targets: Annotated[list[str] | None, typer.Argument(metavar="[TARGET]...", help="Graphs to offer.")] = None,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=65535, help="Default: the first free from 8501.")
    ] = None,
    host: Annotated[str, typer.Option(metavar="H", help="Beyond loopback, the link carries a token.")] = "127.0.0.1",
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Do not open a browser.")] = False,
    as_json: AsJson = False,
) -> None:
    """Open the app, with the demos and these targets, or the langgraph.json in this folder."""
    port = _free_port(host, port)
    with Store():
        pass  # a data folder that cannot be used is better reported here than in a browser
    named = [parse_target(text) for text in targets or ([PROJECT_FILE] if Path(PROJECT_FILE).is_file() else [])]
    POOL.warm()  # the worker imports LangGraph while this process imports Streamlit
    SERVING.targets = [
        item for target in named for item in ([target] if target.name in DEMO_NAMES else POOL.list_graphs(target))
    ]
    SERVING.token = None if is_loopback_host(host) else secrets.token_urlsafe(24)
    threading.Thread(target=_announce, args=(host, port, not no_browser, as_json), daemon=True).start()

    from streamlit.web import cli

    options = {"server.address": host, "server.port": port, "server.baseUrlPath": "", "logger.hideWelcomeMessage": True}
    flags = [f"--{name}={value}" for name, value in options.items()]
    # With a token, any name that reaches this machine will do.
    cli.main(["run", str(ui_folder() / "app.py"), *flags, *["--server.allowedHosts=*"] * bool(SERVING.token)])


def _free_port(host: str, wanted: int | None) -> int:
    problem = ""
    for port in [wanted] if wanted else _PORTS:
        try:
            with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET):
                return port
        except OSError as error:
            problem = (error.strerror or str(error)).partition(" (while")[0]
    raise Refused(f"Cannot listen on {host}, port {wanted or _PORTS[0]}: {problem}. Choose another --port or --host.")


def _announce(host: str, port: int, browse: bool, as_json: bool) -> None:
    local = _EVERYWHERE.get(host, host)
    while True:
        try:
            socket.create_connection((local, port), timeout=1).close()
            break
        except OSError:
            time.sleep(0.05)
    rest = f":{port}/" + (f"?token={SERVING.token}" if SERVING.token else "")
    url = f"http://{f'[{local}]' if ':' in local else local}{rest}"
    lines = [f"statereel is at {url}"]
    if host in _EVERYWHERE:
        lines.append(f"From another machine: http://{socket.gethostname()}{rest}")
    if SERVING.token:
        lines.append("Anyone with the link can run these graphs and read, edit or delete every stored run.")
    print_json({"url": url}) if as_json else print("\n".join(lines))
    print(end="", flush=True)
    if browse:
        webbrowser.open(url)
