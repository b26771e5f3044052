"""The boot loaders that the lab lacks. Their tools answer as grub-editenv(1) and bootctl(1) describe."""

import subprocess

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.module_utils.node import kernel_fallback as fallback
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.bootloader import boot_menu, next_kernel
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.kernel import kernel_facts, pending_kernel
from tests.unit.node.fake_host import FakeHost

OLD, NEW, NEWER = (f"5.14.0-{number}.el9.x86_64" for number in (70, 503, 570))


class Rhel(FakeHost):
    def __init__(self, root):
        super().__init__(root)
        self.saved = {}
        self.put("/boot/grub2/grub.cfg", 'set default="${saved_entry}"\nblscfg\n').program("grub2-editenv", self.edit)

    def install(self, kernel):
        """As 20-grub.install does where UPDATEDEFAULT is yes."""
        self.put(f"/boot/loader/entries/ab-{kernel}.conf", f"linux /vmlinuz-{kernel}\n")
        self.edit(["", "set", f"saved_entry=ab-{kernel}"])

    def edit(self, argv):
        name, _, value = argv[2].partition("=")
        self.saved[name] = value
        self.put("/boot/grub2/grubenv", "".join(f"{name}={value}\n" for name, value in self.saved.items() if value))

    def boot(self):
        kernel = next_kernel(self)
        self.edit(["", "unset", "next_entry"])
        return kernel


class SystemdBoot(FakeHost):
    def __init__(self, root):
        super().__init__(root)
        self.put("/efi/loader/loader.conf", "timeout 3\n").program("bootctl", self.edit)

    def install(self, kernel):
        self.put(f"/efi/loader/entries/ab-{kernel}.conf", f"version {kernel}\nlinux /ab/{kernel}/linux\n")

    def edit(self, argv):
        assert argv[1] == "" or self.exists(f"/efi/loader/entries/{argv[1]}")
        name = {"set-default": "LoaderEntryDefault", "set-oneshot": "LoaderEntryOneShot"}[argv[0]]
        path = f"/sys/firmware/efi/efivars/{name}-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"
        self.put(path, b"\7\0\0\0" + f"{argv[1]}\0".encode("utf-16-le"))

    def boot(self):
        kernel = next_kernel(self)
        self.edit(["set-oneshot", ""])
        return kernel


@pytest.fixture(params=[Rhel, SystemdBoot])
def host(request, tmp_path):
    host = request.param(tmp_path)
    host.install(OLD)
    host.install(NEW)
    return host


def test_a_new_kernel_gets_one_boot_and_the_default_only_once_it_runs(host):
    before = boot_menu(host).saved_default
    for _ in range(2):
        fallback.begin_trial(host, OLD, NEW)
    assert (host.boot(), host.boot(), fallback.end_trial(host, OLD)) == (NEW, OLD, False)
    assert [pending_kernel(kernel_facts(host, running)) for running in (OLD, NEW)] == [NEW, None]
    assert fallback.end_trial(host, NEW)
    assert (host.boot(), boot_menu(host).saved_default, host.exists(fallback.RECORD)) == (NEW, before, False)


def test_a_kernel_that_was_rolled_back_gives_way_to_a_newer_one(host):
    fallback.begin_trial(host, OLD, NEW)
    fallback.fall_back(host, OLD, NEW)
    assert (host.boot(), fallback.end_trial(host, NEW), pending_kernel(kernel_facts(host, OLD))) == (OLD, False, NEW)
    host.install(NEWER)
    assert pending_kernel(kernel_facts(host, OLD)) == NEWER
    fallback.begin_trial(host, OLD, NEWER)
    assert (host.boot(), fallback.end_trial(host, NEWER), host.boot()) == (NEWER, True, NEWER)


def test_a_default_that_does_not_take_effect_is_an_error(host):
    host.program("grub2-editenv").program("bootctl")
    with pytest.raises(RolloutError, match=f"told to boot {OLD} next, and would boot {NEW}"):
        fallback.begin_trial(host, OLD, NEW)


def test_debians_drop_in_holds_until_another_kernel_is_installed(tmp_path):
    host = Rhel(tmp_path)
    for kernel in ("1", OLD, NEW):
        host.put(f"/boot/vmlinuz-{kernel}").install(kernel)
    host.program("update-grub", lambda argv: host.edit(["", "set", f"saved_entry=ab-{OLD}"]))
    fallback.fall_back(host, OLD, NEW)

    def default():
        script = host.read(fallback.DROP_IN).replace("/boot", f"{tmp_path}/boot") + 'printf %s "$GRUB_DEFAULT"'
        return subprocess.check_output(["sh", "-ec", script], text=True)

    host.remove("/boot/vmlinuz-1")
    assert (default(), host.put(f"/boot/vmlinuz-{NEWER}") and default()) == (f"ab-{OLD}", "")
