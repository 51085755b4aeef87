"""Opens a text that holds conversations or states: JSON, JSON Lines, printed output or a notebook.

`documents` and `printed_text` turn the text into data, `conversation_search` finds what that data holds, and
`conversations` and `state_lists` build the runs.
"""

from collections import Counter
from typing import Any

from statereel.errors import Refused
from statereel.importers.conversation_search import Found, Search, across_cells
from statereel.importers.conversations import conversation_run
from statereel.importers.documents import decoded, note_skipped, placed_documents, without_fence
from statereel.importers.message_formats import pair_results
from statereel.importers.printed_text import is_notebook, is_printed, notebook_values, printed_values
from statereel.importers.state_lists import state_runs
from statereel.model import json_text
from statereel.model.run import Run

_MOST_KEYS = 8
EXPECTED = (
    "statereel opens a SqliteSaver database, a .reel, printed messages or states, a notebook's output, and JSON or "
    "JSON Lines that hold a list of states or messages in LangChain, OpenAI, Anthropic, Gemini or ShareGPT form, such "
    'as [{"role": "user", "content": "Hi"}].'
)


def read_conversations(text: str, name: str, skipped: Counter[str], notes: list[str]) -> list[Run]:
    """Returns a run for each conversation, and for each list of states, in a file's text.

    `skipped` names what could not be read, and `notes` gains remarks for the user. Raises Refused if there is neither.
    """
    found, contents = _search(without_fence(text), name, skipped, notes)
    runs = [run for states in found.state_lists for run in state_runs(name, states, notes)]
    for conversation in found.conversations:
        steps = [step for step in conversation.steps if step.message]
        messages = [step.message for step in steps if step.message]
        if pair_results(messages):
            notes.append("Tool results with no call id were matched to their calls by the tool's name and by order.")
        for step, message in zip(steps, messages, strict=True):
            step.message = message
        runs.append(conversation_run(name, conversation))
    if not runs:
        raise Refused(" ".join([f"{name} holds no messages or list of states.", contents, *notes[-1:], EXPECTED]))
    note_skipped(skipped, "item that is not a message", found.strays)
    return runs


def _search(text: str, name: str, skipped: Counter[str], notes: list[str]) -> tuple[Found, str]:
    """Returns what a text holds, and a sentence that describes the text in case that is nothing."""
    printed = Search(name, notes, is_printed=True)
    if is_printed(text):
        return printed.in_items(printed_values(text, name, skipped, notes)), "It looks like printed Python values."
    try:
        documents = placed_documents(text, name, skipped, notes)
    except json_text.Malformed as error:
        is_a_log = not text.lstrip().startswith(("{", "[")) or text.lstrip()[1:2].isalnum()  # such as "[INFO] {…}"
        if is_a_log and (found := printed.in_items(printed_values(text, name, skipped, notes))).conversations:
            return found, ""
        raise Refused(f"{error} {EXPECTED}") from None
    first, search = decoded(documents[0].value), Search(name, notes)
    if len(documents) > 1:
        contents = f"It has {len(documents):,} JSON documents, and the first is {_shape(first)}."
        return search.in_items(documents), contents
    if is_notebook(first):
        cells = [printed.in_items(values) for values in notebook_values(first, name, skipped, notes)]
        return across_cells(cells), "It is a notebook, of which only the saved output is read. Run it and save it."
    return search.in_document(first), f"Its JSON is {_shape(first)}."


def _shape(value: Any, depth: int = 0) -> str:
    """Describes a JSON value by its kind and keys. It quotes no values, which may be private."""
    if isinstance(value, dict):
        keys = ", ".join(json_text.brief(key, 40) for key in list(value)[:_MOST_KEYS])
        more = f" and {len(value) - _MOST_KEYS:,} more" if len(value) > _MOST_KEYS else ""
        return f"an object with the key{'s' * (len(value) > 1)} {keys}{more}" if value else "an empty object"
    if isinstance(value, list):
        first = f", starting with {_shape(value[0], depth + 1)}" if value and depth < 2 else ""
        return f"a list of {len(value):,} item{'s' * (len(value) > 1)}{first}" if value else "an empty list"
    return (
        "a string" if isinstance(value, str) else "a number" if type(value) in (int, float) else json_text.dumps(value)
    )
