"""Runtime entries as other people write them, with real pods."""

import pytest

from tests.lab import wait_for

from .machine import CONFIG, CRI, new_version

IMAGE = "registry.example.test/busybox:1"


def run_pods(machine, *handlers):
    for name in handlers:
        metadata, container = {"name": name}, {"name": "a", "image": IMAGE, "imagePullPolicy": "Never"}
        machine.lab.apply(
            {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": metadata, "handler": name},
            {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": metadata,
                "spec": {"runtimeClassName": name, "containers": [container], "terminationGracePeriodSeconds": 1},
            },
        )
    machine.lab.kubectl("wait", "pod", *handlers, "--for=condition=Ready", "--timeout=90s")


@pytest.mark.parametrize(
    ("kind", "read"),
    [
        ("outdated", ["binaryName", "binaryname", "BINARYNAME"]),
        ("current", ["binaryName", "binaryname", "BINARYNAME", "Binaryname"]),
    ],
)
def test_the_daemon_reads_an_option_in_the_spellings_that_we_read(boot, kind, read):
    machine = boot(kind, cluster=True)
    spellings = ["binaryName", "binaryname", "BINARYNAME", "Binaryname", "binary_name"]
    for index, spelling in enumerate(spellings):
        machine.node.write(f"/opt/{spelling}", f'#!/bin/sh\ntouch /run/read-{spelling}\nexec runc "$@"\n')
        machine.node.sh(f"chmod +x /opt/{spelling}")
        table = f"{CRI}.containerd.runtimes.r{index}"
        machine.append(f'\n[{table}]\nruntime_type = "io.containerd.runc.v2"\noptions.{spelling} = "/opt/{spelling}"\n')
    machine.node.sh("systemctl restart containerd")
    run_pods(machine, *(f"r{index}" for index in range(len(spellings))))
    assert sorted(machine.out("cd /run; ls read-*").replace("read-", "").split()) == sorted(read)


def test_pods_of_the_removed_shims_come_back_under_the_new_one(boot):
    machine = boot(cluster=True)
    shims = {"one": "io.containerd.runc.v1", "linux": "io.containerd.runtime.v1.linux"}
    for name, shim in shims.items():
        machine.append(f'\n[{CRI}.containerd.runtimes.{name}]\nruntime_type = "{shim}"\n')
    machine.node.sh("systemctl restart containerd")
    run_pods(machine, *shims)
    machine.run_pod("bystander")
    assert "under which 2 of the node's pods run" in machine.refusal(version=new_version())

    machine.containerd(version=new_version(), offline=True)
    running = "ctr -n k8s.io tasks list | grep -c RUNNING"
    wait_for("the pods to run again", lambda: machine.out(running) == "6")
    assert "v1" not in machine.out("ctr -n k8s.io containers list")
    assert machine.lab.get("pod", "bystander")["status"]["containerStatuses"][0]["restartCount"] == 0
    assert "runc.v1" not in machine.node.read(CONFIG)
