"""The command line behind `tests/lab/ctl` and `tests/lab/run`."""

from __future__ import annotations

import argparse
import os
import signal
import sys
from pathlib import Path

from . import Lab, LabError, obstacle, scenario
from .faults import FAULTS
from .kinds import KINDS
from .lab import CHECKOUT, LAB_FAULTS, LABS


def _node_and_kind(text: str) -> tuple[str, str]:
    name, _, kind = text.partition("=")
    return name, kind or "outdated"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tests/lab/ctl", description="Control the lab that $LAB names.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("check", help="say whether this machine can run the lab")
    commands.add_parser("list", help="name the labs on this machine")
    up = commands.add_parser("up", help="boot a fresh lab", epilog=f"Kinds: {', '.join(KINDS)}.")
    up.add_argument("nodes", nargs="*", metavar="NAME=KIND", type=_node_and_kind, help="default: three outdated nodes")
    scope = up.add_mutually_exclusive_group()
    scope.add_argument("--api-only", action="store_true", help="the control plane, without nodes")
    scope.add_argument("--no-cluster", action="store_true", help="nodes, without a control plane or kubelets")
    up.add_argument("--workloads", action=argparse.BooleanOptionalAction, help="default: only with the default nodes")
    up.add_argument("--python39", action="store_true", help="have Ansible use a bare Python 3.9 on the nodes")
    rehearse = commands.add_parser("rehearse", help="run a molecule scenario in a lab of its own")
    rehearse.add_argument("scenario", help="its directory, or its name under molecule/")
    rehearse.add_argument("--check", action="store_true", help="only say what would boot, or why it cannot")
    commands.add_parser("down", help="remove the lab")
    run = commands.add_parser("run", help="run a command in the lab's network")
    run.add_argument("argv", nargs=argparse.REMAINDER)
    on_node = commands.add_parser("exec", help="run a command on a node")
    on_node.add_argument("node")
    on_node.add_argument("argv", nargs=argparse.REMAINDER)
    faults = "\n".join(f"  {name:<23}{meaning}" for name, meaning in (FAULTS | LAB_FAULTS).items())
    fault = commands.add_parser(
        "fault",
        help="break something",
        epilog=f"faults:\n{faults}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    fault.add_argument("name", metavar="FAULT[=VALUE]")
    fault.add_argument("node", nargs="?", help=f"needed for all but {' and '.join(LAB_FAULTS)}")
    fault.add_argument("--off", action="store_true", help="switch the fault off")
    return parser


def _execute(lab: Lab, args: argparse.Namespace) -> None:
    if not args.argv:
        raise LabError("Name a command to run.")
    argv = lab.node(args.node).command(*args.argv) if args.command == "exec" else args.argv
    env = lab.environment()
    with lab.network():
        try:
            os.execvpe(argv[0], argv, env)
        except OSError as error:
            raise LabError(f"Cannot run {argv[0]}: {error.strerror}.") from error


def _rehearse(name: str, *, check: bool) -> None:
    if not name:
        raise LabError("Name the scenario, as in `make rehearse SCENARIO=molecule/own_nodes`.")
    directory = Path(os.path.expanduser(name))
    if directory.name == "lab.yml":
        directory = directory.parent
    elif not directory.exists() and (CHECKOUT / "molecule" / name).is_dir():
        directory = CHECKOUT / "molecule" / name
    wanted = scenario.prepare(directory)
    print(*scenario.introduction(wanted), sep="\n", flush=True)
    if not check:
        # The lab is taken down however the run is told to end.
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.default_int_handler)
        outcome = scenario.rehearse(wanted, Lab(f"rehearsal-{os.getpid()}"))
        print(f"\n{outcome}")
        sys.exit(not outcome.passed)


def main() -> None:
    args = _parser().parse_args()
    if reason := obstacle():
        raise LabError(reason)
    lab = Lab()
    if args.command == "up":
        options = {"api_only": args.api_only, "workloads": args.workloads, "python39": args.python39}
        lab.up(dict(args.nodes), cluster=not args.no_cluster, **options)
        print(f"The lab {lab.name!r} is up. Nodes: {', '.join(node.name for node in lab.nodes) or 'none'}.")
    elif args.command == "rehearse":
        _rehearse(args.scenario, check=args.check)
    elif args.command == "down":
        lab.down()
    elif args.command == "list":
        print("".join(f"{directory.name}\n" for directory in sorted(LABS.glob("*"))), end="")
    elif args.command == "fault":
        name, _, value = args.name.partition("=")
        if args.node:
            lab.node(args.node).fault(name, value, on=not args.off)
        else:
            lab.fault(name, on=not args.off)
    elif args.command in ("run", "exec"):
        _execute(lab, args)


if __name__ == "__main__":
    try:
        main()
    except LabError as error:
        sys.exit(f"lab: {error}")
    except KeyboardInterrupt:
        sys.exit("lab: Interrupted.")
