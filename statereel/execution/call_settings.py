"""Builds and checks what a graph is called with: its input, context, config and endpoint.

LangGraph would silently ignore most of the mistakes that are refused here. The settings are recorded with each
invocation, and read back when the run is continued.
"""

import dataclasses
from dataclasses import replace
from typing import Any
from uuid import uuid4

from langchain_core.messages import HumanMessage, RemoveMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from pydantic import BaseModel, ValidationError

from statereel.codec.encoder import Encoder
from statereel.codec.json_view import is_json, members
from statereel.codec.serialization import NotRestorable, deserialize
from statereel.codec.typed_values import to_messages
from statereel.compat.selfcheck import versions
from statereel.errors import Refused, unknown
from statereel.loading.definition import Definition
from statereel.loading.dev_server import server_keys, with_new_run_id
from statereel.loading.endpoint_model import NamedModel
from statereel.loading.importing import clock_now
from statereel.loading.load import GraphSettings
from statereel.loading.schemas import hints_of
from statereel.model.graph import FormField, GraphInfo, check_values, holds_placeholder
from statereel.model.json_text import dumps
from statereel.model.records import Invocation, InvocationKind, Target
from statereel.model.request_changes import STAND_IN_ENDPOINT, Endpoint
from statereel.model.requests import Options
from statereel.model.run import Run
from statereel.model.values import Ref
from statereel.project.endpoints import OPENAI_KEY, environment_key
from statereel.project.targets import is_project

# Callbacks and a run id belong to one call.
_REUSABLE_KEYS = ("tags", "metadata", "run_name", "max_concurrency", "recursion_limit")


def build_input(
    info: GraphInfo, given: Any, prompt: str | None, message_id: str | None = None, checked: bool = False
) -> Any:
    """Returns the graph's input, made from JSON and a prompt.

    With `checked`, the values come from a snapshot, and are passed on whatever their type.
    """
    if prompt is not None and not prompt.strip():
        raise Refused("The prompt is empty. Type what to send to the graph.")
    if info.bare_input:
        return _bare_input(info, given, prompt, message_id, checked)
    if isinstance(given, BaseModel) or dataclasses.is_dataclass(given):
        return given
    if not isinstance(given, dict | None):
        raise Refused(f"The input must be a JSON object with these keys: {_names(info)}.")
    values = dict(given or {})
    names = [item.name for item in info.input_form]
    if unknown_names := [name for name in values if name not in names]:
        raise unknown("input field", unknown_names[0], names)
    if not checked:
        check_values(info.input_form, values, "input")
    for item in info.fields:
        # Other reducers get dicts as they are, as they would from any caller.
        if item.name in values and item.merges_by_id:
            values[item.name] = to_messages(values[item.name])
    if prompt is not None:
        field = next((item for item in info.input_form if item.name == info.prompt_field), None)
        if field is None:
            raise Refused(
                f"This graph has no single text input for a prompt. Give its input as JSON, from: {_names(info)}."
            )
        if field.kind == "messages":
            earlier = values.get(field.name, [])
            earlier = earlier if isinstance(earlier, list) else [earlier]
            values[field.name] = [*earlier, HumanMessage(prompt, id=message_id or None)]
        else:
            values[field.name] = prompt
    return values


def _names(info: GraphInfo) -> str:
    return ", ".join(item.name for item in info.input_form)


def _bare_input(info: GraphInfo, given: Any, prompt: str | None, message_id: str | None, checked: bool) -> Any:
    """Returns the input of a graph that takes one value, and not a dict of fields."""
    if prompt is None and given is None:
        raise Refused("This graph needs an input. Give a prompt, or any JSON value as the input.")
    if prompt is None:
        return given
    if any(item.kind == "messages" for item in info.input_form):
        earlier = given if isinstance(given, list | None) else [given]
        return [*(earlier or []), HumanMessage(prompt, id=message_id or None)]
    for item in info.input_form:
        if not _takes_text(item):
            raise Refused(
                f"This graph takes one value of type {item.type}, and a prompt is text. Give its input as JSON; "
                'for a chat, that is most often {"messages": [{"role": "user", "content": "Hello"}]}.'
            )
    if given is not None and not checked:
        raise Refused("This graph takes one value. Give a prompt or an input, not both.")
    return prompt


def _takes_text(item: FormField) -> bool:
    return item.kind in ("text", "choice") or not {"Any", "object", "str"}.isdisjoint(item.type.split(" | "))


def check_removals(written: Any, existing: list[Any]) -> None:
    """Refuses a RemoveMessage whose id is in neither the existing messages nor the ones written before it."""
    ids = [getattr(message, "id", None) for message in existing]
    for message in written if isinstance(written, list) else [written]:
        if not isinstance(message, RemoveMessage):
            ids.append(getattr(message, "id", None))
        elif message.id != REMOVE_ALL_MESSAGES and message.id not in ids:
            raise unknown("message with the id", str(message.id), [id for id in ids if id])


def check_context(info: GraphInfo, schema: Any, context: Any) -> Any:
    """Checks the context against the graph's schema, and returns it. With a schema, None becomes `{}`."""
    if context is None or (type(context) is dict and not context):
        context = {} if schema is not None else None
    if schema is None or (isinstance(schema, type) and not issubclass(schema, dict) and isinstance(context, schema)):
        return context
    if not isinstance(context, dict):
        raise Refused('The context must be a JSON object, such as {"user_name": "Ada"}.')
    for item in info.context_form:
        if item.required and item.name not in context:
            raise Refused(f"The context needs {item.name!r} ({item.type}). Add it to the context and run again.")
    check_values(info.context_form, context, "context")
    if dataclasses.is_dataclass(schema):
        names = [item.name for item in info.context_form]
        if unknown_names := [name for name in context if name not in names]:
            raise unknown("context key", unknown_names[0], names)
    elif isinstance(schema, type) and issubclass(schema, BaseModel):
        try:
            schema(**context)
        except ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(map(str, fault["loc"]))
            raise Refused(f"The context's {where!r} is not valid: {fault['msg']}. Change it and run again.") from None
    return context


