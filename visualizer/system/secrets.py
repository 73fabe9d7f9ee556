"""Take passwords, keys and the user's name out of what is stored or shown."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

HIDDEN = "[hidden"
# What stands before the host of an address. A port or a checkpoint's number is no part of that.
_LOGIN = re.compile(
    r"(?<=://)(?:[^/\s]*@|[^/@\s:]+:(?!\d+[/?])[^@\s]*@)(?!(?:\d+|last|best|all)(?:::|\s|$))"
    r"|(?<![^\s=])[^\s/:@=]+:[^\s/@]+@(?=[\w.-]+/)"
)
_ASSIGNMENT = re.compile(
    r"""(?P<start>--(?P<flag>[\w-]+)\s+(?!-)|(?<![\w.-])(?P<key>[\w.-]+)["']?\s*[=:]\s*)"""
    r"""(?=(?P<value>\[hidden[ \d]*\]|"[^"]*"|'[^']*'|(?:Bearer |Basic )?[^\s"'&;,)}]+))"""
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_ALWAYS = re.compile(r"passw(or)?d|passphrase|credential|authorization|apikey|webhook|cookie$")
_AS_LAST_WORD = {"pw", "pwd", "pass", "secret", "token", "auth", "sig", "signature", "bearer"}
_BEFORE_KEY = {"api", "access", "private", "secret", "license", "licence", "account", "auth"}
# Keys that services hand out, whatever they are called: a known start, or a long random stretch.
_ISSUED = re.compile(
    r"\b(?:sk|pk|ghp|gho|github_pat|glpat|hf|xox[a-z])[-_](?=[\w-]*[A-Z\d])[\w-]{7,}"
    r"|\b(?:AKIA|ASIA)[A-Z\d]{16}\b|-----BEGIN [A-Z ]*PRIVATE KEY-----[^\"]*"
    r"|(?<![A-Za-z\d])(?=(?:[A-Za-z]*\d){3})(?=(?:\d*[A-Za-z]){3})[A-Za-z\d]{24,}"
)
_HOME = re.compile(r"""(?i)(?<![\w.~])(?:[A-Z]:)?[/\\]+(?:home|Users)[/\\]+[^/\\'",;:]+""")


def names_secret(key: str) -> bool:
    """Tell whether a setting of this name holds a secret. `num_tokens` and `obs_key` do not."""
    words = [each.lower() for each in _WORD.findall(key)]
    if not words:
        return False
    is_key = words[-1] in ("key", "keys", "id") and not _BEFORE_KEY.isdisjoint(words)
    is_key = is_key and "key" in "".join(words)
    return is_key or words[-1] in _AS_LAST_WORD or bool(_ALWAYS.search("".join(words)))


def without_logins(text: str, instead: str = "") -> str:
    """Return `text` without the user and the password of any address in it."""
    return _LOGIN.sub(instead, text) if "@" in text else text


class Cleaner:
    """Hides secrets. Different secrets of one name get different numbers, so labels stay apart."""

    def __init__(self) -> None:
        self._seen: dict[str, list[str]] = defaultdict(list)

    def label(self, text: str) -> str:
        """Return a text without logins, and without the value of anything like `token=...`."""
        text, parts, end = without_logins(text), [], 0
        for match in _ASSIGNMENT.finditer(text):
            key, value = match["flag"] or match["key"], match["value"]
            is_in_query = text[: match.start()].endswith(("?", "&"))
            is_secret = names_secret(key) or (is_in_query and key == "key")
            if match.start() >= end and is_secret and not _is_small_number(value):
                quote = value[0] if value[0] in "\"'" else ""
                parts += [
                    text[end : match.end()],
                    quote,
                    self._hide(key, value.strip(quote)),
                    quote,
                ]
                end = match.end() + len(value)
        return "".join([*parts, text[end:]])

    def labels(self, value: Any) -> Any:
        """Return JSON data with each text in it cleaned as a label."""
        if isinstance(value, Mapping):
            return {self.label(key): self.labels(part) for key, part in value.items()}
        if isinstance(value, list):
            return list(map(self.labels, value))
        return self.label(value) if isinstance(value, str) else value

    def setting(self, value: Any, key: str = "") -> Any:
        """Return the JSON data of a user's setting, without secrets and without their name."""
        if isinstance(value, Mapping):
            inner = ((name, key if names_secret(key) else name) for name in value)
            return {self.label(name): self.setting(value[name], own) for name, own in inner}
        if isinstance(value, list):  # A value may follow its name, as in ["--token", "..."].
            names = (each if isinstance(each, str) else "" for each in ["", *value])
            keys = (name if name.startswith("-") or len(value) == 2 else "" for name in names)
            pairs = zip(value, keys, strict=False)
            return [self.setting(each, own if names_secret(own) else key) for each, own in pairs]
        is_text = isinstance(value, str)
        if names_secret(key) and (is_text or type(value) is int) and not _is_small_number(value):
            return self._hide(key, str(value))
        if not is_text:
            return value
        text = _ISSUED.sub(lambda match: self._hide(key, match[0]), self.label(value))
        return without_home(text)

    def alternatives(self, values: Iterable[Any], key: str) -> list[Any]:
        """Clean the values that one setting takes. Those that differ still differ afterwards."""
        pairs = [(each, self.setting(each, key)) for each in values]
        is_merged = len({repr(each) for _, each in pairs}) < len({repr(each) for each, _ in pairs})
        return [
            self._hide(key, str(raw)) if is_merged and raw != new else new for raw, new in pairs
        ]

    def _hide(self, key: str, secret: str) -> str:
        if secret.startswith(HIDDEN):
            return secret
        seen = self._seen[key.rpartition(".")[2]]
        if secret not in seen:
            seen.append(secret)
        return f"{HIDDEN} {seen.index(secret) + 1}]" if seen.index(secret) else f"{HIDDEN}]"


def _is_small_number(value: object) -> bool:
    """Tell whether a value is a game's setting, such as `token=3`, although its name is odd."""
    return bool(re.fullmatch(r"(?i)-?\d{0,3}(\.\d+)?|true|false|none|null", str(value)))


def without_home(text: str) -> str:
    """Return `text` with a tilde for each home folder, which tells the user's name."""
    return _HOME.sub("~", text)


def slow_hash(value: Any, salt: Any) -> str:
    """Return a short hash of JSON data. It tells a change, and makes guessing a password costly."""
    content, own = (json.dumps(each, sort_keys=True).encode() for each in (value, salt))
    return hashlib.pbkdf2_hmac("sha256", content, own, 200_000, 4).hex()
