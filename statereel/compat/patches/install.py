"""Lists everything that statereel replaces in LangGraph, LangChain, HTTP clients and Python, and installs the patches.

The list is grouped by when each patch is installed. Patches stay for the life of the process, except where it says
otherwise. In code that statereel is not recording, a patched function of LangGraph, LangChain or an HTTP client just
calls the original.

A test compares the list with what really changes in a fresh interpreter, so a new patch needs an entry here.
"""

from dataclasses import dataclass, field
from functools import cache

from statereel.compat.patches.clock import patch_clocks
from statereel.compat.patches.compiled_graphs import patch_graph_calls, patch_nodes, patch_step_loop
from statereel.compat.patches.connections import patch_connections
from statereel.compat.patches.model_and_tool_calls import patch_custom_invokes, patch_models_and_tools
from statereel.compat.patches.model_requests import patch_model_requests
from statereel.compat.selfcheck import check
from statereel.compat.task_context import patch_threads


@dataclass(frozen=True)
class Patch:
    """One reason to change another library, and what is changed for it."""

    module: str
    """Where the replacement is, within statereel."""
    why: str
    replaces: dict[str, str] = field(default_factory=dict)
    """The replaced attributes of each module or class. A `+` after a class stands for each of its subclasses."""
    also: str = ""
    """What it changes that is not an attribute of a module or a class."""


@cache
def install() -> None:
    """Installs `ON_INSTALL`, once in each process. Raises Refused if this LangGraph cannot be recorded."""
    check()
    patch_step_loop()
    patch_models_and_tools()
    patch_model_requests()
    patch_custom_invokes()
    patch_nodes()
    patch_threads()
    patch_clocks()
    patch_connections()
    patch_graph_calls()


# Before the first graph is loaded, run or traced. A process that only looks at runs has none of these.
ON_INSTALL = [
    Patch(
        "compat.patches.compiled_graphs",
        "Records each step as its writes are applied. Streams come too late, and leave out the reducers.",
        {"langgraph.pregel._loop:PregelLoop": "_first tick put_writes after_tick _suppress_interrupt"},
    ),
    Patch(
        "compat.patches.compiled_graphs",
        "Finds the graph that a step loop belongs to, and the task that a router or a reducer runs for.",
        {"langgraph.pregel:Pregel": "_defaults", "langgraph._internal._runnable:RunnableSeq": "invoke ainvoke"},
    ),
    Patch(
        "compat.patches.model_and_tool_calls",
        "Records model and tool calls, and answers them in a replay, which a callback cannot do.",
        {
            "langchain_core.tools:BaseTool": "run arun",
            "langchain_core.language_models:BaseChatModel": (
                "_generate_with_cache _agenerate_with_cache stream astream _iter_v2_events _aiter_v2_events"
            ),
            "langchain_core.language_models:BaseLLM": "_generate_helper _agenerate_helper stream astream",
        },
    ),
    Patch(
        "compat.patches.model_requests",
        "Changes a request, or the model that it goes to, before any callback or cache has seen it.",
        {
            "langchain_core.language_models:BaseChatModel": (
                "generate agenerate stream astream _chat_model_stream_v3 _achat_model_stream_v3"
            ),
            "langchain_core.language_models:BaseLLM": "generate agenerate stream astream",
        },
    ),
    Patch(
        "compat.patches.model_and_tool_calls",
        "Does both for a subclass, defined now or later, whose own method never calls LangChain's.",
        {
            "langchain_core.tools:BaseTool": "__pydantic_init_subclass__",
            "langchain_core.tools:BaseTool+": "invoke ainvoke run arun",
            "langchain_core.language_models:BaseChatModel": "__pydantic_init_subclass__",
            "langchain_core.language_models:BaseChatModel+": "invoke ainvoke",
            "langchain_core.language_models:BaseLLM": "__pydantic_init_subclass__",
            "langchain_core.language_models:BaseLLM+": "invoke ainvoke",
        },
    ),
    Patch(
        "compat.task_context",
        "Follows a node's work into other threads and asyncio tasks, and numbers the parts that run in parallel.",
        {"concurrent.futures:ThreadPoolExecutor": "submit", "threading:Thread": "start", "asyncio": "gather"},
    ),
    Patch(
        "compat.patches.clock",
        "Records the times, random numbers and UUIDs that a node gets, and returns the same ones in a replay.",
        {
            "time": (
                "time time_ns monotonic monotonic_ns perf_counter perf_counter_ns "
                "localtime gmtime ctime asctime strftime"
            ),
            "datetime:datetime": "now utcnow",
            "datetime:date": "today",
            "random": "random getrandbits seed",
            "uuid": "os",
        },
        also="Two methods of the `random` module's own generator, and how pickle saves a built-in function.",
    ),
    Patch(
        "compat.patches.clock",
        "Takes the clock patches out while time-machine, if installed, makes its own. It would crash on them.",
        {"_time_machine": "patch unpatch"},
    ),
    Patch(
        "compat.patches.connections",
        "Records the connections that a node opens and the programs that it starts, so that a replay can stop them.",
        {
            "socket": "getaddrinfo",
            "multiprocessing.process:BaseProcess": "start",
            "asyncio.proactor_events:BaseProactorEventLoop": "sock_connect",
        },
        also="An audit hook.",
    ),
    Patch(
        "compat.http",
        "Records a node's HTTP requests, and answers them in a replay. The last two can reach an Agent Server.",
        {
            "requests.adapters:HTTPAdapter": "send",
            "urllib.request:AbstractHTTPHandler": "do_open",
            "aiohttp:BaseConnector": "connect",
            "aiohttp:ClientRequest": "send",
            "aiohttp:ClientResponse": "start",
            "aiohttp.client_proto:ResponseHandler": "set_response_params",
            "httpx:HTTPTransport": "handle_request",
            "httpx:AsyncHTTPTransport": "handle_async_request",
            "httpx2:HTTPTransport": "handle_request",
            "httpx2:AsyncHTTPTransport": "handle_async_request",
            "httpx2:ASGITransport": "handle_async_request",
            "httpx:ASGITransport": "handle_async_request",
            "langgraph_api.asgi_transport:ASGITransport": "handle_async_request",
        },
        also="An import hook, which patches each client when it is imported; the body stream of a recorded response.",
    ),
]

