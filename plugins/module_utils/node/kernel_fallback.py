"""Keeps the old kernel as the boot loader's default while a new one is tried, and after it has failed.

The new kernel is chosen for one boot only. If it does not come up, the next reset brings the old one back.
"""

from __future__ import annotations

import json
import shlex
from dataclasses import asdict, dataclass, replace

from ..errors import RolloutError
from ..shape import build
from .bootloader import BootMenu, boot_menu, installed_kernels, next_kernel
from .host import STATE_DIR, Host

RECORD = f"{STATE_DIR}/kernel-fallback.json"
DROP_IN = "/etc/default/grub.d/zz-gpufleet-rollout.cfg"
# A default that stayed for good would keep every later security update from ever booting.
_DROP_IN = """\
# Written by gpufleet.rollout: an older kernel is the default, until another kernel is installed.
if ! ls -d /boot/vmlinuz-* | grep -q -v -x -F {known}; then
    GRUB_DEFAULT={entry}
fi
"""
_FIX = "Do not reboot. Check the boot loader's configuration and the free space in /boot, then run again."


@dataclass(frozen=True)
class Fallback:
    old: str
    new: str
    on_trial: bool  # or else the new kernel has been rolled back
    saved_default: str  # the site's, to put back
    known: list[str]  # the kernels that were installed


def read_fallback(host: Host) -> Fallback | None:
    text = host.read(RECORD)
    try:
        return build(Fallback, json.loads(text)) if text is not None else None
    except ValueError:
        raise RolloutError(f"{RECORD} is damaged.", "Check the boot loader's default, and delete the file.") from None


def selectable_kernels(host: Host) -> list[str]:
    """The kernels that can be made the boot loader's default."""
    menu = boot_menu(host)
    return sorted(kernel for kernel in menu.ids if "rescue" not in kernel) if menu and _tool(host, menu) else []


def begin_trial(host: Host, old: str, new: str) -> None:
    _hold(host, old, new, on_trial=True)
    menu = _menu(host)
    _set(host, menu, once=menu.ids[new])
    _expect(host, new)


def fall_back(host: Host, old: str, new: str) -> None:
    _hold(host, old, new, on_trial=False)


def end_trial(host: Host, running: str) -> bool:
    """Restores the site's boot default once the new kernel has booted. True if that changed anything."""
    fallback = read_fallback(host)
    if not (fallback and fallback.on_trial and fallback.new == running):
        return False
    menu = _menu(host)
    if _uses_drop_in(host, menu):
        host.remove(DROP_IN)
        host.must("update-grub", fix=_FIX, timeout=600)
    elif menu.saved_default.removesuffix(".conf") == menu.ids.get(fallback.old):
        _set(host, menu, default=fallback.saved_default)
    # GRUB cannot clear this itself where /boot is on LVM or RAID.
    _set(host, menu, once="")
    host.remove(RECORD)
    return True


def _hold(host: Host, old: str, new: str, on_trial: bool) -> None:
    menu, earlier = _menu(host), read_fallback(host)
    fallback = Fallback(old, new, on_trial, menu.saved_default, installed_kernels(host))
    if earlier and menu.saved_default.removesuffix(".conf") == menu.ids.get(earlier.old):
        # We set that default. The site's own may name a kernel that has failed, and that a newer one now replaces.
        is_outdated = earlier.new != new and earlier.new in earlier.saved_default
        fallback = replace(
            fallback, saved_default=_entry_name(menu, menu.ids[new]) if is_outdated else earlier.saved_default
        )
    host.write(RECORD, json.dumps(asdict(fallback)))
    _set(host, menu, once="")
    if not _uses_drop_in(host, menu):
        _set(host, menu, default=menu.ids[old])
    else:
        known = " ".join(f"-e {shlex.quote(path)}" for path in host.glob("/boot/vmlinuz-*"))
        is_new = host.write(DROP_IN, _DROP_IN.format(known=known, entry=shlex.quote(menu.ids[old])))
        if is_new or next_kernel(host) != old:
            host.must("update-grub", fix=_FIX, timeout=600)
    _expect(host, old)


def _menu(host: Host) -> BootMenu:
    menu = boot_menu(host)
    if menu is None:
        raise RolloutError("The boot loader's configuration cannot be found.", _FIX)
    return menu


def _uses_drop_in(host: Host, menu: BootMenu) -> bool:
    """Whether the default is set in a GRUB drop-in. Debian and Ubuntu build it into grub.cfg; RHEL uses saved_entry."""
    return menu.loader == "grub" and host.which("update-grub") is not None


def _tool(host: Host, menu: BootMenu) -> str | None:
    if menu.loader == "systemd-boot":
        return host.which("bootctl")
    can_set_default = _uses_drop_in(host, menu) or menu.uses_saved_default
    return (host.which("grub-editenv") or host.which("grub2-editenv")) if can_set_default else None


def _entry_name(menu: BootMenu, id: str) -> str:
    """The entry's name for the boot loader. systemd-boot uses the whole file name."""
    return f"{id}.conf" if menu.loader == "systemd-boot" and id in menu.ids.values() else id


def _set(host: Host, menu: BootMenu, *, default: str | None = None, once: str | None = None) -> None:
    """Sets the default entry, or the entry for the next boot only. An empty entry clears the setting."""
    entry = _entry_name(menu, default or once or "")
    if menu.loader == "systemd-boot":
        arguments = ["set-oneshot" if default is None else "set-default", entry]
    else:
        name = "next_entry" if default is None else "saved_entry"
        arguments = [f"{menu.directory}/grubenv", *(("set", f"{name}={entry}") if entry else ("unset", name))]
    host.must(_tool(host, menu) or "grub-editenv", *arguments, fix=_FIX, timeout=60)


def _expect(host: Host, kernel: str) -> None:
    if (found := next_kernel(host)) != kernel:
        raise RolloutError(f"The boot loader was told to boot {kernel} next, and would boot {found}.", _FIX)
