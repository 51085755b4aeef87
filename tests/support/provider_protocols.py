"""The five wire formats of `providers.py`: how each reads and checks a request, and writes a reply or an error."""

import json
import re
import uuid
from base64 import b64encode
from dataclasses import dataclass, field


@dataclass
class Turn:
    role: str  # system, user, assistant or tool
    text: str = ""
    calls: list = field(default_factory=list)  # ids; for Gemini, tool names; for Ollama, which sends neither, ""
    answers: str = ""  # the call that a tool's turn answers


@dataclass
class Request:
    """A request as it came. The fields after `body` say the same in one form for all protocols."""

    protocol: str
    path: str
    headers: dict  # with names in lower case
    body: dict
    model: str = ""
    streamed: bool = False
    turns: list = field(default_factory=list)
    tools: list = field(default_factory=list)  # names
    schema: object = None  # of the structured output that it asks for

    @property
    def key(self):
        bearer = self.headers.get("authorization", "").removeprefix("Bearer ")
        return self.headers.get("x-api-key") or self.headers.get("x-goog-api-key") or bearer

    @property
    def system(self):
        return "\n".join(turn.text for turn in self.turns if turn.role == "system")

    @property
    def history(self):
        """The messages in the provider's own form."""
        return self.body[PROTOCOLS[self.protocol].history]


class Rejected(Exception):
    pass


def allow(value, allowed, what):
    if value not in allowed:
        raise Rejected(f"Invalid {what}: {value!r}")


def check_pairs(turns):
    owed = []
    for turn in turns:
        if turn.role == "tool":
            if turn.answers not in owed:
                raise Rejected(f"The tool result {turn.answers!r} does not follow its tool call")
            owed.remove(turn.answers)
        elif owed:
            break
        else:
            owed = list(turn.calls)
    if owed:
        raise Rejected(f"The tool call {owed[0]!r} is not followed by its result")


def blocks_of(content):
    blocks = content if isinstance(content, list) else [content] if content else []
    return [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]


def text_of(content):
    return "".join(block.get("text", "") for block in blocks_of(content) if not block.get("thought"))


def pieces(text):
    return re.findall(r"\s*\S+|\s+", text)


def new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex}"


def signature(provider):
    return b64encode(f"signed by {provider}".encode()).decode()


class Protocol:
    """`stream` yields each event with whether it holds some of the reply's text."""

    history, stream_type, wrong_key_status = "messages", "text/event-stream", 401

    def read(self, request):
        request.model, request.streamed = request.body["model"], bool(request.body.get("stream"))
        tools = [tool.get("function", tool) for tool in request.body.get("tools") or ()]
        request.tools = [tool.get("name") or tool["type"] for tool in tools]

    def frame(self, event):
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event)}\n\n"

    def error(self, status, message):
        code = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}.get(status)
        kind = "server_error" if status >= 500 else "invalid_request_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}


class Chat(Protocol):
    paths = ("/chat/completions",)

    def read(self, request):
        super().read(request)
        request.schema = request.body.get("response_format")
        for message in request.history:
            role, calls = message["role"].replace("developer", "system"), message.get("tool_calls") or ()
            ids, answers = [call.get("id", "") for call in calls], message.get("tool_call_id", "")
            request.turns.append(Turn(role, text_of(message.get("content")), ids, answers))

    def check(self, request):
        for message in request.history:
            allow(message["role"], ("system", "developer", "user", "assistant", "tool"), "role")
            for block in blocks_of(message.get("content")):
                allow(block.get("type"), ("text", "image_url", "input_audio", "file", "refusal"), "content type")

    def frame(self, event):
        return f"data: {event}\n\n" if event == "[DONE]" else super().frame(event)

    def whole(self, request, reply):
        message = {"role": "assistant", "content": reply.text or None}
        if reply.thinking:  # as llama.cpp and vLLM send it
            message["reasoning_content"] = reply.thinking
        for name, arguments in reply.calls:
            function = {"name": name, "arguments": json.dumps(arguments)}
            message.setdefault("tool_calls", []).append(
                {"id": new_id("call"), "type": "function", "function": function}
            )
        usage = {
            "prompt_tokens": reply.input_tokens,
            "completion_tokens": reply.output_tokens,
            "total_tokens": reply.input_tokens + reply.output_tokens,
            "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
        }
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if reply.calls else "stop"}
        head = {"id": new_id("chatcmpl"), "object": "chat.completion", "created": 1, "model": request.model}
        return head | {"choices": [choice], "usage": usage}

    def stream(self, request, reply):
        head = self.whole(request, reply) | {"object": "chat.completion.chunk"}
        [choice], usage = head.pop("choices"), head.pop("usage")

        def chunk(reason=None, **delta):
            return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

        yield chunk(role="assistant", content=""), False
        yield from ((chunk(reasoning_content=piece), False) for piece in pieces(reply.thinking))
        yield from ((chunk(content=piece), True) for piece in pieces(reply.text))
        for index, call in enumerate(choice["message"].get("tool_calls", ())):
            yield chunk(tool_calls=[call | {"index": index, "function": call["function"] | {"arguments": ""}}]), False
            for piece in pieces(call["function"]["arguments"]):
                yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}]), False
        yield chunk(choice["finish_reason"]), False
        if (request.body.get("stream_options") or {}).get("include_usage"):
            yield head | {"choices": [], "usage": usage}, False
        yield "[DONE]", False


