"""The real GRUB boots a new kernel once, and the old one after that kernel has crashed."""

from tests.integration.packages.machine import Machine
from tests.lab import vm

BAD = "99.0.0-1-bad"
# It is the running kernel under another name, with an initramfs that holds no init.
INSTALL = f"""
set -e
sed -i 's/^GRUB_DEFAULT=.*/GRUB_DEFAULT=0/; s/quiet/panic=1/' /etc/default/grub
cp /boot/vmlinuz-$(uname -r) /boot/vmlinuz-{BAD}
cpio --create --format=newc < /dev/null | gzip > /boot/initrd.img-{BAD}
update-grub
"""


def test_a_kernel_that_panics_is_followed_by_the_old_one(make_lab):
    lab = make_lab(api_only=True, cluster=False)
    gpu = Machine(lab, "vm")
    gpu.node = vm.boot(lab, "gpu1")
    old = gpu.sh("uname -r")
    gpu.sh(INSTALL)
    gpu.run("node_journal", state="changing", only_target=True)
    assert gpu.run("boot_check", reboot_for=["kernel"], operator_driver=True)["new_kernel"] == BAD

    gpu.node.reboot()
    assert "Kernel panic" in gpu.node.console.read_text(errors="replace")
    assert gpu.sh("cat /proc/cmdline").startswith(f"BOOT_IMAGE=/boot/vmlinuz-{old} ")
    assert gpu.facts()["kernel"].items() >= {"running": old, "next": old, "held_back": BAD}.items()
