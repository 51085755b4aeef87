"""The Reducers page's examples. Each is an old value and a write that show one rule of add_messages."""

from dataclasses import dataclass

_CHAT = '[\n    HumanMessage("Hi", id="1"),\n    AIMessage("Hello", id="2"),\n]'


@dataclass
class Preset:
    write: str
    old: str = _CHAT
    openai_format: bool = False
    has_own_classes: bool = False


PRESETS = {
    "A new id, or none, appends": Preset(
        '[\n    HumanMessage("With an id", id="3"),\n    HumanMessage("With none", id=None),\n]'
    ),
    "A known id replaces, even with another type": Preset('[SystemMessage("Be brief", id="1")]'),
    "The same id twice in one write: the last wins": Preset(
        '[\n    AIMessage("First", id="2"),\n    AIMessage("Last", id="2"),\n]'
    ),
    "RemoveMessage removes": Preset('[RemoveMessage(id="1")]'),
    "RemoveMessage with an unknown id raises": Preset('[RemoveMessage(id="9")]'),
    "Remove, then add the same id: it keeps its place": Preset(
        '[\n    RemoveMessage(id="1"),\n    HumanMessage("Back", id="1"),\n]'
    ),
    "Add, then remove the same id: it is gone": Preset(
        '[\n    HumanMessage("Brief", id="3"),\n    RemoveMessage(id="3"),\n]'
    ),
    "REMOVE_ALL_MESSAGES keeps only what follows it": Preset(
        '[\n    AIMessage("Lost", id="3"),\n    RemoveMessage(id=REMOVE_ALL_MESSAGES),\n'
        '    AIMessage("Kept", id="4"),\n]'
    ),
    "Text, a tuple and a dict are converted": Preset(
        '[\n    "Text",\n    ("ai", "A tuple"),\n    {"role": "user", "content": "A dict"},\n]'
    ),
    "A list of role and text is two human messages": Preset('["ai", "text"]'),
    "Empty ids collide, and a number becomes text": Preset(
        '[\n    AIMessage("One", id=""),\n    AIMessage("Two", id=""),\n    AIMessage("Was the number 7", id=7),\n]'
    ),
    'format="langchain-openai" and ids': Preset('[AIMessage("Edited", id="2")]', openai_format=True),
    "Overwrite goes around a reducer": Preset('Overwrite([AIMessage("Only this", id="3")])'),
    "Numbers": Preset("1", "1"),
}
