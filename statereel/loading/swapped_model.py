"""A chat model that answers in place of a graph's own, whichever providers the two belong to.

It takes a request in one form for all providers: tools and an output schema as OpenAI writes them. That form is what is
recorded, so a replay needs neither the new provider's package nor its key. Its replies are plain text and tool
calls, which any code can read and any provider accepts as history.
"""

import base64
import inspect
import json
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool

from statereel.model.message_edits import is_call_copy, updated_call_copies, with_text
from statereel.model.messages import is_text_block, text_of
from statereel.model.request_parts import RequestData, tool_name

_AS_IT_CAME = "swapped_model"
"""The key in a reply's `response_metadata` for its provider's own form. Only the same model is sent that again."""
_HOW_TO_READ = ("model_provider", "output_version")
"""The keys in `response_metadata` that tell LangChain which provider's form the content is in."""
_MEDIA = ("image", "audio", "video", "file")
_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict")
_LARGEST_SAFE_LIMIT = 4096
"""Every model accepts this limit. A larger one is often only the old model's maximum, and is not passed on."""


# From one provider's request to the common form


def portable_options(request: RequestData) -> dict[str, Any]:
    """Returns what of a request's tools and parameters means the same to every provider."""
    given = request.parameters
    limit = next((given[name] for name in _TOKEN_LIMITS if isinstance(given.get(name), int)), 0)
    choice = given.get("tool_choice")
    is_serial = isinstance(choice, dict) and choice.get("disable_parallel_tool_use")
    options = {
        "temperature": given.get("temperature"),
        "max_tokens": limit if 0 < limit <= _LARGEST_SAFE_LIMIT else None,
        "stop": given.get("stop") or given.get("stop_sequences"),
        "response_format": _response_format(given),
    }
    if request.tools:
        options["tools"] = [_portable_tool(tool) for tool in request.tools]
        options["tool_choice"] = _tool_choice(choice)
        options["parallel_tool_calls"] = False if is_serial else given.get("parallel_tool_calls")
    return {name: value for name, value in options.items() if value is not None}


def _portable_tool(tool: Any) -> Any:
    try:
        return convert_to_openai_tool(tool)
    except (ValueError, TypeError):  # a provider's built-in tool, which the new provider will accept or reject
        return tool


def _tool_choice(choice: Any) -> str | None:
    """Returns "auto", "any", "none" or the name of a tool."""
    if isinstance(choice, dict):
        choice = tool_name(choice)
    return "any" if choice in (True, "required") else choice or None


def forces_a_missing_tool(request: RequestData) -> bool:
    """Returns whether the request's `tool_choice` names a tool that it does not have."""
    choice = _tool_choice(request.parameters.get("tool_choice"))
    return choice not in (None, "auto", "any", "none", *map(tool_name, request.tools))


def _response_format(given: dict[str, Any]) -> dict[str, Any] | None:
    """Returns the structured output that a request asks for, in whichever provider's way it does."""
    nested = [(given.get(name) or {}) for name in ("output_config", "text")]
    asked = [
        *(given.get(name) for name in ("response_format", "output_format", "response_json_schema", "response_schema")),
        *(part.get("format") for part in (*nested, given) if isinstance(part, dict)),
        "json" if given.get("response_mime_type") == "application/json" else None,
    ]
    found = next(filter(None, asked), None)
    if found is None or (isinstance(found, dict) and found.get("type") == "text"):
        return None
    if not isinstance(found, dict) or found.get("type") == "json_object":
        return {"type": "json_object"}
    inner = found.get("json_schema") or found
    schema = inner.get("schema") or inner.get("parameters") or inner
    name = inner.get("name") or schema.get("title") or "answer"
    return {"type": "json_schema", "json_schema": {"name": name, "schema": schema}}


# Setting parameters


