"""Every case of Kubernetes' test/e2e/storage/csimock/csi_selinux_mount.go at 02d4c11b, and what its kubelet does.

There the second pod names the node of the first, so the scheduler never sees it.
"""

import pytest

from .objects import bound, container, csi_driver, mounting, named, pod, running, scan_objects
from .test_live import Scripted

RWO, RWX, RWOP = "ReadWriteOnce", "ReadWriteMany", "ReadWriteOncePod"
ON, OFF = "1.37", "1.36"  # the SELinuxMount feature gate
LEVELS = {"A": "s0:c0,c1", "B": "s0:c98,c99"}

# Gate, access mode, whether the driver has seLinuxMount, the pods, and what the kubelet counts.
ROWS = [
    # The mount options of one pod.
    (OFF, RWOP, True, ["A"], None),
    (OFF, RWOP, True, ["A noexec"], None),
    (OFF, RWO, True, ["A"], None),
    ("1.33", RWO, True, ["A"], None),
    (ON, RWO, True, ["A"], None),
    (ON, RWO, True, ["A MountOption"], None),
    (ON, RWO, True, ["A Recursive"], None),
    (OFF, RWOP, True, [""], None),
    (OFF, RWOP, False, ["A"], None),
    # Whether the second pod has to wait until the volume is unstaged.
    (OFF, RWOP, True, ["A", "A"], None),
    (OFF, RWOP, True, ["A", "B"], "error"),
    (ON, RWO, True, ["A", "A"], None),
    (ON, RWO, True, ["A", "B"], "error"),
    (ON, RWO, True, ["A MountOption", "B Recursive"], "error"),
    (ON, RWO, True, ["A Recursive", "B MountOption"], "error"),
    # The kubelet's counters.
    (OFF, RWO, True, ["A", "A"], None),
    (OFF, RWO, True, ["A", "B"], "warning"),
    (OFF, RWO, True, ["A", "A Recursive"], "warning"),
    (OFF, RWO, True, ["A Recursive", "B Recursive"], None),
    (ON, RWO, True, ["A", "A"], None),
    (ON, RWO, True, ["A", "B"], "error"),
    (ON, RWO, True, ["A", "A Recursive"], "error"),
    (ON, RWO, True, ["A Recursive", "A"], "error"),
    (ON, RWO, True, ["A Recursive", "A MountOption"], "error"),
    (ON, RWX, True, ["A", "B"], "error"),
    (ON, RWX, True, ["A Recursive", "B Recursive"], None),
    (ON, RWX, True, ["A MountOption", "A"], None),
    (ON, RWX, True, ["A MountOption", "A MountOption"], None),
    (OFF, RWOP, True, ["A", "B"], "error"),
    (ON, RWOP, True, ["A MountOption", "B MountOption"], "error"),
    (ON, RWO, True, ["privileged Recursive", "privileged Recursive"], None),
    (ON, RWO, True, ["privileged MountOption", "privileged MountOption"], None),
    (ON, RWX, True, ["privileged", "A Recursive"], None),
    (ON, RWOP, True, ["privileged", "A MountOption"], "error"),
    (ON, RWOP, True, ["A MountOption", "privileged"], "error"),
    (ON, RWO, True, ["A Succeeded", "B"], None),
    (ON, RWO, True, ["A Failed", "B"], None),
    (ON, RWO, False, ["A", "B"], None),
    (ON, RWX, False, ["A", "B"], None),
    (ON, RWO, False, ["A Recursive", "A MountOption"], None),
    (ON, RWX, False, ["A Recursive", "A MountOption"], None),
]


def described(name, words, **fields):
    words = set(words.split())
    options = next(
        (
            {"user": "system_u", "role": "system_r", "type": "container_t", "level": LEVELS[w]}
            for w in words & LEVELS.keys()
        ),
        None,
    )
    spec = mounting(options, containers=[container(privileged="privileged" in words)], **fields)
    for policy in words & {"Recursive", "MountOption"}:
        spec["securityContext"]["seLinuxChangePolicy"] = policy
    return pod(name, spec), next(({"status": {"phase": phase}} for phase in words & {"Succeeded", "Failed"}), {})


@pytest.mark.parametrize("source", ["manifests", "cluster"])
@pytest.mark.parametrize(("target", "mode", "supports", "pods", "expected"), ROWS)
def test_the_audit_agrees_with_the_kubelet(tmp_path, source, target, mode, supports, pods, expected):
    objects = [csi_driver(supports=supports), *bound(mode=mode)]
    objects[1]["spec"]["mountOptions"] = ["noexec"] * ("noexec" in pods[0])
    for number, words in enumerate(pods):
        body, finished = described(f"pod-{number}", words, **({"nodeName": "node1"} if number else {}))
        objects.append((running(body) if source == "cluster" else body) | finished)
    if source == "cluster":
        result = Scripted(objects, version="v1.33.0").scan(kubernetes=target)
    else:
        result = scan_objects(tmp_path, objects, kubernetes=target)
    assert result["selinux"]["verdict"] == ("conflict" if expected else "safe")
    assert [item["severity"] for item in named(result, "selinux-volume-conflict").values()] == [expected] * bool(
        expected
    )


@pytest.mark.parametrize("mode", [RWOP, RWX])
def test_pods_that_name_different_nodes_never_meet(tmp_path, mode):
    pods = [described(name, name.upper(), nodeName=name)[0] for name in "ab"]
    assert scan_objects(tmp_path, [csi_driver(), *bound(mode=mode), *pods])["selinux"]["verdict"] == "safe"
