"""Properties of a change to a request, on generated texts and histories."""

from hypothesis import given, settings
from hypothesis import strategies as st

from statereel.model.request_changes import RequestChange, changed_request, narrowed, rewrites_between
from statereel.model.request_parts import SYSTEM, RequestData, message_names

# Few pieces, so that lines repeat and one line stands inside another.
texts = st.lists(st.sampled_from(["a", "b", "ab", " ", "\n", "\n", "a\n", "\r\n"]), max_size=14).map("".join)


@settings(max_examples=300)
@given(texts, texts)
def test_the_rewrites_between_two_texts_give_the_edited_text_and_change_nothing_else(old, new):
    request = RequestData(
        [{"type": "system", "id": None, "content": old}, {"type": "human", "id": "h", "content": old}]
    )
    after = changed_request(request, [RequestChange(rewrites=rewrites_between(old, new, SYSTEM, 0))])
    assert [message["content"] for message in after.messages] == [new, old]
    whole = RequestChange(system=new)
    assert changed_request(request, [narrowed(whole, request)]).texts() == changed_request(request, [whole]).texts()


@st.composite
def histories(draw):
    """Draws turns whose call ids repeat from one turn to the next, with Anthropic's copies of the calls."""
    messages = []
    for turn in range(draw(st.integers(1, 4))):
        calls = [{"id": id, "name": "f", "args": {"turn": turn}} for id in "xyz"[: draw(st.integers(0, 3))]]
        said = [{"type": "text", "text": "Well."}] * (not calls or draw(st.booleans()))
        copies = [{"type": "tool_use", "id": call["id"], "name": "f", "input": call["args"]} for call in calls]
        messages.append({"type": "human", "content": "Hi"})
        messages.append({"type": "ai", "content": said + copies, "tool_calls": calls})
        results = [{"type": "tool", "content": str(turn), "tool_call_id": call["id"]} for call in calls]
        messages += draw(st.permutations(results))
    return [message | {"id": f"m{number}" if draw(st.booleans()) else None} for number, message in enumerate(messages)]


@settings(max_examples=150)
@given(histories(), st.data())
def test_dropping_keeps_calls_and_results_paired(messages, data):
    named = dict(zip(message_names(messages), messages, strict=True))
    dropped = data.draw(st.lists(st.sampled_from(list(named)), max_size=4))
    after = changed_request(RequestData(messages), [RequestChange(drop_messages=dropped)]).messages
    calls = [(call["id"], str(call["args"]["turn"])) for item in after for call in item.get("tool_calls", ())]
    assert sorted(calls) == sorted((item["tool_call_id"], item["content"]) for item in after if item["type"] == "tool")
    for item in (item for item in after if item["type"] == "ai"):
        assert item["content"], "a provider rejects an empty message"
        assert [part["id"] for part in item["content"] if "id" in part] == [call["id"] for call in item["tool_calls"]]
    for name, message in named.items():
        if name in dropped or message["type"] == "human":
            assert any(item is message for item in after) == (name not in dropped)
