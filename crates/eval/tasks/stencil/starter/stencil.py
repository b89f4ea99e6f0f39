"""Fills in a template from standard input."""

import sys


def main() -> None:
    sys.stdout.write(sys.stdin.read())


if __name__ == "__main__":
    main()