def with_parameters(model: Any, options: dict[str, Any], params: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Returns a model and a call's keywords that have these parameters. The given model is not changed.

    A parameter is set on the model if it has such a field, because some providers ignore it as a keyword.
    """
    fields = getattr(type(model), "model_fields", {})
    names = {info.alias: name for name, info in fields.items() if info.alias} | {name: name for name in fields}
    if own_limit := next((name for name in _TOKEN_LIMITS if name in fields), None):
        names |= dict.fromkeys(_TOKEN_LIMITS, own_limit)
    options, update = dict(options), dict[str, Any]()
    for name, value in params.items():
        options.pop(name, None)
        if name in (extra := update.get("model_kwargs", getattr(model, "model_kwargs", None)) or {}):
            update["model_kwargs"] = {key: part for key, part in extra.items() if key != name}
        if name in names:
            options = {key: part for key, part in options.items() if names.get(key) != names[name]}
            update[names[name]] = value
        elif value is not None:
            options[name] = value
    return model.model_copy(update=update) if update else model, options


# From the common form to the new provider's request


class SwappedModel(BaseChatModel):
    """Passes each request on to the model that `build` returns."""

    model: str
    build: Callable[[], Any]
    """Not called until a request is really sent."""

    @property
    def _llm_type(self) -> str:
        return "swapped"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        return {"model": self.model}

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> Runnable[Any, AIMessage]:
        traced = {name: value for name, value in options.items() if name.startswith("ls_")}
        return self.bind(**portable_options(RequestData([], list(tools), options)), **traced)

    def _translated(self, messages: list[BaseMessage], stop: Any, options: dict[str, Any]) -> tuple[Any, Any, Any]:
        """Returns the real model, and the messages and keywords to call it with."""
        real, params = self.build(), {name: value for name, value in options.items() if name != "stream"}
        bound = _bound_options(real, params)
        real, bound = with_parameters(real, bound, params)
        return real, [self._portable_message(message) for message in messages], {"stop": stop} | bound

    def _portable_message(self, message: BaseMessage) -> BaseMessage:
        """Returns a message without what only its own provider understands, such as signed reasoning."""
        if not isinstance(message, AIMessage):
            is_plain = isinstance(message.content, str)
            return message if is_plain else message.model_copy(update={"content": _portable_content(message)})
        text, came = _text_in(message.content), message.response_metadata.get(_AS_IT_CAME) or {}
        fields = {name: getattr(message, name) for name in ("id", "name", "tool_calls", "invalid_tool_calls")}
        if came.get("model") != self.model:
            return AIMessage(text, **fields)
        # The text and the calls may have been edited since.
        content = came.get("content", text)
        fields |= {"additional_kwargs": message.additional_kwargs, "response_metadata": came["metadata"]}
        fields["content"] = content if _text_in(content) == text else with_text(content, text)
        return AIMessage(**fields | updated_call_copies({"type": "ai"} | came, {"type": "ai"} | fields))

    def _generate(self, messages: Any, stop: Any = None, run_manager: Any = None, **options: Any) -> ChatResult:
        real, messages, bound = self._translated(messages, stop, options)
        return self._finished(real._generate(messages, **bound), options)

    async def _agenerate(self, messages: Any, stop: Any = None, run_manager: Any = None, **options: Any) -> ChatResult:
        real, messages, bound = self._translated(messages, stop, options)
        return self._finished(await real._agenerate(messages, **bound), options)

    def _finished(self, result: ChatResult, options: dict[str, Any]) -> ChatResult:
        for generation in result.generations:
            reply = generation.message
            reply.response_metadata = (
                (result.llm_output or {}) | (generation.generation_info or {}) | reply.response_metadata
            )
            generation.generation_info = _without_how_to_read(generation.generation_info)
            generation.message = _made_plain(reply)
            self._annotate(generation.message, reply, options)
        result.llm_output = _without_how_to_read(result.llm_output)
        return result

    def _annotate(self, plain: BaseMessage, reply: Any, options: dict[str, Any]) -> None:
        """Adds to a plain reply what else its provider's form has."""
        metadata = {name: reply.response_metadata[name] for name in _HOW_TO_READ if name in reply.response_metadata}
        came = {"model": self.model, "metadata": metadata}
        blocks = [] if isinstance(reply.content, str) else reply.content
        if any(set(block) - {"type", "text", "index"} for block in blocks if _is_more_than_a_call(block)):
            came |= {"content": blocks, "tool_calls": reply.tool_calls}
            thoughts = [block.get("reasoning", "") for block in getattr(reply, "content_blocks", ())]
            if any(thoughts) and "reasoning_content" not in reply.additional_kwargs:
                plain.additional_kwargs["reasoning_content"] = "".join(thoughts)
        plain.response_metadata[_AS_IT_CAME] = came
        plain.additional_kwargs |= _parsed(reply, options)

    def _should_stream(self, **how: Any) -> bool:
        return super()._should_stream(**how) and self.build()._should_stream(async_api=how["async_api"], stream=True)

    def _stream(self, messages: Any, stop: Any = None, run_manager: Any = None, **options: Any) -> Iterator[Any]:
        real, messages, bound = self._translated(messages, stop, options)
        chunks: list[ChatGenerationChunk] = []
        for chunk in real._stream(messages, **bound):
            yield _passed_on(chunk, chunks)
        yield self._last_chunk(real, chunks, options)

    async def _astream(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **options: Any
    ) -> AsyncIterator[Any]:
        real, messages, bound = self._translated(messages, stop, options)
        chunks: list[ChatGenerationChunk] = []
        async for chunk in real._astream(messages, **bound):
            yield _passed_on(chunk, chunks)
        yield self._last_chunk(real, chunks, options)

    def _last_chunk(self, real: Any, chunks: list[ChatGenerationChunk], options: dict[str, Any]) -> ChatGenerationChunk:
        if not chunks:
            raise ValueError("No generation chunks were returned")
        if hasattr(real, "_raise_if_stream_incomplete"):
            # It looks for the finish reason where LangChain's `stream` would have copied it.
            ends = [AIMessageChunk(content="", response_metadata=chunk.generation_info or {}) for chunk in chunks]
            real._raise_if_stream_incomplete([*chunks, *(ChatGenerationChunk(message=end) for end in ends)])
        last = AIMessageChunk(content="", id=None)
        self._annotate(last, (chunks[0] + chunks[1:]).message, options)
        if hasattr(last, "chunk_position"):
            last.chunk_position = "last"
        return ChatGenerationChunk(message=last)


def _bound_options(real: Any, params: dict[str, Any]) -> dict[str, Any]:
    """Takes the tools and the output schema out of `params`, and returns them as the real model binds them."""
    tools, choice, output = (params.pop(name, None) for name in ("tools", "tool_choice", "response_format"))
    parallel = params.pop("parallel_tool_calls", None)
    asked = (output or {}).get("json_schema")
    schema = asked and asked["schema"] | {"title": asked["name"]}
    if tools:
        takes, choice = inspect.signature(real.bind_tools).parameters, _tool_choice(choice)
        if [choice] == [tool_name(tool) for tool in tools]:
            choice = "any"  # the same thing, and servers such as llama.cpp understand only this
        how: dict[str, Any] = {"tool_choice": choice} if choice else {}
        if parallel is not None and "parallel_tool_calls" in takes:
            how["parallel_tool_calls"] = parallel
        if output and "response_format" in takes:
            # OpenAI's client takes only strict tools beside an output format, and makes only a bare function strict.
            tools = [deepcopy(tool.get("function", tool)) for tool in tools]
            tools = [{key: part for key, part in tool.items() if key != "strict"} for tool in tools]
            how["strict"] = True
        options = _keywords(real.bind_tools(tools, **how))
        if options.get("tool_choice") == {"type": "tool", "name": "none"}:  # Anthropic's adapter reads it as a name
            options["tool_choice"] = {"type": "none"}
        return _bound_options(real, {"response_format": output}) | options
    if schema:
        bound = real.with_structured_output(schema, method="json_schema").first
    elif output:
        try:
            bound = real.with_structured_output(None, method="json_mode").first
        except (ValueError, TypeError, AttributeError):  # it has no such mode. The prompt must ask for JSON anyway
            return {}
    else:
        return {}
    return _keywords(bound)


def _keywords(bound: Any) -> dict[str, Any]:
    return {name: value for name, value in getattr(bound, "kwargs", {}).items() if not name.startswith("ls_")}


def _portable_content(message: Any) -> Any:
    """Returns a list of content blocks as LangChain's standard blocks, which every provider's adapter reads."""
    blocks = []
    for block in getattr(message, "content_blocks", message.content):
        if is_text_block(block):
            blocks.append({"type": "text", "text": text_of([block])})
        elif block.get("type") == "non_standard":
            blocks += [] if "cachePoint" in block["value"] else [_standard_media(block["value"])]
        else:
            blocks.append({key: part for key, part in block.items() if key not in ("extras", "id")})
    return text_of(blocks) if len(blocks) == 1 and is_text_block(blocks[0]) else blocks


def _standard_media(block: dict[str, Any]) -> dict[str, Any]:
    """Converts the media blocks of Gemini and of OpenAI's Responses API, which LangChain leaves as they are."""
    if block.get("type") == "input_image" and "image_url" in block:
        return {"type": "image_url", "image_url": {"url": block["image_url"]}}
    if block.get("type") != "media" or "mime_type" not in block:
        return block
    kind, data = block["mime_type"].partition("/")[0], block.get("data")
    data = base64.b64encode(data).decode() if isinstance(data, bytes) else data
    source = {"base64": data} if data else {"url": block.get("file_uri")}
    return {"type": kind if kind in _MEDIA else "file", "mime_type": block["mime_type"]} | source


# From the new provider's reply to the common form


def _is_more_than_a_call(block: Any) -> bool:
    return isinstance(block, dict) and not is_call_copy(block)


def _text_in(content: Any) -> str:
    return content if isinstance(content, str) else "".join(text_of([part]) for part in content if is_text_block(part))


def _plain_content(reply: BaseMessage) -> Any:
    """Returns a reply's text as a string, which code that was written for any provider can read, and any media."""
    text = _text_in(reply.content)
    blocks = () if isinstance(reply.content, str) else getattr(reply, "content_blocks", ())
    media = [block for block in blocks if block["type"] in _MEDIA]
    return [{"type": "text", "text": text}] * bool(text) + media if media else text


def _without_how_to_read(metadata: dict[str, Any] | None) -> dict[str, Any]:
    return {name: value for name, value in (metadata or {}).items() if name not in _HOW_TO_READ}


def _made_plain(reply: BaseMessage) -> Any:
    update = {"content": _plain_content(reply), "response_metadata": _without_how_to_read(reply.response_metadata)}
    return reply.model_copy(update=update | {"additional_kwargs": dict(reply.additional_kwargs)})


def _passed_on(chunk: Any, chunks: list[ChatGenerationChunk]) -> ChatGenerationChunk:
    """Adds a chunk to `chunks`, and returns the chunk to pass on. It is never the last, since one more follows."""
    chunks.append(chunk)
    plain = _made_plain(chunk.message)
    if hasattr(plain, "chunk_position"):
        plain.chunk_position = None
    return ChatGenerationChunk(message=plain, generation_info=_without_how_to_read(chunk.generation_info))


def _parsed(reply: BaseMessage, options: dict[str, Any]) -> dict[str, Any]:
    """Returns the reply's JSON under the key where the parser of a graph that was written for OpenAI looks for it."""
    if "json_schema" in options.get("response_format", ()) and reply.additional_kwargs.get("parsed") is None:
        if "tools" not in options and (calls := getattr(reply, "tool_calls", None)):
            return {"parsed": calls[0]["args"]}  # an older adapter asks for the schema as a tool
        with suppress(ValueError):
            return {"parsed": json.loads(_text_in(reply.content))}
    return {}
