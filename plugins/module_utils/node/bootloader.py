"""Which kernel boots next. It is not always the newest: sites pin an older one in the boot loader."""

from __future__ import annotations

import fnmatch
import posixpath
import re
from dataclasses import dataclass, field

from .host import Host

_IMAGE = re.compile(r"^\s*linux(?:efi|16)?\s+\S*/vmlinu[xz]-(\S+)", re.M)
_MENU_ITEM = re.compile(r"""\s*(menuentry|submenu)\s+(?:'([^']*)'|"([^"]*)")(.*)\{\s*$""")
_MENU_ID = re.compile(r"""(?:\$menuentry_id_option|--id)[ =]+['"]?([^'"\s]+)""")
_DEFAULT = re.compile(r"""^\s*set default=["']?(.*?)["']?\s*$""", re.M)
# RHEL's config always has a `set default=1` in this block, which runs only while boots are being counted down.
_BOOT_COUNTING = re.compile(r"^if .*\bboot_counter\b[\s\S]*?^fi\b", re.M)
_SYSTEMD_BOOT_FOLDERS = ("/boot/efi", "/efi", "/boot")


@dataclass
class _Entry:
    names: tuple[str, ...]
    kernel: str | None = None
    children: list[_Entry] = field(default_factory=list)


def next_kernel(host: Host) -> str | None:
    """None where the node holds no kernel of its own, as with network boot."""
    return _grub_choice(host) or _systemd_boot_choice(host) or _newest_installed(host)


def _by_number(text: str) -> list[tuple[int, str]]:
    return [(int(part), "") if part.isdigit() else (-1, part) for part in re.findall(r"[0-9]+|[A-Za-z]+", text)]


def _newest_installed(host: Host) -> str | None:
    kernels = [path.split("vmlinuz-", 1)[1] for path in host.glob("/boot/vmlinuz-*") if "rescue" not in path]
    return max(kernels, key=_by_number, default=None)


def _grub_choice(host: Host) -> str | None:
    for folder in ("/boot/grub2", "/boot/grub"):
        config = host.read(f"{folder}/grub.cfg")
        if config is None:
            continue
        saved = dict(re.findall(r"^(\w+)=(.*)$", host.read(f"{folder}/grubenv") or "", re.M))
        config = _BOOT_COUNTING.sub("", config)
        defaults = [value for value in _DEFAULT.findall(config) if "next_entry" not in value] or ["0"]
        default = saved.get("saved_entry", "0") if "saved_entry" in defaults[-1] else defaults[-1]
        uses_entry_files = re.search(r"^\s*blscfg\b", config, re.M)
        menu = (_entry_files(host, "/boot") if uses_entry_files else []) + _menu(config)
        # GRUB falls back to the first entry when the default names none.
        return _select(menu, saved.get("next_entry") or default) or _select(menu, "0")
    return None


def _menu(config: str) -> list[_Entry]:
    top = _Entry(())
    open_blocks = [top]
    for line in config.splitlines():
        item, image = _MENU_ITEM.match(line), _IMAGE.match(line)
        if item:
            entry = _Entry((item[2] or item[3] or "", *_MENU_ID.findall(item[4])))
            open_blocks[-1].children.append(entry)
            open_blocks.append(entry)
        elif image:
            open_blocks[-1].kernel = image[1]
        elif line.strip() == "}" and len(open_blocks) > 1:
            open_blocks.pop()
    return top.children


def _select(menu: list[_Entry], choice: str) -> str | None:
    kernel = None
    for step in choice.split(">"):
        entry = next((item for place, item in enumerate(menu) if step == str(place) or step in item.names), None)
        if entry is None:
            return None
        kernel, menu = entry.kernel, entry.children
    return kernel


def _entry_files(host: Host, folder: str) -> list[_Entry]:
    """Boot Loader Specification entries, newest first."""
    entries = []
    for path in sorted(host.glob(f"{folder}/loader/entries/*.conf"), key=_by_number, reverse=True):
        text = host.read(path) or ""
        keys = dict(re.findall(r"^(\w+)[ \t]+(.*\S)", text, re.M))
        image = _IMAGE.search(text)
        name = posixpath.basename(path)
        names = (name, name.removesuffix(".conf"), keys.get("title", ""))
        entries.append(_Entry(names, image[1] if image else keys.get("version")))
    return sorted(entries, key=lambda entry: "rescue" in entry.names[0])


def _systemd_boot_choice(host: Host) -> str | None:
    for folder in _SYSTEMD_BOOT_FOLDERS:
        config = host.read(f"{folder}/loader/loader.conf")
        if config is not None:
            pattern = (re.findall(r"^default\s+(\S+)", config, re.M) or ["*"])[-1]
            chosen = (entry for entry in _entry_files(host, folder) if fnmatch.filter(entry.names, pattern))
            return next((entry.kernel for entry in chosen), None)
    return None
