"""One loopback server that answers as OpenAI, Anthropic and Gemini do: first a call of calculator(12, 8), then text."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ARGUMENTS, THOUGHT, ANSWER = {"a": 12, "b": 8}, "Let me add them.", "It is done."


def chat(n):
    function = {"name": "calculator", "arguments": json.dumps(ARGUMENTS)}
    call = {"content": THOUGHT, "tool_calls": [{"id": "call_1", "type": "function", "function": function}]}
    message = {"role": "assistant"} | (call if n == 0 else {"content": ANSWER})
    choice = {"index": 0, "message": message, "finish_reason": "stop" if n else "tool_calls"}
    return {"id": f"chatcmpl-{n}", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}


def responses(n):
    text = {"type": "output_text", "text": ANSWER if n else THOUGHT, "annotations": []}
    output = [{"type": "message", "id": f"msg_{n}", "role": "assistant", "status": "completed", "content": [text]}]
    if n == 0:
        output.insert(0, {"type": "reasoning", "id": "rs_0", "summary": [], "encrypted_content": "c2lnbmVk"})
        call = {"type": "function_call", "id": "fc_0", "call_id": "call_1", "name": "calculator"}
        output.append(call | {"arguments": json.dumps(ARGUMENTS), "status": "completed"})
    head = {"id": f"resp_{n}", "object": "response", "created_at": 1, "model": "m", "status": "completed"}
    return head | {"output": output, "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}


def anthropic(n):
    content = [{"type": "text", "text": ANSWER if n else THOUGHT}]
    if n == 0:
        content.insert(0, {"type": "thinking", "thinking": "Hm.", "signature": "c2lnbmVk"})
        content.append({"type": "tool_use", "id": "call_1", "name": "calculator", "input": ARGUMENTS})
    head = {"id": f"msg_{n}", "type": "message", "role": "assistant", "model": "m", "content": content}
    return head | {"stop_reason": "end_turn" if n else "tool_use", "usage": {"input_tokens": 1, "output_tokens": 1}}


def gemini(n):
    parts = [{"text": ANSWER if n else THOUGHT}]
    if n == 0:
        parts.append({"functionCall": {"name": "calculator", "args": ARGUMENTS}, "thoughtSignature": "c2lnbmVk"})
    return {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        ends = {"completions": chat, "responses": responses, "messages": anthropic, "generateContent": gemini}
        reply = next(reply for end, reply in ends.items() if self.path.partition("?")[0].endswith(end))
        data = json.dumps(reply(len(self.server.histories))).encode()
        self.server.histories.append(request.get("messages") or request.get("input") or request["contents"])
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


class Providers(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.histories = f"http://127.0.0.1:{self.server_port}", []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