# When a recorded graph first needs them.
WHILE_RECORDING = [
    Patch(
        "compat.patches.persistence",
        "Records what a node reads from and writes to the long-term store. Only its graph's store class is patched.",
        {
            "langgraph.store.base:BaseStore+": (
                "get put delete search list_namespaces batch aget aput adelete asearch alist_namespaces abatch"
            )
        },
    ),
    Patch(
        "compat.patches.prints_and_logs",
        "Records what a node prints and logs.",
        {"logging:Logger": "filter"},
        also="`write` on the objects in `sys.stdout` and `sys.stderr`, only while a task runs.",
    ),
    Patch(
        "compat.middleware",
        "Notes which middleware changed a model request. A chat model's `generate` and `agenerate` pass that on.",
        {"langchain.agents.middleware.types:ModelRequest": "override"},
    ),
    Patch(
        "compat.tool_use",
        "Notes whether a tool reads the state or the context that it is given.",
        {"langgraph.prebuilt:ToolRuntime": "__getattribute__"},
    ),
    Patch(
        "compat.channels",
        "Records the value after each of several writes to one field, without calling the reducer twice.",
        also="The reducer of that field's channel, only while the step's writes are applied.",
    ),
    Patch(
        "compat.serde",
        "Hides LangGraph's advice on allowed classes while statereel loads a value, since it would mislead.",
        also="A filter on the logger of LangGraph's serializer, added when this module is imported.",
    ),
]

# When a run gets a store overlay, which keeps its writes away from the program's own data.
WITH_A_STORE_OVERLAY = [
    Patch(
        "compat.patches.persistence",
        "Sends a node's store calls to the overlay, for every store class, and drops its writes to any checkpointer.",
        {
            **WHILE_RECORDING[0].replaces,
            "langgraph.checkpoint.base:BaseCheckpointSaver+": (
                "put put_writes delete_thread delete_for_runs copy_thread prune "
                "aput aput_writes adelete_thread adelete_for_runs acopy_thread aprune"
            ),
        },
    ),
]

# In a program under `statereel record`, or from its first `with statereel.record()`.
WHEN_TRACING = [
    Patch(
        "tracing.startup.sitecustomize",
        "Starts tracing as soon as the program has imported LangGraph. Only `statereel record` uses it.",
        also="An import hook, removed once it has done that.",
    ),
    Patch(
        "compat.patches.compiled_graphs",
        "Notes where the program compiles each graph, so that statereel can import the graph later.",
        {"langgraph.pregel:Pregel": "validate"},
    ),
    Patch(
        "tracing.traced_call",
        "Sends the last snapshots before a signal that the program raises itself ends it.",
        {"signal": "raise_signal"},
    ),
    Patch(
        "tracing.send_queue",
        "Sends the last snapshots at exit, and keeps a forked child from holding the collector's pipe open.",
        also="An exit handler and a fork handler.",
    ),
]

# Only in statereel's own worker processes.
IN_A_WORKER = [
    Patch(
        "worker.boot",
        "Keeps bytecode in statereel's cache, so that nothing is written to a project's environment.",
        also="A path hook and `sys.pycache_prefix`, if the worker runs on a project's interpreter.",
    ),
    Patch(
        "worker.process",
        "Keeps what a graph prints or reads apart from the worker's messages, and leaves Ctrl-C to the parent.",
        also="Standard input and output, the SIGINT handler, a fork handler, and a filter for one Pydantic warning.",
    ),
    Patch(
        "worker.debugger",
        "Lets `breakpoint()` use the terminal of the parent process.",
        {"pdb": "set_trace"},
    ),
    Patch(
        "loading.source_files",
        "Notes which of the user's files are loaded, so that the worker is replaced when one is saved.",
        also="An audit hook.",
    ),
]
