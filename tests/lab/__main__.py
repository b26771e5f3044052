"""The command line behind `tests/lab/ctl` and `tests/lab/run`."""

from __future__ import annotations

import argparse
import os
import sys

from . import Lab, LabError, obstacle


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tests/lab/ctl", description="Control the lab that $LAB names.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("check", help="say whether this machine can run the lab")
    up = commands.add_parser("up", help="boot a fresh lab")
    up.add_argument("--api-only", action="store_true", help="the control plane, without nodes")
    commands.add_parser("down", help="remove the lab")
    run = commands.add_parser("run", help="run a program in the lab's network")
    run.add_argument("argv", nargs=argparse.REMAINDER)
    return parser


def main() -> None:
    args = _parser().parse_args()
    if reason := obstacle():
        raise LabError(reason)
    lab = Lab()
    if args.command == "up":
        lab.up(api_only=args.api_only)
    elif args.command == "down":
        lab.down()
    elif args.command == "run":
        with lab.network():
            os.execvpe(args.argv[0], args.argv, lab.environment())


if __name__ == "__main__":
    try:
        main()
    except LabError as error:
        sys.exit(f"lab: {error}")
