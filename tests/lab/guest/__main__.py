"""`python3 -m guest PROGRAM ARGUMENT...` is what each fake's executable runs."""

import importlib
import sys

PROGRAMS = {
    "boot": "boot:boot",
    "grub": "grub:boot",
    "show-firmware": "mokutil:show_variables",
    "show-ports": "rdma:show_ports",
    "log-xid": "kernel_log:log_xid",
    "depmod": "kmod:depmod",
    "lsmod": "kmod:lsmod",
    "modinfo": "kmod:modinfo",
    "modprobe": "kmod:modprobe",
    "rmmod": "kmod:rmmod",
    "dkms": "dkms:dkms",
    "mokutil": "mokutil:mokutil",
    "dracut": "initramfs:dracut",
    "lsinitramfs": "initramfs:lsinitramfs",
    "lsinitrd": "initramfs:lsinitrd",
    "unmkinitramfs": "initramfs:unmkinitramfs",
    "update-initramfs": "initramfs:update_initramfs",
    "nv-fabricmanager": "daemons:fabric_manager",
    "nvidia-imex": "daemons:imex",
    "nvidia-modprobe": "daemons:nvidia_modprobe",
    "nvidia-persistenced": "daemons:persistenced",
    "nvidia-smi": "smi:nvidia_smi",
    "nvidia-ctk": "toolkit:nvidia_ctk",
    "nvidia-container-cli": "toolkit:container_cli",
    "nvidia-cdi-hook": "runtime:cdi_hook",
    "nvidia-container-runtime": "runtime:container_runtime",
    "nvidia-device-plugin": "device_plugin:serve",
}

if __name__ == "__main__":
    del sys.argv[0]
    module, function = PROGRAMS[sys.argv[0]].split(":")
    getattr(importlib.import_module(f"guest.{module}"), function)()