class Responses(Protocol):
    paths, history, signed = ("/responses",), "input", signature("openai")

    def read(self, request):
        super().read(request)
        request.schema = (request.body.get("text") or {}).get("format")
        turns = request.turns
        if instructions := request.body.get("instructions"):
            turns.append(Turn("system", instructions))
        for item in request.history:
            kind = item.get("type", "message")
            if kind == "function_call_output":
                turns.append(Turn("tool", text_of(item["output"]), answers=item["call_id"]))
            elif kind == "message" and item["role"] != "assistant":
                turns.append(Turn(item["role"].replace("developer", "system"), text_of(item["content"])))
            else:  # one turn of the assistant is several items
                if not turns or turns[-1].role != "assistant":
                    turns.append(Turn("assistant"))
                turns[-1].text += text_of(item["content"]) if kind == "message" else ""
                turns[-1].calls += [item["call_id"]] if kind == "function_call" else []

    def check(self, request):
        prefixes = {"message": "msg", "reasoning": "rs", "function_call": "fc", "function_call_output": "fc"}
        for item in request.history:
            allow(kind := item.get("type", "message"), prefixes, "item type")
            if item.get("id") and not item["id"].startswith(prefixes[kind]):
                raise Rejected(f"Invalid id: {item['id']!r}. Expected an ID that begins with {prefixes[kind]!r}")
            if kind == "reasoning":
                allow(item.get("encrypted_content"), (None, self.signed), "encrypted content")
                if not {"id", "summary"} <= item.keys():
                    raise Rejected("A reasoning item needs an id and a summary")
            elif kind == "message" and isinstance(item["content"], list):
                inputs = ("input_text", "input_image", "input_file")
                for block in item["content"]:
                    allowed = ("output_text", "refusal") if item["role"] == "assistant" else inputs
                    allow(block.get("type"), allowed, "content type")

    def whole(self, request, reply):
        output, done = [], {"status": "completed"}
        if reply.thinking:
            summary = [{"type": "summary_text", "text": reply.thinking}]
            output.append(
                {"type": "reasoning", "id": new_id("rs"), "summary": summary, "encrypted_content": self.signed}
            )
        if reply.text:
            content = [{"type": "output_text", "text": reply.text, "annotations": []}]
            output.append({"type": "message", "id": new_id("msg"), "role": "assistant", "content": content} | done)
        for name, arguments in reply.calls:
            call = {"type": "function_call", "id": new_id("fc"), "call_id": new_id("call"), "name": name}
            output.append(call | {"arguments": json.dumps(arguments)} | done)
        usage = {
            "input_tokens": reply.input_tokens,
            "output_tokens": reply.output_tokens,
            "total_tokens": reply.input_tokens + reply.output_tokens,
            "input_tokens_details": {"cached_tokens": reply.cached_tokens},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        head = {"id": new_id("resp"), "object": "response", "created_at": 1, "model": request.model} | done
        settings = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "text": request.body.get("text")}
        return head | settings | {"output": output, "usage": usage}

    def stream(self, request, reply):
        for number, (kind, event) in enumerate(self.events(self.whole(request, reply))):
            yield {"type": f"response.{kind}", "sequence_number": number} | event, kind == "output_text.delta"

    def events(self, response):
        yield "created", {"response": response | {"status": "in_progress", "output": [], "usage": None}}
        for index, item in enumerate(response["output"]):
            at = {"output_index": index, "item_id": item["id"]}
            if item["type"] == "function_call":
                yield "output_item.added", at | {"item": item | {"arguments": "", "status": "in_progress"}}
                yield from (("function_call_arguments.delta", at | {"delta": p}) for p in pieces(item["arguments"]))
                yield "function_call_arguments.done", at | {"arguments": item["arguments"], "name": item["name"]}
            else:
                key, part_event, text_event = {
                    "message": ("content", "content_part", "output_text"),
                    "reasoning": ("summary", "reasoning_summary_part", "reasoning_summary_text"),
                }[item["type"]]
                empty = {name: value for name, value in item.items() if name != "encrypted_content"} | {key: []}
                yield "output_item.added", at | {"item": empty}
                [part], within = item[key], at | {f"{key}_index": 0, "logprobs": []}
                yield f"{part_event}.added", within | {"part": part | {"text": ""}}
                yield from ((f"{text_event}.delta", within | {"delta": piece}) for piece in pieces(part["text"]))
                yield f"{text_event}.done", within | {"text": part["text"]}
                yield f"{part_event}.done", within | {"part": part}
            yield "output_item.done", at | {"item": item}
        yield "completed", {"response": response}


