"""The routes that the player calls. They are not a public API, and may change with any release."""

import json
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles

from statereel import checks
from statereel.checks.repairs import repairs_for
from statereel.errors import Refused, StoreError
from statereel.model import json_text, requests
from statereel.model.records import from_data, stopped, to_data
from statereel.project.app_options import ui_folder
from statereel.server import editor_requests, notifications, request_routes, run_cache
from statereel.server.continue_settings import ReuseChoice, SidebarChoices
from statereel.storage import Store
from statereel.view.branches import outcomes
from statereel.view.run_payload import PARTS, AlreadySent, batch_payload, new_values, run_payload
from statereel.worker.pool import POOL

T = TypeVar("T")
Body = dict[str, Any]

_ANSWER_SECONDS = 0.1
# Streamlit's socket lacks TCP_NODELAY, so on a connection that stays open a small answer waits 40 ms for an ACK.
_HEADERS = {"Cache-Control": "no-store", "Connection": "close"}


def _run(id: str, query: Body) -> Any:
    held = AlreadySent(
        int(query.get("since", 0)), query.get("stamp", ""), run_cache.redeem_token(query.get("cacheToken", ""))
    )
    with run_cache.reading(id) as run, Store() as store:
        POOL.explain(run)
        payload = run_payload(run, store.summaries(tree=run.tree), held, near=int(query.get("at", -1)))
    job = POOL.job_of(id)
    payload["head"]["liveText"] = job.live_text if job and run.status == "running" else ""
    payload["cacheToken"] = run_cache.issue_token(held.values)
    return payload


def _snapshots(id: str, body: Body) -> Any:
    held = AlreadySent(values=run_cache.redeem_token(body["cacheToken"]))
    with run_cache.reading(id) as run:
        payload = batch_payload(run, body["indexes"], held)
    payload["cacheToken"] = run_cache.issue_token(held.values)
    return payload


def within_time_limit(items: Iterable[T]) -> Iterator[T]:
    """Yields items until time is up, and at least one. The browser asks again for those that it still needs."""
    end = time.monotonic() + _ANSWER_SECONDS
    for item in items:
        yield item
        if time.monotonic() > end:
            return


def _values(id: str, body: Body) -> Any:
    held, nodes = AlreadySent(values=run_cache.redeem_token(body["cacheToken"])), Body()
    held.values.difference_update(body["refs"])
    with run_cache.reading(id) as run:
        for ref in within_time_limit(body["refs"]):
            nodes |= new_values(run.table, [ref], held)["nodes"]
    return {"snapshots": [], "nodes": nodes, "cacheToken": run_cache.issue_token(held.values)}


def _findings(id: str, query: Body) -> Any:
    # This loads its own copy, because the first check of a long run is slow and must not block scrubbing.
    with Store() as store:
        run = store.load(id)
        POOL.prepare(run)  # the player asks for findings once it has painted, so this delays nothing on screen
        return checks.for_player(run, store)


def _part(name: str, id: str, query: Body) -> Any:
    return PARTS[name](run_cache.load(id))  # its own copy, so that scrubbing is not blocked


def _outcome(id: str, query: Body) -> Any:
    with run_cache.reading(id) as run:
        if run.parent is None:
            return None
        parent = run.parent.run
    original = run_cache.load(parent)
    with run_cache.reading(id) as run:
        return outcomes(original, run)


def _edit_request(kind: type[requests.ApplyEdit], id: str, body: Body) -> requests.ApplyEdit:
    choices = from_data(SidebarChoices, body["settings"])
    with run_cache.reading(id) as run:
        at, edit = editor_requests.placed_edit(run, run.at(body["at"]), body["draft"], rerun=bool(body.get("rerun")))
    return kind(choices.cursor(id, at), edit, choices.options(from_data(ReuseChoice, body)))


def _preview(id: str, body: Body) -> Any:
    preview = from_data(requests.PreviewResult, POOL.call(_edit_request(requests.PreviewEdit, id, body)))
    with run_cache.reading(id) as run:
        return editor_requests.preview_of(run, run.at(body["at"]), preview.on(run), body["draft"])


def _edit(id: str, body: Body) -> Any:
    request = _edit_request(requests.ApplyEdit, id, body)
    return {"run": POOL.call(request), "at": (request.cursor.at or 0) + 1}


