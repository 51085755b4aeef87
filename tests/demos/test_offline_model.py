"""The demos' rule-based model: it greets, it recalls, and it adds rightly or not at all."""

import random
from fractions import Fraction

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

import statereel
from statereel.demos import calculator, edit_history, greeter
from statereel.offline import OfflineModel
from tests.support.graphs import last, said

ADDER = OfflineModel().bind_tools([calculator.calculator])
GREETERS = [greeter.graph(), edit_history.graph()]


def answer(*prompts):
    """The model's last words, with the calculator's work done between its replies."""
    messages = []
    for prompt in prompts:
        messages += [HumanMessage(prompt)]
        while (reply := ADDER.invoke(messages)).tool_calls:
            (call,) = reply.tool_calls
            messages += [reply, ToolMessage(str(calculator.calculator.func(**call["args"])), tool_call_id=call["id"])]
        messages += [reply]
    return reply.text


def total_in(text):
    if "beyond me" in text or "我能做加法" in text:
        return None
    return Fraction(text.split()[-1].rstrip(".。"))


def chat(graph, *prompts, messages=()):
    for prompt in prompts:
        messages = graph.invoke({"messages": [*messages, ("user", prompt)]}, context={"user_name": "小明"})["messages"]
    return messages


@pytest.mark.parametrize(
    ("prompts", "expected"),
    [
        (["算一下 12 加 8"], "12 加 8 等于 20。"),
        (["请问１２＋８等于多少？"], "12 加 8 等于 20。"),
        (["求 1，2，3 的和"], "1 加 2 加 3 等于 6。"),
        (["add -1.5 and 1,000"], "-1.5 plus 1000 is 998.5."),
        (["Hi, can you add 3 to 4 for me?"], "3 plus 4 is 7."),
        (["1+2+3="], "1 plus 2 plus 3 is 6."),
        (["1e3 + .5"], "1000.0 plus 0.5 is 1000.5."),
        (["12 plus 8", "Add 5 and 6 to that."], "20 plus 5 plus 6 is 31."),
        (["12 plus 8", "再加 5 呢？"], "20 加 5 等于 25。"),
    ],
)
def test_it_adds(prompts, expected):
    assert answer(*prompts) == expected


@pytest.mark.parametrize(
    "prompt",
    [
        *["7 x 6 + 2", "10% of 50 plus 3", "2 plus 3 squared", "3,5 plus 1,5", "add 3,5 and 1,5", "2 + 3²", "2 + 3!"],
        *[
            "12-8",
            "1 000 + 2",
            "1.000.000 + 1",
            "0,500 + 1",
            "1，500 和 2 的和",
            "two plus 3 plus 4",
            "1e30 + 1",
            "007 + 1",
        ],
        *[
            "Do not add 2 and 3",
            "Is 2 plus 2 5?",
            "Add 5 to that.",
            "2 plus 3. 4 plus 5.",
            "写一首诗",
            "9" * 5000 + "+1",
        ],
    ],
    ids=lambda prompt: prompt[:30],
)
def test_it_declines_and_says_what_it_can_do(prompt):
    assert total_in(answer(prompt)) is None


ENGLISH = {
    "sums": [("What is {}?", " plus "), ("{}", "+"), ("{} =", " + "), ("Add {}.", " and "), ("the sum of {}", ", ")],
    "terms": {
        "{} squared": lambda n: n * n,
        "{}²": lambda n: n * n,
        "half of {}": lambda n: n / 2,
        "10% of {}": lambda n: n / 10,
        "{}%": lambda n: n / 100,
        "7 x {}": lambda n: 7 * n,
        "3({})": lambda n: 3 * n,
        "{}k": lambda n: 1000 * n,
        "{} million": lambda n: 10**6 * n,
        "{} dozen": lambda n: 12 * n,
        "negative {}": lambda n: -n,
        "{} less 4": lambda n: n - 4,
        "{}-4": lambda n: n - 4,
        "{} – 4": lambda n: n - 4,
        "{} over 4": lambda n: n / 4,
        "{} and a half": lambda n: n + Fraction(1, 2),
        "{},5": lambda n: n + Fraction(1, 2),
        "{} 000": lambda n: 1000 * n,
        "{} plus seven": lambda n: n + 7,
    },
    "wholes": {"Double {}": lambda n: 2 * n, "{} Then halve it.": lambda n: n / 2},
}
CHINESE = {
    "sums": [
        ("算一下 {}", " 加 "),
        ("{}等于多少？", "加上"),
        ("请帮我计算{}", "＋"),
        ("{}的和是多少", "和"),
        ("把{}加起来", "、"),
    ],
    "terms": {
        "{}的平方": lambda n: n * n,
        "{}的一半": lambda n: n / 2,
        "百分之{}": lambda n: n / 100,
        "{}万": lambda n: 10_000 * n,
        "{}千5": lambda n: 1000 * n + 500,
        "负{}": lambda n: -n,
        "{}的3倍": lambda n: 3 * n,
        "3个{}": lambda n: 3 * n,
        "{}去掉4": lambda n: n - 4,
        "4分之{}": lambda n: n / 4,
        "{}点5": lambda n: n + Fraction(1, 2),
        "{}加七": lambda n: n + 7,
    },
    "wholes": {"{}，再翻倍": lambda n: 2 * n, "{}，然后取相反数": lambda n: -n},
}