class Anthropic(Protocol):
    paths, signed = ("/messages",), signature("anthropic")

    def read(self, request):
        super().read(request)
        request.schema = (request.body.get("output_config") or {}).get("format") or request.body.get("output_format")
        if system := request.body.get("system"):
            request.turns.append(Turn("system", text_of(system)))
        for message in request.history:
            blocks = blocks_of(message["content"])
            results = [block for block in blocks if block.get("type") == "tool_result"]
            request.turns += [Turn("tool", text_of(r.get("content")), answers=r["tool_use_id"]) for r in results]
            if not results or len(results) < len(blocks):
                calls = [block["id"] for block in blocks if block.get("type") == "tool_use"]
                request.turns.append(Turn(message["role"], text_of(blocks), calls))

    def check(self, request):
        keys = {
            "text": ("text", "citations"),
            "image": ("source",),
            "document": ("source", "title", "context", "citations"),
            "thinking": ("thinking", "signature"),
            "redacted_thinking": ("data",),
            "tool_use": ("id", "name", "input", "caller"),
            "tool_result": ("tool_use_id", "content", "is_error"),
        }
        for message in request.history:
            for block in blocks_of(message["content"]):
                allow(kind := block.get("type"), keys, "content type")
                for key in block:
                    allow(key, ("type", "cache_control", *keys[kind]), f"key in a {kind} block")
                if kind == "thinking":
                    allow(block.get("signature"), [self.signed], "signature in a thinking block")

    def error(self, status, message):
        kinds = {401: "authentication", 403: "permission", 404: "not_found", 429: "rate_limit", 529: "overloaded"}
        kind = kinds.get(status, "api" if status >= 500 else "invalid_request")
        return {"type": "error", "error": {"type": f"{kind}_error", "message": message}}

    def whole(self, request, reply):
        content = [{"type": "thinking", "thinking": reply.thinking, "signature": self.signed}] if reply.thinking else []
        content += [{"type": "text", "text": reply.text}] if reply.text else []
        content += [{"type": "tool_use", "id": new_id("toolu"), "name": n, "input": given} for n, given in reply.calls]
        usage = {
            "input_tokens": reply.input_tokens - reply.cached_tokens,
            "output_tokens": reply.output_tokens,
            "cache_read_input_tokens": reply.cached_tokens,
            "cache_creation_input_tokens": 0,
        }
        head = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": request.model}
        return head | {"content": content, "stop_reason": "tool_use" if reply.calls else "end_turn", "usage": usage}

    def stream(self, request, reply):
        message = self.whole(request, reply)
        yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}, False
        for index, block in enumerate(message["content"]):
            kind = block["type"]
            if kind == "tool_use":
                empty = {"input": {}}
                deltas = [{"type": "input_json_delta", "partial_json": p} for p in pieces(json.dumps(block["input"]))]
            else:
                empty, deltas = {kind: ""}, [{"type": f"{kind}_delta", kind: piece} for piece in pieces(block[kind])]
            if kind == "thinking":
                empty["signature"] = ""
                deltas.append({"type": "signature_delta", "signature": self.signed})
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}, False
            yield from (({"type": "content_block_delta", "index": index, "delta": d}, kind == "text") for d in deltas)
            yield {"type": "content_block_stop", "index": index}, False
        end = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": end, "usage": message["usage"]}, False
        yield {"type": "message_stop"}, False


