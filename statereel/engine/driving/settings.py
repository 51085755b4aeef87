"""What a graph is called with: recording those settings, reading them back, and mirroring them as a server does."""

from dataclasses import replace
from typing import Any
from uuid import uuid4

from statereel.adapter.versions import versions
from statereel.codec.encoder import Encoder
from statereel.codec.serial import Lost, revive
from statereel.codec.view import is_json, members
from statereel.engine.loading.definition import Definition
from statereel.engine.loading.importing import clock_now
from statereel.engine.loading.load import Settings
from statereel.engine.loading.schemas import hints_of
from statereel.engine.loading.server_config import server_keys, with_new_run_id
from statereel.errors import Refused
from statereel.model.forms import holds_placeholder
from statereel.model.jsontext import dumps
from statereel.model.records import Endpoint, Invocation, InvocationKind, Target
from statereel.model.requests import STAND_IN, Options
from statereel.model.run import Run
from statereel.model.values import Ref
from statereel.model_key import environment_key
from statereel.targets import is_project

# Callbacks and a run id belong to one call.
_LASTING = ("tags", "metadata", "run_name", "max_concurrency", "recursion_limit")


def key_for(options: Options, target: Target | None) -> str | None:
    """Ask once the target is imported, since its code may load a .env."""
    if options.api_key or not options.key_from_environment:
        return options.api_key
    return environment_key(target, options.project)


def uncalled_endpoint(definition: Definition, recorded: Endpoint | None) -> Endpoint | None:
    """What a graph is built with where its model is replayed and no endpoint is at hand."""
    if recorded and definition.takes_model:
        return replace(recorded, base_url=STAND_IN.base_url)
    return STAND_IN if definition.needs_model else None


def lasting(call_config: dict[str, Any]) -> dict[str, Any]:
    return {key: call_config[key] for key in _LASTING if key in call_config}


def invocation_with(
    settings: Settings, encoder: Encoder, *, kind: InvocationKind, first: int, info: Ref, target: Target | None
) -> Invocation:
    call_config = lasting(settings.call_config)
    return Invocation(
        kind=kind,
        first=first,
        info=info,
        target=target,
        context=None if settings.context is None else encoder.put(settings.context, "context"),
        config=encoder.put(settings.config, "config") if settings.config else None,
        call_config=encoder.put(call_config, "call config") if call_config else None,
        endpoint=settings.endpoint,
        versions=versions(),
        keeps_calls=True,
        clock=None if kind == "attach" else clock_now(target),
    )


class Recorded:
    """Reads back the settings of a run. `live` has objects, such as connections, that its caller still holds."""

    def __init__(self, run: Run, live: dict[Ref, Any], needed: bool) -> None:
        """Where they are not `needed`, what could not be saved comes as its placeholder and is not refused."""
        self._run, self._live, self._needed = run, live, needed

    def setting(self, name: str, given: Any, recorded: Ref | None) -> Any:
        """A form holds JSON only, so whatever it shows unchanged is passed as the object that was recorded."""
        if recorded is None:
            return given
        shown = self._run.view(recorded)
        if given is None or _is_copy(given, shown):
            return self._revive(name, recorded, self._needed)
        if not isinstance(given, dict) or not isinstance(shown, dict):
            return given
        same = [key for key in given if key in shown and _is_copy(given[key], shown[key])]
        try:
            objects = members(self._revive(name, recorded, needed=True)) or {}
        except Refused:
            if holds_placeholder(given):
                raise
            return given
        return given | {key: objects[key] for key in same if key in objects}

    def call_config(self, given: dict[str, Any], recorded: Ref | None) -> dict[str, Any]:
        """What is given replaces the recorded key of its name, and the others hold."""
        if recorded is None:
            return given
        earlier = lasting(self._revive("config", recorded, needed=False))
        kept = {key: value for key, value in earlier.items() if key not in given}
        if holds_placeholder(kept):
            self._revive("config", recorded, self._needed)
        return kept | given

    def _revive(self, name: str, ref: Ref, needed: bool) -> Any:
        try:
            return revive(self._run.table, ref)
        except Lost:
            if ref in self._live:
                return self._live[ref]
            if not needed:
                return self._run.view(ref)
            raise Refused(
                f"The {name} holds an object that could not be saved, such as a connection, a client or a secret. "
                f"Give the {name} again, or go on from Python with the object itself."
            ) from None


def _is_copy(given: Any, shown: Any) -> bool:
    return is_json(given) and dumps(given) == dumps(shown)


def as_served(settings: Settings, target: Target | None, context_schema: Any = None) -> Settings:
    """An Agent Server shows the context in `configurable` too, and the other way round. Projects rely on either.

    It also adds the ids of the graph, the thread and the run.
    """
    if target is None or not is_project(target.location) or not isinstance(settings.config, dict):
        return settings
    config, context = settings.config, settings.context
    if context is None or isinstance(context, dict):
        declared = {key: value for key, value in config.items() if key in hints_of(context_schema)}
        config, context = (context or {}) | config, declared | (context or {}) or context
    metadata = settings.call_config.get("metadata") or {}
    thread_id = str(config.get("thread_id") or settings.thread_id)
    for_config, for_metadata = server_keys(str(target.attribute), thread_id, metadata)
    call_config = settings.call_config | {"metadata": for_metadata | metadata}
    return replace(settings, context=context, config=for_config | config, call_config=call_config)


def for_new_run(settings: Settings, target: Target | None) -> Settings:
    """To an Agent Server, each prompt, input or answer starts a run with an id of its own."""
    if target is None or not is_project(target.location):
        return settings
    return replace(settings, call_config=with_new_run_id(settings.call_config))


def new_thread_id(run: Run, target: Target | None) -> str:
    """An Agent Server's is a UUID, and a project may parse it as one."""
    return str(uuid4()) if target and is_project(target.location) else run.id