def generated(chance, language):
    """A prompt, its true value, and whether it is a plain sum."""
    terms = []
    for _ in range(chance.randint(2, 4)):
        whole = chance.randint(-(10 ** chance.randint(1, 7)), 10**5)
        text = chance.choice([str(whole), f"{whole:,}", f"{whole}.{chance.randint(0, 99)}"])
        terms.append((text, Fraction(text.replace(",", ""))))
    twist = chance.choice([None, "terms", "terms", "wholes"])
    if twist:
        form, apply = chance.choice(list(language[twist].items()))
    if twist == "terms":
        number = chance.randint(2, 999)
        terms[chance.randrange(len(terms))] = (form.format(number), apply(Fraction(number)))
    frame, joint = chance.choice(language["sums"])
    prompt, value = frame.format(joint.join(text for text, _ in terms)), sum(value for _, value in terms)
    if twist == "wholes":
        prompt, value = form.format(prompt), apply(value)
    return prompt, value, twist is None


@pytest.mark.parametrize("language", [ENGLISH, CHINESE], ids=["English", "Chinese"])
def test_a_generated_sum_is_right_and_a_near_sum_is_right_or_declined(language):
    chance = random.Random(7)
    for _ in range(1500):
        prompt, value, is_plain = generated(chance, language)
        total = total_in(answer(prompt))
        if is_plain or total is not None:
            assert total == pytest.approx(value, rel=0, abs=1e-6), prompt  # the tool adds floats


def test_an_edited_call_in_a_longer_sum_is_reported_as_it_was_made():
    run = statereel.run("calculator", prompt="1 + 2 + 3")
    request = run.snapshots[3].values["messages"][-1]
    request["tool_calls"][0]["args"]["a"] = 100
    assert said(last(run.edit({"messages": [request]}, at=3).invoke()))[-1] == "100 plus 3 is 103."


@pytest.mark.parametrize(
    "prompt",
    [
        *[
            "请给当前用户一句祝福语。",
            "请给当前用户送上一句祝福语。",
            "随便说点什么",
            "不管是谁，都送上祝福",
            "谁登录了就祝福谁",
        ],
        *["看看当前用户是谁，然后祝福他", "你是谁？", "Say something nice", "Greet the user who is logged in", "42"],
        *["Greet the user who was greeted before", "Who is logged in? Greet them.", "Greet whoever is here"],
        *["What a day! Use my name.", "Who are you?", "Find out who I am and say hello", "Hi, 小红 here"],
    ],
)
def test_any_other_prompt_gets_a_greeting(prompt):
    for graph in GREETERS:
        for prompts in ([prompt], ["Hello", prompt]):
            assert chat(graph, *prompts)[-1].text in ("Have a good day, 小明!", "祝你愉快，小明！")


@pytest.mark.parametrize(
    "question",
    [
        *[
            "刚才祝福的是哪个用户？",
            "你问候了谁",
            "刚才那句祝福是送给谁的？",
            "你在跟哪位打招呼？",
            "被祝福的用户叫什么名字？",
        ],
        *["刚才的祝福，是给谁的？", "Who was greeted?", "Which user did you just greet?", "Tell me who you greeted."],
        *["What was the name of the user you greeted?", "To whom did you say hello?", "Who was that greeting for?"],
    ],
)
def test_a_question_about_who_was_greeted_is_answered_from_the_messages(question):
    known, unknown = ("I greeted 小明.", "I do not know") if question.isascii() else ("我问候了小明。", "我不知道")
    for graph in GREETERS:
        assert chat(graph, "请送上祝福", question)[-1].text == known
        nameless = [HumanMessage("Hi, greet me"), HumanMessage("你好，请送上祝福"), AIMessage("Done.")]
        assert chat(graph, question, question, messages=nameless)[-1].text.startswith(unknown)


@pytest.mark.parametrize("question", ["What is my name?", "Who was that?", "我叫什么？", "是哪个用户？"])
def test_a_question_about_the_name_gets_a_greeting_first_and_the_name_afterwards(question):
    assert chat(GREETERS[0], question)[-1].text in ("Have a good day, 小明!", "祝你愉快，小明！")
    assert chat(GREETERS[0], "Hello", question)[-1].text in ("I greeted 小明.", "我问候了小明。")