class Gemini(Protocol):
    paths, history, wrong_key_status = (":generateContent", ":streamGenerateContent"), "contents", 400
    signed = signature("google")

    def read(self, request):
        body, config = request.body, request.body.get("generationConfig") or {}
        request.model, method = re.search(r"models/(.+):(\w+)", request.path).groups()
        request.streamed = method.startswith("stream")
        request.tools = [
            each["name"] for tool in body.get("tools", ()) for each in tool.get("functionDeclarations", ())
        ]
        request.schema = config.get("responseJsonSchema") or config.get("responseSchema")
        if system := body.get("systemInstruction"):
            request.turns.append(Turn("system", text_of(system["parts"])))
        for content in request.history:
            parts = content["parts"]
            results = [part["functionResponse"] for part in parts if "functionResponse" in part]
            for result in results:
                text = str(result["response"].get("output", json.dumps(result["response"])))
                request.turns.append(Turn("tool", text, answers=result["name"]))
            if not results or len(results) < len(parts):
                calls = [part["functionCall"]["name"] for part in parts if "functionCall" in part]
                request.turns.append(Turn(content["role"].replace("model", "assistant"), text_of(parts), calls))

    def check(self, request):
        keys = ("text", "thought", "thoughtSignature", "functionCall", "functionResponse", "inlineData", "fileData")
        # Google's documented stand-in for the signature of a call that another model made.
        skip = "skip_thought_signature_validator"
        for content in request.history:
            for part in content["parts"]:
                for key in part:
                    allow(key, keys, "key in a part")
                signatures = (None, self.signed, skip, b64encode(skip.encode()).decode())
                allow(part.get("thoughtSignature"), signatures, "thought signature")

    def error(self, status, message):
        kinds = {403: "PERMISSION_DENIED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}
        kind = kinds.get(status, "INTERNAL" if status >= 500 else "INVALID_ARGUMENT")
        return {"error": {"code": status, "message": message, "status": kind}}

    def whole(self, request, reply):
        parts = [{"text": reply.thinking, "thought": True}] if reply.thinking else []
        parts += [{"text": reply.text}] if reply.text else []
        calls = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in reply.calls]
        if reply.thinking:
            (calls[0] if calls else parts[-1])["thoughtSignature"] = self.signed
        usage = {
            "promptTokenCount": reply.input_tokens,
            "candidatesTokenCount": reply.output_tokens,
            "totalTokenCount": reply.input_tokens + reply.output_tokens,
            "cachedContentTokenCount": reply.cached_tokens,
        }
        candidate = {"content": {"role": "model", "parts": parts + calls}, "finishReason": "STOP"}
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": request.model}

    def stream(self, request, reply):
        whole = self.whole(request, reply)
        content, last = whole["candidates"][0]["content"], []
        for part in content["parts"]:
            if "text" not in part:
                last.append(part)
                continue
            thought = {"thought": True} if "thought" in part else {}
            for piece in pieces(part["text"]):
                yield {"candidates": [{"content": content | {"parts": [{"text": piece} | thought]}}]}, not thought
            last += [part | {"text": ""}] if "thoughtSignature" in part else []
        content["parts"] = last or [{"text": ""}]
        yield whole, False


class Ollama(Chat):
    paths, stream_type = ("/api/chat",), "application/x-ndjson"

    def read(self, request):
        super().read(request)
        request.streamed, request.schema = request.body.get("stream", True), request.body.get("format")

    def check(self, request):
        if not all(isinstance(message.get("content", ""), str) for message in request.history):
            raise Rejected("A message's content must be a string")

    def frame(self, event):
        return json.dumps(event) + "\n"

    def error(self, status, message):
        return {"error": message}

    def whole(self, request, reply):
        message = {"role": "assistant", "content": reply.text} | (
            {"thinking": reply.thinking} if reply.thinking else {}
        )
        if reply.calls:
            message["tool_calls"] = [{"function": {"name": name, "arguments": given}} for name, given in reply.calls]
        usage = {"prompt_eval_count": reply.input_tokens, "eval_count": reply.output_tokens}
        return {"model": request.model, "message": message, "done": True, "done_reason": "stop"} | usage

    def stream(self, request, reply):
        whole, empty = self.whole(request, reply), {"role": "assistant", "content": ""}
        deltas = [{"thinking": piece} for piece in pieces(reply.thinking)]
        deltas += [{"content": piece} for piece in pieces(reply.text)]
        deltas += [{"tool_calls": [call]} for call in whole["message"].get("tool_calls", ())]
        yield from (({"model": request.model, "message": empty | d, "done": False}, "content" in d) for d in deltas)
        yield whole | {"message": empty}, False


PROTOCOLS = {"chat": Chat(), "responses": Responses(), "anthropic": Anthropic(), "gemini": Gemini(), "ollama": Ollama()}
