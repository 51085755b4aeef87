"""Text that looks like a key or a password."""

import re
from typing import Any

MASK = "[masked]"
_NAMES = (
    r"api[_-]?key|apikey|secret(?:[_-]?(?:access[_-]?)?key)?|passw(?:or)?d|pwd|(?:access|auth|refresh|api|bot|"
    r"session)[_-]?token|private[_-]?key|authorization"
)
_SECRET_KEY = re.compile(rf"(?:.*[_. -])?(?:{_NAMES}|token)", re.IGNORECASE)
# In each pattern the first group is what goes.
_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"(?<![A-Za-z0-9])((?:sk|pk|rk)[-_](?=[\w-]{0,200}?[\dA-Z])[\w-]{16,})",
        r"(?<![A-Za-z0-9])((?:gh[pousr]_|github_pat_|glpat-|hf_|lsv2_|gsk_|tvly-|xox[abprs]-|AIza)[\w-]{16,})",
        r"(?<![A-Za-z0-9])((?:AKIA|ASIA)[A-Z0-9]{16})",
        r"(?<![\w-])(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,})",
        r"(-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]*PRIVATE KEY-----|$))",
        r"\bBearer\s+([\w.~+/=-]{12,})",
        r"://[^\s:/@]{0,100}:([^\s/@]{1,200})@",
        rf"(?i)(?<![a-z])(?:{_NAMES})\\?[\"']?\s*[:=]\s*\\?[\"']?(?!Bearer\b|\[masked\])([^\s\"',;&\\)}}\]]{{4,}})",
        r"(?i)(?:\bpassword is|密码[是为：])\s*[\"']?(?=[!-~]{0,60}\d)([!#-&(-+\--~]{4,})",
    )
]


def is_secret_name(key: str | None) -> bool:
    return bool(key and len(key) < 100 and _SECRET_KEY.fullmatch(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key)))


def secrets_in(value: Any, key: str | None = None) -> set[str]:
    if isinstance(value, dict):
        return {secret for name, part in value.items() for secret in (*secrets_in(part, name), *secrets_in(name))}
    if isinstance(value, list):
        return {secret for part in value for secret in secrets_in(part, key)}
    if not isinstance(value, str):
        return set()
    named = {value} if is_secret_name(key) and len(value) >= 4 and value != MASK else set()
    return named | {match[1] for pattern in _PATTERNS for match in pattern.finditer(value)}
