"""Bugs whose fix depends on the field's type, for each common type in each kind of schema."""

from tests.support.pasting import Case

STYLES = {
    "keys": "class State(TypedDict):",
    "dataclass": "@dataclass\nclass State:",
    "pydantic": "class State(BaseModel):",
}
# A type, its empty value, two writes, and the two together.
TYPES = [
    ("int", 0, 2, 3, 5),
    ("float", 0.0, 0.5, 1.5, 2.0),
    ("str", "", "a", "b", "a\nb"),
    ("bool", False, True, False, True),
    ("list[str]", [], ["a"], ["b"], ["a", "b"]),
    ("dict[str, int]", {}, {"a": 1}, {"b": 2}, {"a": 1, "b": 2}),
    ("set[str]", None, {"a"}, {"b"}, {"a", "b"}),
    ("list[str] | None", None, ["a"], ["b"], ["a", "b"]),
    ("int | None", None, 2, 3, 5),
]
REDUCERS = {"int": "operator.add", "float": "operator.add", "str": "operator.add", "list[str]": "operator.add"}
REDUCERS["dict[str, int]"] = "operator.or_"


def _schema(style, line, is_marked=True):
    """The field follows one with a default, which a dataclass minds."""
    if style == "keys":
        return f"{STYLES[style]}\n    note: str\n    x: {line}{'  # buggy' * is_marked}\n"
    return f"{STYLES[style]}\n    note: str = ''\n    x: {line} = None{'  # buggy' * is_marked}\n"


def _merges(style, kind, one, other, both):
    nodes = f"a=lambda s: {{'x': {one!r}}}, b=lambda s: {{'x': {other!r}}}"
    for code, shape in (("conflicting-writes", "side_by_side"), ("overwritten-unread", "chain")):
        run = f"result = {shape}(State, {nodes}).compile().invoke({{'note': ''}})['x']"
        yield Case(code, _schema(style, kind) + run, both)


def _declares(style, one):
    schema = _schema(style, "str", is_marked=False) + "    pass  # buggy\n"
    run = f"result = chain(State, a=lambda s: {{'total': {one!r}}}).compile().invoke({{'note': ''}}).get('total')"
    yield Case("dropped-key", schema + run, one)


def _clears(style, kind, empty, one):
    read = "s['x']" if style == "keys" else "s.x"
    schema = _schema(style, f"Annotated[{kind}, {REDUCERS[kind]}]", is_marked=False)
    source = f"""
def flush(s):
    update = {{'note': str({read})}}
    update['x'] = {empty!r}  # buggy
    return update
result = chain(State, flush=flush).compile().invoke({{'x': {one!r}}})['x']
"""
    yield Case("clear-ignored", schema + source, empty)


def _defaults(style, kind, one, other):
    default = f"field(default_factory=lambda: {one!r})" if style == "dataclass" and kind[0] in "ld" else repr(one)
    source = f"""
{STYLES[style]}
    x: Annotated[{kind}, {REDUCERS[kind]}] = {default}
given = {{}}
pass  # buggy
result = chain(State, a=lambda s: {{'x': {other!r}}}).compile().invoke(given)['x']
"""
    yield Case("default-ignored", source, one | other if kind[0] == "d" else one + other, at=0)


def _reads(kind, empty, one):
    missing = """
def look(state):
    value = state['x']  # buggy
    return {'note': repr(value)}
result = chain(State, look=look).compile().invoke({'note': ''})['note']
"""
    yield Case("missing-field", _schema("keys", kind, is_marked=False) + missing, repr(empty))
    left = f"""
def look(state):
    return {{'note': 'old' if state.get('x') else 'fresh'}}
graph = kept(chain(State, look=look, write=lambda s: {{'x': {one!r}}}))
for turn in range(2):
    given = {{'note': 'next'}}
    pass  # buggy
    result = graph.invoke(given, config)['note']
"""
    yield Case("left-from-last-turn", _schema("keys", kind, is_marked=False) + left, "fresh")
    if kind in REDUCERS:
        reduced = _schema("keys", f"Annotated[{kind}, {REDUCERS[kind]}]", is_marked=False)
        yield Case("left-from-last-turn", reduced + left, "fresh")
    assigned = f"""
def change(state):
    new_value = {one!r}
    state['x'] = new_value  # buggy
result = chain(State, change=change).compile().invoke({{'note': ''}}).get('x')
"""
    yield Case("mutated-in-place", _schema("keys", kind, is_marked=False) + assigned, one)


def _doubles(style, kind, one, other):
    read, is_list = "s['x']" if style == "keys" else "s.x", kind.startswith("list")
    schema = _schema(style, f"Annotated[{kind}, operator.add]", is_marked=False)
    code = "list-doubled" if is_list else "value-doubled"
    own = f"""
def add(s):
    new_items = increase = {other!r}
    return {{'x': {read} + increase}}  # buggy
result = chain(State, add=add).compile().invoke({{'x': {one!r}}})['x']
"""
    yield Case(code, schema + own, one + other)
    handed_up = f"""
subgraph = chain(State, add=lambda s: {{'x': {other!r}}}).compile()
def node(state):
    pass  # buggy
node = subgraph  # buggy
result = chain(State, inner=node).compile().invoke({{'x': {one!r}}})['x']
"""
    yield Case(code, schema + handed_up, one + other)


# A type, a value that is not of it, and that value as the type.
MISFITS = [
    ("str", "AIMessage('hi')", "hi"),
    ("str", "['a', 'b']", "a\nb"),
    ("str", "3", "3"),
    ("int", "'3'", 3),
    ("float", "'0.5'", 0.5),
    ("bool", "'False'", False),
    ("list[str]", "'a'", ["a"]),
    ("dict", "'{\"a\": 1}'", {"a": 1}),
    ("int", "[3]", 3),
]


def _misfits(style):
    for kind, value, right in MISFITS:
        if style == "pydantic" and kind in ("int", "float", "bool") and value[0] == "'":
            continue  # Pydantic converts these on the way into a node
        source = f"""
def write(state):
    value = {value}
    return {{'x': value}}  # buggy
result = chain(State, write=write).compile().invoke({{'note': ''}})['x']
"""
        yield Case(
            "invalid-state" if style == "pydantic" else "wrong-type", _schema(style, kind, False) + source, right, 1
        )


def cases():
    """Each with a name."""
    for style in STYLES:
        for i, case in enumerate(_misfits(style)):
            yield f"{style}-{i}", case
        for kind, empty, one, other, both in TYPES:
            found = [*_merges(style, kind, one, other, both), *_declares(style, one)]
            if kind in REDUCERS:
                found += [*_clears(style, kind, empty, one), *_defaults(style, kind, one, other)]
            if REDUCERS.get(kind) == "operator.add":
                found += _doubles(style, kind, one, other)
            if style == "keys" and empty is not None:
                found += _reads(kind, empty, one)
            yield from ((f"{style}-{kind}", case) for case in found)
