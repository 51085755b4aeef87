"""Traces the graphs of traced_graphs.py with a real tracing library, to a collector on loopback.

    python -m tests.support.tracers TRACER FOLDER

It needs an environment with PACKAGES. What the collector receives for each graph is saved as FOLDER/GRAPH.jsonl.
"""

import gzip
import json
import os
import sys
import threading
from base64 import b64decode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TRACERS = ("openinference", "openllmetry", "langfuse", "langsmith")
PACKAGES = (
    *("langchain-openai", "langfuse", "langsmith", "opentelemetry-sdk", "opentelemetry-exporter-otlp-proto-http"),
    *("openinference-instrumentation-langchain", "opentelemetry-instrumentation-langchain"),
)
RECEIVED = []


def as_otlp_json(data):
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    request = MessageToDict(ExportTraceServiceRequest.FromString(data))
    for span in (span for item in request["resourceSpans"] for scope in item["scopeSpans"] for span in scope["spans"]):
        span |= {key: b64decode(span[key]).hex() for key in ("traceId", "spanId", "parentSpanId") if key in span}
    return request


class Collector(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):  # LangSmith asks how to send
        limits = {"scale_up_qsize_trigger": 1000, "scale_up_nthreads_limit": 1, "scale_down_nempty_trigger": 4}
        self.answer({"batch_ingest_config": limits | {"use_multipart_endpoint": False, "size_limit": 100}})

    def do_POST(self):
        data = self.rfile.read(int(self.headers["Content-Length"]))
        data = gzip.decompress(data) if self.headers["Content-Encoding"] == "gzip" else data
        RECEIVED.append(as_otlp_json(data) if self.path.endswith("/traces") else json.loads(data))
        self.answer(None)

    def answer(self, body):
        data = b"" if body is None else json.dumps(body).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


def start(tracer, url):
    """Returns the config that the tracer needs, and the function that sends what it still holds."""
    if tracer == "langsmith":
        os.environ.update(LANGSMITH_TRACING="true", LANGSMITH_ENDPOINT=url, LANGSMITH_API_KEY="none")
        from langchain_core.tracers.langchain import wait_for_all_tracers

        return {}, wait_for_all_tracers
    if tracer == "langfuse":
        from langfuse import Langfuse
        from langfuse.langchain import CallbackHandler

        client = Langfuse(public_key="pk-lf-none", secret_key="sk-lf-none", base_url=url)
        return {"callbacks": [CallbackHandler()]}, client.flush
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces")))
    if tracer == "openinference":
        from openinference.instrumentation.langchain import LangChainInstrumentor as Instrumentor
    else:
        from opentelemetry.instrumentation.langchain import LangchainInstrumentor as Instrumentor
    Instrumentor().instrument(tracer_provider=provider)
    return {}, provider.force_flush


def main(tracer, folder):
    collector = ThreadingHTTPServer(("127.0.0.1", 0), Collector)
    threading.Thread(target=collector.serve_forever, daemon=True).start()
    config, flush = start(tracer, f"http://127.0.0.1:{collector.server_port}")
    from tests.support import traced_graphs
    from tests.support.providers import Providers

    with Providers(traced_graphs.reply) as provider:
        os.environ["STAND_IN_URL"] = provider.url
        for name in traced_graphs.TURNS:
            traced_graphs.use(name, **config)
            flush()
            Path(folder, f"{name}.jsonl").write_text("".join(f"{json.dumps(item)}\n" for item in RECEIVED))
            RECEIVED.clear()


if __name__ == "__main__":
    main(*sys.argv[1:])
