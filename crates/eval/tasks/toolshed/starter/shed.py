"""Tracks the loans of a shared tool shed."""

import sys


def main(arguments: list[str]) -> int:
    print(f"unknown command: {' '.join(arguments)}", file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
