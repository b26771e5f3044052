"""python -m tests.lab.operator, from the checkout, for the lab that LAB names."""

from __future__ import annotations

import argparse
import json

from ..lab import Lab
from . import RELEASES, Operator, crds
from .controller import Controller


def main() -> None:
    parser = argparse.ArgumentParser(description="The fake GPU Operator.")
    commands = parser.add_subparsers(dest="command", required=True)
    start = commands.add_parser(
        "start", help="package the charts, start the controller, and print the charts' directory"
    )
    start.add_argument("--install", choices=RELEASES, help="also install this release, with Helm alone")
    start.add_argument("--values", type=json.loads, default={}, help="its values, as JSON")
    start.add_argument("--workloads", action="store_true", help="then start the lab's workloads, and wait for them")
    commands.add_parser("define", help="add another product's CRDs").add_argument(
        "of", choices=("deckhouse", "prometheus")
    )
    commands.add_parser("control", help="be the controller")
    args = parser.parse_args()
    operator = Operator(Lab())
    if args.command == "control":
        Controller(operator).run()
    elif args.command == "define":
        operator.define(getattr(crds, args.of)())
    else:
        operator.start()
        if args.install:
            operator.install(args.install, args.values)
        if args.workloads:
            operator.lab.start_workloads()
        print(operator.charts)


main()
