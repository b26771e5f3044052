"""The rest of nvidia-smi, once nvidia-smi.c has found a working driver: -q, -mig and `mig`."""

from __future__ import annotations

import sys
import time
from typing import Any, NoReturn

from . import driver, machine, mig
from .machine import State

# Label in the text report, tag in the XML report, and the value or the rows below.
Row = tuple[str, str, Any]


def _quit(status: int, message: str) -> NoReturn:
    print(message)
    sys.exit(status)


def _rows(state: State, index: int, gpu: State) -> list[Row]:
    facts = {key: value.strip("[]") for key, value in driver.fields(state, index, gpu).items()}
    instances = [
        (
            "MIG Device",
            "mig_device",
            [
                ("Index", "index", number),
                ("GPU Instance ID", "gpu_instance_id", instance["id"]),
                ("Compute Instance ID", "compute_instance_id", 0),
            ],
        )
        for number, instance in enumerate(driver.mig_devices(gpu))
    ]
    modes = [(word.title(), f"{word}_mig", facts[f"mig.mode.{word}"]) for word in ("current", "pending")]
    pci = [("Device Id", "pci_device_id", facts["pci.device_id"][2:]), ("Bus Id", "pci_bus_id", facts["pci.bus_id"])]
    return [
        ("Product Name", "product_name", gpu["name"]),
        ("Product Architecture", "product_architecture", gpu["architecture"]),
        ("Persistence Mode", "persistence_mode", facts["persistence_mode"]),
        ("MIG Mode", "mig_mode", modes),
        ("MIG Devices", "mig_devices", instances or "None"),
        ("GPU UUID", "uuid", gpu["uuid"]),
        ("Minor Number", "minor_number", gpu["minor"]),
        ("PCI", "pci", pci),
        ("FB Memory Usage", "fb_memory_usage", [("Total", "total", facts["memory.total"])]),
        ("Fabric", "fabric", [(word.title(), word, facts[f"fabric.{word}"]) for word in ("state", "status")]),
        ("Processes", "processes", []),
    ]


def _print(rows: list[Row], depth: int, *, xml: bool) -> None:
    indent = ("\t" if xml else "    ") * depth
    for label, tag, value in rows:
        if isinstance(value, list):
            print(f"{indent}<{tag}>" if xml else indent + label)
            _print(value, depth + 1, xml=xml)
            print(f"{indent}</{tag.split()[0]}>\n" if xml else "", end="")
        else:
            print(f"{indent}<{tag}>{value}</{tag}>" if xml else f"{indent + label:<42}: {value}")


def _report(state: State, chosen: dict[int, State], *, xml: bool) -> None:
    rows: list[Row] = [
        ("Timestamp", "timestamp", time.ctime()),
        ("Driver Version", "driver_version", driver.version(state)),
        ("CUDA Version", "cuda_version", driver.CUDA[driver.branch(state)]),
        ("Attached GPUs", "attached_gpus", len(driver.gpus(state))),
    ]
    for index, gpu in chosen.items():
        bus = driver.fields(state, index, gpu)["pci.bus_id"]
        rows.append((f"GPU {bus}", f'gpu id="{bus}"', _rows(state, index, gpu)))
    if xml:
        print('<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">')
        rows = [("", "nvidia_smi_log", rows)]
    else:
        print("\n==============NVSMI LOG==============\n")
    _print(rows, 0, xml=xml)


def _choose(state: State, ids: str | None) -> dict[int, State]:
    wanted = set((ids or "").lower().split(","))
    return {
        index: gpu
        for index, gpu in enumerate(driver.gpus(state))
        if not ids or wanted & {str(index), gpu["uuid"].lower(), gpu["address"], "0000" + gpu["address"]}
    } or _quit(6, "No devices were found")


def nvidia_smi() -> None:
    parser = machine.parser()
    parser.add_argument("-i", "--id")
    action = parser.add_mutually_exclusive_group(required=True)
    if is_mig := sys.argv[1] == "mig":
        del sys.argv[1]
        mig.add_arguments(parser, action)
    else:
        action.add_argument("-q", "--query", action="store_true")
        action.add_argument("-mig", "--multi-instance-gpu", choices=["0", "1"])
        action.add_argument("-pm", "--persistence-mode", choices=["0", "1"])
        action.add_argument("--query-compute-apps")
        parser.add_argument("-x", "--xml-format", action="store_true")
        parser.add_argument("--format", default="csv")
    args, state = parser.parse_args(), machine.state()
    chosen = _choose(state, args.id)
    try:
        if is_mig:
            mig.run(args, chosen)
        elif args.multi_instance_gpu:
            mig.set_mode(chosen, enabled=args.multi_instance_gpu == "1")
        elif args.persistence_mode:
            state["persistence"] = args.persistence_mode == "1"
        elif args.query:
            _report(state, chosen, xml=args.xml_format)
        elif "noheader" not in args.format:
            print(args.query_compute_apps.replace(",", ", "))
    except mig.Refusal as refusal:
        _quit(*refusal.args)
    finally:
        if state != machine.state():
            driver.save(state)
