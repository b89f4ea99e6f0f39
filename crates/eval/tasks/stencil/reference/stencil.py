"""Fills in a template from standard input."""

from __future__ import annotations

import re
import sys

USAGE, MISSING, FAULT, UNUSED = 2, 3, 4, 7
OPTIONS = ["--names", "--number", "--strict"]
TOKEN = re.compile(r"\\<<|<<(.*?)>>|<<")


def require(holds: object, status: int, reason: str) -> None:
    if not holds:
        print(reason, file=sys.stderr)
        sys.exit(status)


def whole(text: str) -> int:
    require(re.fullmatch(r"-?[0-9]+", text), FAULT, f"{text} is not a whole number")
    return int(text)


def loud(value: str, _: str) -> str:
    return value.upper().replace(" ", "_")


def pad(value: str, width: str) -> str:
    return value.rjust(whole(width), ".")


def otherwise(value: str, text: str) -> str:
    return text if value in ("", "-") else value


# No longer a filter; the workspaces of the stages before the revision are made from this file too.
def flip(value: str, _: str) -> str:
    return " ".join(reversed(value.split()))


def money(value: str, _: str) -> str:
    units, cents = divmod(abs(whole(value)), 100)
    amount = f"{units:,}.{cents:02}".replace(",", "'")
    return f"{amount} CR" if whole(value) < 0 else amount


def series(value: str, _: str) -> str:
    items = list(dict.fromkeys(item.strip() for item in value.split(",") if item.strip()))
    return " & ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def clip(value: str, width: str) -> str:
    excess = len(value) - whole(width)
    return "~" + value[excess + 1 :] if excess > 0 else value


FILTERS = {
    "loud": loud,
    "pad": pad,
    "or": otherwise,
    "money": money,
    "series": series,
    "clip": clip,
}


def parts(slot: str) -> list[str]:
    return slot.strip().split("|")


def fill(token: re.Match[str], values: dict[str, str]) -> str:
    if token[0].startswith("\\"):
        return "<<"
    require(token[1] is not None, FAULT, "a slot is not closed")
    name, *steps = parts(token[1])
    require(name in values or any(step.startswith("or:") for step in steps), MISSING, f"{name} has no value")
    value = values.get(name, "")
    for step in steps:
        kind, _, argument = step.partition(":")
        require(kind in FILTERS, FAULT, f"there is no filter {kind}")
        value = FILTERS[kind](value, argument)
    return value


def main(arguments: list[str]) -> None:
    options: set[str] = set()
    while arguments and arguments[0] in OPTIONS:
        options.add(arguments.pop(0))
    values: dict[str, str] = {}
    for argument in arguments:
        name, equals, value = argument.partition("=")
        require(equals and not name.startswith("--"), USAGE, f"bad argument {argument}")
        values.setdefault(name, value)

    template = "".join(line for line in sys.stdin if not line.startswith("%%"))
    names = list(dict.fromkeys(parts(token[1])[0] for token in TOKEN.finditer(template) if token[1]))
    require("--strict" not in options or set(values) <= set(names), UNUSED, "a value is not used")
    if "--names" in options:
        print("+".join(names))
        return
    lines = TOKEN.sub(lambda token: fill(token, values), template).splitlines(keepends=True)
    if "--number" in options:
        lines = [f"{10 * number}: {line}" for number, line in enumerate(lines, 1)]
    sys.stdout.writelines(lines)


if __name__ == "__main__":
    main(sys.argv[1:])
