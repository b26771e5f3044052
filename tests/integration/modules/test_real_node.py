"""The main job on a node with a real kernel package, DKMS and Debian's own NVIDIA packages."""

import pytest
import yaml

from ..rollout.support import assert_new, assert_old, play, statuses
from .support import DISABLE_COMPILER, compiler_calls

pytestmark = pytest.mark.sample
NVIDIA_PACKAGES = "dpkg-query -W -f '${db:Status-Abbrev}${Package} ${Version}\\n' '*nvidia*' '*cuda*' | grep ^ii"


def test_upgrade_and_rollback_compile_nothing_after_the_drain(make_lab):
    lab = make_lab(a="real")
    node, hook = lab.node("a"), lab.directory / "disable-compiler.yml"
    hook.write_text(yaml.safe_dump([{"name": "Disable the compiler", "ansible.builtin.shell": DISABLE_COMPILER}]))
    packages = node.sh(NVIDIA_PACKAGES).stdout

    report = play(lab, "upgrade", rollout_after_drain=str(hook))
    assert statuses(report) == {"a": "done"}
    driver = report["nodes"]["a"]["after"]["driver"]
    assert_new(lab, "a", driver.partition(".")[0])
    assert int(driver.partition(".")[0]) > 535
    assert f"Pin: version {driver}" in node.read("/etc/apt/preferences.d/00-gpufleet-rollout-driver.pref")
    assert node.sh("modinfo -F signer nvidia").stdout == "DKMS module signing key\n"
    assert "nvidia.com/gpu=0" in node.sh("nvidia-ctk cdi list").stdout

    play(lab, "rollback", rollout_after_drain=str(hook))
    assert_old(lab, "a")
    assert node.sh(NVIDIA_PACKAGES).stdout == packages
    assert "/nvidia-tesla-535.ko" in node.sh("modinfo -n nvidia-tesla-535").stdout
    assert compiler_calls(node) == ""
    assert node.sh("gcc-14 --version", check=False).returncode == 1
