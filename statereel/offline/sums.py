"""Reads a request to add numbers. Every word must be known: a skipped "squared" would make the sum wrong."""

import re
from dataclasses import dataclass
from decimal import Decimal

Number = int | float

_FLOAT_DIGITS = 15
# Not NFKC, which would turn 3² into 32.
_PLAIN_FORMS = str.maketrans("０１２３４５６７８９＋－−．＝？！：’", "0123456789+--.=?!:'")
_NUMBER = re.compile(
    r"-?(?:(?:[1-9][0-9]{0,2}(?:,[0-9]{3}){1,20}(?![0-9])|[1-9][0-9]{0,99}|0)(?:\.[0-9]+)?|(?<![a-z])\.[0-9]+)"
    r"(?:e[-+]?[0-9]{1,2})?"
)
# A decimal comma, a comma that may group thousands, a factorial.
_AMBIGUOUS = re.compile(r"[0-9],(?![0-9]{3}(?![0-9]))[0-9]|[0-9]，[0-9]{3}|[0-9]!")

# The grammar reads a prompt in lower case, with N for each number and no spaces.
_OPENING = (
    r"(?:hi|hello|hey|ok|okay|thanks|please|now|then|and|so|canyou|couldyou|wouldyou|tellme|giveme|helpme|"
    r"what(?:is|'s|s|does|do|about)|howmuchis|calculate|compute|workout|find|solve|do|use(?:the|your)calculator(?:to|for)?|"
    r"你好|请问|请|麻烦你?|帮我|帮忙|给我|告诉我|你能|能不能|现在|那么?|然后|用计算器|计算|算出?|求|一下|把|将|[,，:.。])*"
)
_CLOSING = (
    r"(?:please|thanks|thankyou|forme|equals?|equalto|makes?|is|what|(?:with|using)thecalculator|"
    r"的?结果|等于|是|得|为|多少|几|呢|吗|啊|呀|吧|谢谢|[=?!,，.。])*"
)
_PLUS = r"(?:plus|addedto|\+|再?加上?)"
_AND = rf"(?:,?and|,|，|、|和|与|跟|{_PLUS})"
_THAT = r"(?:that|this|it|the(?:result|total|sum|answer)|(?:刚才的?|这个)?结果)"
_SUM_OF = r"(?:add(?:up|together)?|(?:the)?(?:sum|total)(?:of|up)?|求和:?)"
_SUMMED = r"(?:(?:added)?together|intotal|相加|加起来|加在一起|之和|的总?和|一共|总共)"
_SUMS = [
    rf"N(?:(?:{_PLUS}|and)N)+",
    rf"{_SUM_OF}N(?:{_AND}N)+{_SUMMED}?",
    rf"N(?:{_AND}N)+{_SUMMED}",
    r"addNtoN",
]
_FOLLOW_UPS = [
    rf"addN(?:more)?(?:to{_THAT})?",
    rf"addN(?:{_AND}N)+to{_THAT}",
    rf"(?:{_THAT}[,，]?)?(?:{_PLUS}N)+",
    rf"N{_PLUS}{_THAT}",
]


@dataclass
class Sum:
    terms: list[Number]
    goes_on: bool
    """The terms are to be added to the last result."""


def read_sum(prompt: str) -> Sum | None:
    text = prompt.translate(_PLAIN_FORMS).lower()
    written = _NUMBER.findall(text)
    if _AMBIGUOUS.search(text) or not written or not _adds_exactly(written):
        return None
    shape = "".join(_NUMBER.sub("N", text).split())
    for forms in (_SUMS, _FOLLOW_UPS):
        if re.fullmatch(f"{_OPENING}(?:{'|'.join(forms)}){_CLOSING}", shape):
            return Sum([_value(number) for number in written], goes_on=forms is _FOLLOW_UPS)
    return None


def read_number(text: str) -> Number | None:
    """The number that is the whole of a text, such as a tool's result."""
    found = _NUMBER.fullmatch(text.strip())
    return _value(found[0]) if found else None


def _value(written: str) -> Number:
    digits = written.replace(",", "")
    return int(digits) if digits.lstrip("-").isdigit() else float(digits)


def _adds_exactly(written: list[str]) -> bool:
    """Whether a float has room for every digit, from the highest of any term to the lowest."""
    if all(isinstance(_value(number), int) for number in written):
        return True
    terms = [Decimal(number.replace(",", "")) for number in written]
    highest = max(term.adjusted() for term in terms)
    lowest = min(int(term.as_tuple().exponent) for term in terms)
    return highest - lowest < _FLOAT_DIGITS