# Recording the settings, and reading them back


def named_model(endpoint: Endpoint, options: Options, target: Target | None) -> NamedModel:
    """Returns a named model with its key. Call it after the target is imported, since its code may load a .env."""
    if endpoint.is_provider and not (endpoint.is_uncalled or options.api_key or options.key_from_environment):
        raise Refused(f"This app is shared, so it does not use its own keys. Type your key for {endpoint.model}.")
    if options.api_key or not options.key_from_environment or endpoint.is_provider or endpoint.is_uncalled:
        return NamedModel(endpoint, options.api_key)  # a provider's client finds its own key
    found = environment_key(endpoint.base_url, target, options.project, options.has_endpoint_key)
    return NamedModel(endpoint, found.key, found.variable == OPENAI_KEY) if found else NamedModel(endpoint, None)


def uncalled_endpoint(definition: Definition, recorded: Endpoint | None) -> Endpoint | None:
    """Returns the endpoint to use when models are replayed and no real endpoint is given."""
    if recorded:
        return recorded.uncalled()
    return STAND_IN_ENDPOINT if definition.needs_model else None


def reusable_config(call_config: dict[str, Any]) -> dict[str, Any]:
    """Returns the parts of a RunnableConfig that are recorded, and used again when the run is continued."""
    return {key: call_config[key] for key in _REUSABLE_KEYS if key in call_config}


def invocation_with(
    settings: GraphSettings, encoder: Encoder, *, kind: InvocationKind, first: int, info: Ref, target: Target | None
) -> Invocation:
    """Returns the record of an invocation that has these settings."""
    call_config = reusable_config(settings.call_config)
    return Invocation(
        kind=kind,
        first=first,
        info=info,
        target=target,
        context=None if settings.context is None else encoder.put(settings.context, "context"),
        config=encoder.put(settings.config, "config") if settings.config else None,
        call_config=encoder.put(call_config, "call config") if call_config else None,
        endpoint=settings.model.endpoint if settings.model else None,
        request_changes=settings.request_changes,
        versions=versions(),
        keeps_calls=True,
        clock=None if kind == "attach" else clock_now(target),
    )


class RecordedSettings:
    """Reads back the context and config of a recorded invocation, merged with what the user gives now."""

    def __init__(self, run: Run, live: dict[Ref, Any], needed: bool) -> None:
        """`live` has the objects that could not be saved but that the caller still holds, such as connections.

        Any other unsaved object is refused if the settings are `needed`, and else becomes its placeholder.
        """
        self._run, self._live, self._needed = run, live, needed

    def setting(self, name: str, given: Any, recorded: Ref | None) -> Any:
        """Returns the context or config to use. A form holds only JSON, so unchanged keys get the recorded objects."""
        if recorded is None:
            return given
        shown = self._run.view(recorded)
        if given is None or _is_copy(given, shown):
            return self._deserialize(name, recorded, self._needed)
        if not isinstance(given, dict) or not isinstance(shown, dict):
            return given
        same = [key for key in given if key in shown and _is_copy(given[key], shown[key])]
        try:
            objects = members(self._deserialize(name, recorded, needed=True)) or {}
        except Refused:
            if holds_placeholder(given):
                raise
            return given
        return given | {key: objects[key] for key in same if key in objects}

    def call_config(self, given: dict[str, Any], recorded: Ref | None) -> dict[str, Any]:
        """Returns the recorded RunnableConfig, with the given keys replacing those of the same name."""
        if recorded is None:
            return given
        earlier = reusable_config(self._deserialize("config", recorded, needed=False))
        kept = {key: value for key, value in earlier.items() if key not in given}
        if holds_placeholder(kept):
            self._deserialize("config", recorded, self._needed)
        return kept | given

    def _deserialize(self, name: str, ref: Ref, needed: bool) -> Any:
        try:
            return deserialize(self._run.table, ref)
        except NotRestorable:
            if ref in self._live:
                return self._live[ref]
            if not needed:
                return self._run.view(ref)
            raise Refused(
                f"The {name} holds an object that could not be saved, such as a connection, a client or a secret. "
                f"Give the {name} again, or continue from Python with the object itself."
            ) from None


def _is_copy(given: Any, shown: Any) -> bool:
    return is_json(given) and dumps(given) == dumps(shown)


def as_served(settings: GraphSettings, target: Target | None, context_schema: Any = None) -> GraphSettings:
    """Returns the settings as an Agent Server would pass them, if the target is a langgraph.json project.

    The server copies the context into `configurable` and the other way round, and projects rely on either. It also adds
    the ids of the graph, the thread and the run.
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


def for_new_run(settings: GraphSettings, target: Target | None) -> GraphSettings:
    """Gives a project's call a new run id, as an Agent Server does for each prompt, input or answer."""
    if target is None or not is_project(target.location):
        return settings
    return replace(settings, call_config=with_new_run_id(settings.call_config))


def new_thread_id(run: Run, target: Target | None) -> str:
    """Returns a new run's thread id. A project gets a UUID, as from an Agent Server, since it may parse the id."""
    return str(uuid4()) if target and is_project(target.location) else run.id
