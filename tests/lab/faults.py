"""The ways in which a node can be broken."""

FAULTS = {
    "driver-does-not-load": "modules whose version starts with VALUE (default: any) fail to load",
    "driver-does-not-build": "DKMS fails for versions that start with VALUE (default: any)",
    "gpu-missing": "the last GPU is gone after the next boot; with VALUE, only under such a driver version",
    "gpu-lost": "the last GPU stops answering, but stays on the bus; with VALUE, only under such a driver version",
    "smi-unreadable": "nvidia-smi puts semicolons between a row's fields; with VALUE, only under such a driver version",
    "fabric-stuck": "Fabric Manager starts, but the fabric stays In Progress",
    "mig-needs-reboot": "a change of MIG mode stays pending until a reboot",
    "kernel-panics": "on a `real` node, the kernel with the release VALUE resets the machine instead of booting",
    "kernel-refuses-driver": "under the kernel with the release VALUE, the driver's module fails to load",
    "no-return": "the node stays off when it reboots",
    "power-off": "every process of the node is killed at once",
    "ssh-cut": "SSH sessions end and no new one starts, also after a reboot",
    "disk-full": "the root file system has VALUE MiB left (default 0)",
    "secure-boot": "the kernel refuses DKMS modules, unless VALUE is `enrolled`",
    "stale-initramfs": "the boot image holds today's module until it is rebuilt",
    "slow-dpkg": "a driver's maintainer script takes VALUE seconds (default 20), while /run/lab/building exists",
}
