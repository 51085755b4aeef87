"""The demos, in learning order. Each is an ordinary graph in a file of its own; nothing here imports one."""

DEMO_GROUPS = {
    "Agents": [
        "calculator",
        "greeter",
        "edit-history",
        "structured",
        "greeter-no-schema",
        "greeter-no-result",
    ],
    "Reducers": ["qa", "counter", "counter-add", "parallel", "parallel-add", "revise", "trim"],
    "Schemas": ["validated", "private", "research"],
    "Fan-out": ["incident", "incident-no-reducer"],
    "Running twice": ["approval", "retry", "retry-idempotent", "cache"],
    "Over time": ["evolve", "evolve-v2", "long-run"],
}
DEMO_NAMES = [name for names in DEMO_GROUPS.values() for name in names]
