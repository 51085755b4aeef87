"""The `serve` command, which starts the app and prints its address."""

import secrets
import socket
import threading
import time
import webbrowser
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from statereel.cli.arguments import AsJson, Python, print_notice, with_python
from statereel.cli.output import print_json
from statereel.demos import DEMO_NAMES
from statereel.errors import Refused
from statereel.project.app_options import APP_OPTIONS, ui_folder
from statereel.project.endpoints import is_loopback_host
from statereel.project.langgraph_json import PROJECT_FILE
from statereel.project.targets import parse_check, parse_target
from statereel.storage import Store
from statereel.worker import interpreters
from statereel.worker.pool import POOL

_RECENT = 50
_PORTS = range(8501, 8601)
_EVERYWHERE = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def serve(
    targets: Annotated[
        list[str] | None,
        typer.Argument(metavar="[TARGET]...", help="Your graphs, such as app.py:graph or langgraph.json."),
    ] = None,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=65535, help="Default: the first free port from 8501.")
    ] = None,
    host: Annotated[
        str, typer.Option(metavar="H", help="The address to listen on. Unless it is loopback, the link has a token.")
    ] = "127.0.0.1",
    public_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The address of a proxy in front of the app. The link has a token."),
    ] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Do not open a browser.")] = False,
    checks: Annotated[
        list[str] | None,
        typer.Option(
            "--check", metavar="FILE.py:FUNCTION", help="Offer this function as a test for samples. Repeatable."
        ),
    ] = None,
    python: Python = None,
    as_json: AsJson = False,
) -> None:
    """Open the app in your browser.

    It offers the demos and each TARGET. Without a TARGET, it uses the langgraph.json in this folder if there is one.
    """
    public_url = _checked_public_url(public_url) if public_url is not None else None
    port = _free_port(host, port)
    with Store() as store:  # a data folder that cannot be used is better reported here than in a browser
        has_example = any(run.pristine for run in store.summaries(graph=DEMO_NAMES[0], limit=_RECENT))
    if not targets:
        targets = [PROJECT_FILE] if Path(PROJECT_FILE).is_file() else []
    # Nothing is imported here. A graph that fails or hangs on import is shown as such in the app.
    APP_OPTIONS.targets = [with_python(parse_target(text), python) for text in targets]
    APP_OPTIONS.checks = {str(check.attribute): check for check in map(parse_check, checks or [])}
    if python is not None:
        APP_OPTIONS.python = interpreters.named(python).python
        print_notice(f"Stored runs of your own graphs will continue on {APP_OPTIONS.python}.")
    # The app opens on the first target, or else on the first demo. If that needs a worker, it imports LangGraph while
    # this process imports Streamlit. If not, it would only take the processor from the first page.
    POOL.warm(next(iter(APP_OPTIONS.targets), None), at_once=bool(APP_OPTIONS.targets) or not has_example)
    APP_OPTIONS.token = None if is_loopback_host(host) and not public_url else secrets.token_urlsafe(24)
    threading.Thread(target=_announce, args=(host, port, public_url, not no_browser, as_json), daemon=True).start()

    from streamlit.web import cli

    options = {
        "server.address": host,
        "server.port": port,
        "server.baseUrlPath": "",
        # AccessMiddleware checks the host: it allows loopback, or any host name if the request has the token.
        "server.allowedHosts": "*",
        "logger.hideWelcomeMessage": True,
    }
    cli.main(["run", str(ui_folder() / "app.py"), *(f"--{name}={value}" for name, value in options.items())])


def _checked_public_url(url: str) -> str:
    advice = "Give the proxy's address, such as https://reel.example.org."
    try:
        parts = urlsplit(url)
    except ValueError:
        raise Refused(f"--public-url is not a web address. {advice}") from None
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise Refused(f"--public-url is not a web address. {advice}")
    if parts.path.strip("/") or parts.query or parts.fragment:
        raise Refused(f"The app cannot be served under a path: it needs a host name or a port of its own. {advice}")
    return f"{parts.scheme}://{parts.netloc}"


def _free_port(host: str, wanted: int | None) -> int:
    problem = ""
    for port in [wanted] if wanted else _PORTS:
        try:
            with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET):
                return port
        except OSError as error:
            problem = (error.strerror or str(error)).partition(" (while")[0]
    raise Refused(f"Cannot listen on {host}, port {wanted or _PORTS[0]}: {problem}. Choose another --port or --host.")


def _announce(host: str, port: int, public_url: str | None, browse: bool, as_json: bool) -> None:
    """Waits until the server accepts connections, then prints its link and opens the browser."""
    local = _EVERYWHERE.get(host, host)
    while True:
        try:
            socket.create_connection((local, port), timeout=1).close()
            break
        except OSError:
            time.sleep(0.01)
    rest = f"/?token={APP_OPTIONS.token}" if APP_OPTIONS.token else "/"
    own = f"http://[{local}]:{port}" if ":" in local else f"http://{local}:{port}"
    url = (public_url or own) + rest
    lines = [f"statereel is at {url}"]
    if public_url:
        lines.append(f"The proxy must pass requests on to {own}")
    elif host in _EVERYWHERE:
        lines.append(f"From another machine: http://{socket.gethostname()}:{port}{rest}")
    if APP_OPTIONS.token:
        lines.append("Anyone with the link can run these graphs and read, edit or delete every stored run.")
    print_json({"url": url}) if as_json else print("\n".join(lines))
    print(end="", flush=True)
    if browse:
        webbrowser.open(url)
