"""Tracks the loans of a shared tool shed."""

from __future__ import annotations

import json
import os
import sys
from datetime import date, timedelta

STORE = "shed.json"
USAGE, UNKNOWN, FORBIDDEN = 2, 3, 4
SUNDAY = 6


def require(holds: object, status: int, reason: str) -> None:
    if not holds:
        print(reason, file=sys.stderr)
        sys.exit(status)


def day(text: str) -> str:
    try:
        is_date = date.fromisoformat(text).isoformat() == text
    except ValueError:
        is_date = False
    require(is_date, USAGE, f"{text} is not a date")
    return text


def due_after(start: str, days: int) -> str:
    due = date.fromisoformat(start) + timedelta(days)
    due += timedelta(due.weekday() == SUNDAY)
    return due.isoformat()


class Shed:
    def __init__(self, saved: dict) -> None:
        self.tools: dict[str, dict] = saved.get("tools", {})
        self.loans: list[dict] = saved.get("loans", [])
        self.debts: dict[str, int] = saved.get("debts", {})

    def tool(self, name: str) -> dict:
        require(name in self.tools, UNKNOWN, f"there is no {name}")
        return self.tools[name]

    def open_loan(self, name: str) -> dict | None:
        self.tool(name)
        return next((loan for loan in self.loans if loan["tool"] == name and not loan["returned"]), None)

    def running_loan(self, name: str) -> dict:
        loan = self.open_loan(name)
        require(loan, FORBIDDEN, f"{name} is in")
        return loan or {}

    def add(self, name: str, fee: str) -> list[str]:
        require(fee.isascii() and fee.isdigit(), USAGE, f"{fee} is not a fee")
        require(name not in self.tools, FORBIDDEN, f"{name} is here already")
        self.tools[name] = {"fee": int(fee), "held": None, "loans": 0}
        return [f"added {name}"]

    def stock(self) -> list[str]:
        names = sorted(self.tools)
        return [f"{name} {self.tools[name]['fee']} {'out' if self.open_loan(name) else 'in'}" for name in names]

    def lend(self, name: str, member: str, when: str) -> list[str]:
        due, tool = due_after(day(when), 10), self.tool(name)
        holding = sum(loan["member"] == member and not loan["returned"] for loan in self.loans)
        require(not self.open_loan(name), FORBIDDEN, f"{name} is out")
        require(holding < 2, FORBIDDEN, f"{member} holds too many tools")
        require(tool["held"] in (None, member), FORBIDDEN, f"{name} is reserved")
        require(self.debts.get(member, 0) <= 500, FORBIDDEN, f"{member} owes too much")
        tool.update(held=None, loans=tool["loans"] + 1)
        self.loans.append({"tool": name, "member": member, "lent": when, "due": due, "returned": None})
        return [f"{name} due {due}"]

    def take_back(self, name: str, when: str) -> list[str]:
        returned, loan = date.fromisoformat(day(when)), self.running_loan(name)
        require(when >= loan["lent"], FORBIDDEN, "that is before the loan")
        loan["returned"] = when
        fine = max(0, (returned - date.fromisoformat(loan["due"])).days - 2) * self.tool(name)["fee"]
        self.debts[loan["member"]] = self.debts.get(loan["member"], 0) + min(fine, 900)
        return [f"returned {name}"]

    # No longer a command; the workspaces of the stages before the revision are made from this file too.
    def renew(self, name: str) -> list[str]:
        loan = self.running_loan(name)
        require(not loan.get("renewed"), FORBIDDEN, "a loan is renewed once")
        loan.update(due=due_after(loan["due"], 6), renewed=True)
        return [f"{name} due {loan['due']}"]

    def fines(self, member: str) -> list[str]:
        return [f"{member} owes {self.debts.get(member, 0)}"]

    def report(self, when: str) -> list[str]:
        day(when)
        loans = [loan for loan in self.loans if loan["lent"] <= when < (loan["returned"] or "~")]
        loans.sort(key=lambda loan: loan["tool"])
        loans.sort(key=lambda loan: loan["due"], reverse=True)
        lines = [f"{loan['tool']} {loan['member']} {loan['due']}" + " !" * (loan["due"] < when) for loan in loans]
        return [*lines, f"open: {len(loans)}"]

    def reserve(self, name: str, member: str) -> list[str]:
        require(not self.tool(name)["held"], FORBIDDEN, f"{name} is reserved already")
        self.tool(name)["held"] = member
        return [f"{name} held for {member}"]

    def pardon(self, member: str) -> list[str]:
        debt = self.debts.get(member, 0)
        self.debts[member] = debt - debt // 3
        return self.fines(member)

    def retire(self, name: str) -> list[str]:
        require(not self.open_loan(name), FORBIDDEN, f"{name} is still out")
        return [f"retired {name} after {self.tools.pop(name)['loans']} loans"]

    def export(self) -> list[str]:
        return [";".join([loan["tool"], loan["member"], loan["lent"], loan["returned"] or "-"]) for loan in self.loans]


COMMANDS = {
    "add": Shed.add,
    "list": Shed.stock,
    "lend": Shed.lend,
    "return": Shed.take_back,
    "fines": Shed.fines,
    "report": Shed.report,
    "reserve": Shed.reserve,
    "pardon": Shed.pardon,
    "retire": Shed.retire,
    "export": Shed.export,
}


def main(arguments: list[str]) -> None:
    require(arguments and arguments[0] in COMMANDS, USAGE, "unknown command")
    command, values = COMMANDS[arguments[0]], [value.lower() for value in arguments[1:]]
    require(len(values) == command.__code__.co_argcount - 1, USAGE, "wrong number of arguments")
    shed = Shed({})
    if os.path.exists(STORE):
        with open(STORE, encoding="utf-8") as file:
            shed = Shed(json.load(file))
    lines = command(shed, *values)
    with open(STORE, "w", encoding="utf-8") as file:
        json.dump(vars(shed), file)
    sys.stdout.writelines(f"{line}\n" for line in lines)


if __name__ == "__main__":
    main(sys.argv[1:])