def _repairs(id: str, body: Body) -> Any:
    with run_cache.reading(id) as run:
        return {"repairs": [to_data(repair) for repair in repairs_for(run, run.at(body["at"]), body["field"])]}


def _continue(id: str, body: Body) -> Any:
    choices = from_data(SidebarChoices, body["settings"])
    options = choices.options(from_data(ReuseChoice, body))
    if body.get("step"):
        options.pause_before = [requests.EVERY_NODE]
    answers = {key: editor_requests.answer_from(text) for key, text in body.get("answers", {}).items() if text.strip()}
    if "answers" in body and not answers:
        raise Refused("The answer is empty. Type text, or JSON such as true.")
    answer = requests.Answer(answers) if answers else None
    request = requests.Continue(choices.cursor(id, body["at"]), body.get("prompt"), answer=answer, options=options)
    if "decision" in body:
        request.decision = editor_requests.decision_from(body["decision"])
    return {"run": POOL.begin(request)}


def _stop(id: str, body: Body) -> Any:
    if job := POOL.job_of(id):
        job.stop(stopped("The run was stopped with the Stop button."))
        return {}
    with Store() as store:
        if store.summary(id).status == "running":
            raise Refused("Another program is recording this run. Stop it there.")
    return {}


def _note(store: Store, id: str, body: Body) -> None:
    store.set_note(id, body["at"], body["text"], body.get("replacing", ""))


def _refusal(id: str, refusal: Refused) -> Response:
    is_gone = not isinstance(refusal, StoreError) and not run_cache.is_stored(id)
    text = "That run has been deleted." if is_gone else str(refusal)
    return Response(json_text.dumps({"error": text}), 410 if is_gone else 400, media_type="application/json")


def _in_store(action: Callable[[Store, str, Body], None]) -> Callable[[str, Body], Any]:
    """Makes a handler that runs `action` on the open store and returns an empty object."""

    def handle(id: str, body: Body) -> Any:
        with Store() as store:
            action(store, id, body)
        return {}

    return handle


def run_route(method: str, name: str, handle: Callable[[str, Body], Any]) -> Route:
    """Makes a JSON route under /reel/runs/{run}.

    `handle` runs in a thread, with the run's id and the body or the query. A refusal becomes status 400, or 410 if the
    run has been deleted.
    """

    async def endpoint(request: Request) -> Response:
        try:
            given = json.loads(await request.body()) if method == "POST" else dict(request.query_params)
            text = await run_in_threadpool(lambda: json_text.dumps(handle(request.path_params["run"], given)))
            return Response(text, media_type="application/json", headers=_HEADERS)
        except Refused as refusal:
            return await run_in_threadpool(_refusal, request.path_params["run"], refusal)

    return Route(f"/reel/runs/{{run}}{name}", endpoint, methods=[method])


class _Assets(StaticFiles):
    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers["Cache-Control"] = "no-cache"  # so that the old player is not used after an upgrade
        return response


ROUTES = [
    Mount("/reel/player", _Assets(directory=ui_folder() / "components" / "player")),
    WebSocketRoute("/reel/notifications", notifications.send_notifications),
    run_route("GET", "", _run),
    run_route("GET", "/alive", lambda id, query: {}),
    run_route("GET", "/findings", _findings),
    *(run_route("GET", f"/{name}", partial(_part, name)) for name in PARTS),
    run_route("GET", "/outcome", _outcome),
    run_route("POST", "/snapshots", _snapshots),
    run_route("POST", "/values", _values),
    run_route("POST", "/request", request_routes.request),
    run_route("GET", "/request-sources", request_routes.sources),
    run_route("GET", "/request-sizes", request_routes.sizes),
    run_route("POST", "/preview", _preview),
    run_route("POST", "/edit", _edit),
    run_route("POST", "/repairs", _repairs),
    run_route("POST", "/continue", _continue),
    run_route("POST", "/stop", _stop),
    run_route("POST", "/rename", _in_store(lambda store, id, body: store.rename(id, body["name"]))),
    run_route("POST", "/note", _in_store(_note)),
    run_route("POST", "/delete", _in_store(lambda store, id, body: store.delete(id))),
]
