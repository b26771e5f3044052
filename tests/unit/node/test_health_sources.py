"""How the module lists, the kernel's log and `nvidia-smi nvlink` are read."""

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.node.health.gpudirect import unloaded_at_boot
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.health.smi_report import parse_nvlinks
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.health.xids import fatal_xids
from tests.unit.node.gpu_node import GpuNode


@pytest.fixture
def node(tmp_path):
    return GpuNode(tmp_path)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"/etc/modules-load.d/a.conf": "\ufeff  nvidia_peermem \r\n# gdrdrv\r\n; nvidia-fs\r\n"}, ["nvidia_peermem"]),
        ({"/run/modules-load.d/a.conf": "ib_umad\rgdrdrv\r"}, ["gdrdrv"]),
        ({"/etc/modules": "ib_umad\nnvidia-fs debug=1\n"}, ["nvidia_fs"]),
        ({"/usr/lib/modules-load.d/a.conf": "nvidia-current-peermem"}, ["nvidia_peermem"]),
        ({"/proc/cmdline": "ro modules-load=vfio,gdrdrv quiet"}, ["gdrdrv"]),
        ({"/usr/lib/modules-load.d/a.conf": "gdrdrv", "/etc/modules-load.d/a.conf": ""}, []),
        ({"/etc/modules-load.d/a.conf.bak": "gdrdrv"}, []),
        ({"/etc/modules": "nvidia-peermem", "/etc/modprobe.d/a.conf": "blacklist nvidia_peermem\n"}, []),
        ({"/etc/modules": "nvidia-peermem", "/proc/modules": "nvidia_peermem 16384 0 - Live\n"}, []),
    ],
)
def test_modules_are_listed_for_boot_as_systemd_reads_them(node, files, expected):
    for path, text in files.items():
        node.put(path, text)
    assert list(unloaded_at_boot(node)) == expected


def test_xids_that_the_kernel_has_overwritten_come_from_the_journal(node):
    node.program("journalctl", "NVRM: Xid (PCI:0000:19:00 GPU-I:03 GPU-CI:00): 95, pid=7, name=a, Uncontained\n")
    assert fatal_xids(node) == []
    node.put(
        "/dev/kmsg",
        "6,81234,5,-;eth0: NVRM: Xid (PCI:0000:19:00): 79, quoted\n"
        "4,9,9,-;NVRM: Xid (PCI:0000:1a:00): 149, NETIR Fatal XC0\n",
    )
    assert fatal_xids(node) == [{"address": "0000:19:00.0", "code": 95}, {"address": "0000:1a:00.0", "code": 149}]


@pytest.mark.parametrize(
    ("line", "count", "is_read"),
    [
        ("Device does not have or support Nvlink", 0, True),
        ("Nvlink queries are not supported for Devices in MIG mode", None, True),
        ("NVML: Unable to retrieve NvLink link state for link 0: Unknown Error", 0, False),
    ],
)
def test_nvlink_answers_without_links(line, count, is_read):
    assert parse_nvlinks(f"GPU 0: NVIDIA L40S (UUID: GPU-a)\n{line}\n") == ({"GPU-a": count}, [line] * (not is_read))
