"""The containerd module's work, in two calls.

The first finds the version and reports the facts; the controller, which has a TOML parser, edits the config; the second
validates the edit with that version's binary and applies both. With nothing to edit, the first call does it all.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

from ...errors import RolloutError
from ...version import Version, find_version, parse_version
from ..host import CACHE_DIR, STATE_DIR, Host
from ..kubelet import kubelet_facts
from ..packages import package_diff, require_package_manager
from ..steps import exclusive_unless_checking
from ..system import os_facts
from . import hosts_files, old_shims, unit
from .config_files import Config
from .daemon import DEFAULT_CONFIG, Daemon, binary_version, system_daemon
from .installer import Installer, Node
from .observe import runtime_facts
from .offer import default_source
from .owner import PACKAGES, is_host_service
from .packaged import Packaged
from .redaction import Secrets
from .rollback import KEPT_CONFIG
from .service import KUBELET_STOPPED, LIMITS, RESTART_REQUIRED, limit_at_risk, limits_text, restart_and_verify
from .tarball import Tarball, displaced_packages
from .trial import try_config

PREVIOUS = f"{STATE_DIR}/containerd/previous"

Files = Mapping[str, "str | None"]


def converge(host: Host, options: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    is_live = not check_mode and not options["download_only"]
    with exclusive_unless_checking(host, check_mode):
        if is_live:
            _put_back(host)
        job = _Job(host, options, check_mode)
        return job.apply(json.loads(options["edit"])) if options["edit"] else job.prepare()


class _Job:
    def __init__(self, host: Host, options: Mapping[str, Any], check_mode: bool) -> None:
        self.host, self.options, self.check_mode = host, options, check_mode
        self.wanted = None if options["version"] is None else parse_version(options["version"], "version")
        os = os_facts(host)
        self.packages = require_package_manager(host, os, options["lock_timeout"])
        self.kubelet = kubelet_facts(host)
        self.facts, self.crio = runtime_facts(host, self.packages, self.kubelet)
        self.node = Node(host, os, self.packages, self.facts, options["repositories"] or {})
        self.source = default_source(os, self.facts) if options["source"] == "keep" else options["source"]
        self.present = find_version(self.facts["version"] or "") if self.facts else None
        self.installer: Installer = (
            Packaged(self.node, self.source) if self.source in PACKAGES else Tarball(self.node, options["checksum"])
        )
        self.fetched = False

    def prepare(self) -> dict[str, Any]:
        if self.crio:
            if self.wanted or self.options["source"] != "keep":
                raise RolloutError(
                    "The kubelet on this node uses CRI-O, so containerd is not installed as a second runtime.",
                    "Skip this task on CRI-O nodes.",
                )
            return {"version": None, "previous": None, "msg": "The node uses CRI-O, which reads CDI specs by itself."}
        target = self._target()
        if not self.options["configure"] and not self._installs(target):
            return self.apply({"version": target.text, "files": {}})
        review = {
            "facts": self.facts or _nothing_installed(self.host),
            "version": target.text,
            "source": self.source,
            "outcome": self.installer.outcome(target),
            "cgroup_driver": self.kubelet["cgroup_driver"],
            "has_toolkit": bool(self.host.which("nvidia-container-runtime")),
            # As the module has read them: a user may write yes, or "true".
            **{name: self.options[name] for name in ("configure", "default_runtime", "migrate_config")},
        }
        return {"changed": self.fetched, "review": review, "package_seconds": self.packages.seconds}

    def apply(self, edit: Mapping[str, Any]) -> dict[str, Any]:
        target = parse_version(edit["version"], "version")
        config = Config(self.host, self.facts["config_path"] if self.facts else DEFAULT_CONFIG)
        if edit.get("read") not in (None, [file["sha256"] for file in config.facts()]):
            raise RolloutError("containerd's config changed while it was being edited.", "Run again.")
        files = {path: config.secrets.restore(text) for path, text in edit["files"].items()}
        hosts_files.refuse_unused_files(self.host, files)
        installs = self._installs(target)
        limit = self._limit_to_keep(installs)
        restarts = installs or bool(files) or self._needs_restart()
        pins = not installs and self.source in PACKAGES and self.facts is not None and not self.facts["pinned"]
        kept = unit.kept_text(self.host, self.facts, self.source) if self.facts and installs else None
        if installs and not (self.options["offline"] or self.options["download_only"]):
            self._refuse_old_shims(target)
        result = {
            "changed": not self.options["download_only"] and (restarts or pins),
            "version": target.text,
            "previous": self.present.text if self.present else None,
            "source": self.source,
            "restarted": False,
            "diff": self._diff(edit["outcome"] if installs else None, limit) + self._unit_diff(kept) * installs,
        }
        if self.check_mode:
            return {**result, "changed": result["changed"] or installs, "package_seconds": self.packages.seconds}
        if installs or files:
            self._try(target, installs, config, files, edit)
            hosts_files.note_staged(self.host, files)
        if not self.options["download_only"]:
            if self.facts and kept:
                unit.keep(self.host, self.facts, kept)
            if restarts:
                self._change(target if installs else None, config, {**files, **limit})
            self.packages.pin("containerd", [PACKAGES[self.source]] if self.source in PACKAGES else [])
            result["restarted"] = restarts
        return {**result, "package_seconds": self.packages.seconds}

    def _target(self) -> Version:
        wanted = self.wanted or self.present
        if wanted is None:
            raise RolloutError("No working containerd was found on this node.", "Give a version to install.")
        if self.present and self.facts and self.facts["source"] == "embedded":
            if self.options["source"] != "keep":
                owner = self.facts.get("owner_name") or self.facts["owner"].replace("other", "another tool")
                raise RolloutError(
                    f"containerd is part of {owner} on this node, so a second one is not installed.",
                    "Leave rollout_containerd_source at keep.",
                )
            return self.present if wanted.covers(self.present) else wanted
        if self.present and wanted.covers(self.present) and not self._installs(self.present):
            return self.present
        if self.node.source == "embedded":
            raise RolloutError(
                f"The kubelet's runtime at {self.kubelet['endpoint']} is not containerd.service, and does not answer.",
                "Start that runtime, then run again.",
            )
        if self.present and wanted.parts[0] < self.present.parts[0]:
            raise RolloutError(
                f"containerd {wanted} cannot take over the pods of {self.present}.",
                "Use the rollback playbook, which drains the node and removes those pods first.",
            )
        if self.options["offline"]:
            return self.installer.staged(wanted)
        if self.check_mode:
            return self.installer.resolve(wanted)
        target, self.fetched = self.installer.stage(wanted)
        return target

    def _installs(self, target: Version) -> bool:
        if self.node.source == "embedded":
            return False
        if target != self.present or self.source != self.node.source:
            return True
        if self.source == "tarball":
            return bool(displaced_packages(self.node))
        package = self.packages.installed()[PACKAGES[self.source]]
        return not package.complete or package.upstream != target

    def _needs_restart(self) -> bool:
        """Whether a pending restart is done now. A call that only pins never restarts; an offline upgrade does."""
        facts = self.facts
        if not facts or not is_host_service(facts) or not (self.options["configure"] or self.options["offline"]):
            return False
        return facts["restart_owed"] or not facts["cri_serving"]

    def _limit_to_keep(self, installs: bool) -> dict[str, str]:
        limit = limit_at_risk(self.facts, self.source) if self.facts and installs else None
        return {LIMITS: limits_text(limit)} if limit and not self.host.exists(LIMITS) else {}

    def _diff(self, outcome: Mapping[str, str] | None, limit: Mapping[str, str]) -> list[dict[str, str]]:
        before = dict(self.facts["packages"]) if self.facts else {}
        if self.node.source == "tarball" and self.present:
            before = Tarball(self.node).outcome(self.present)
        after = outcome or before
        diff = package_diff(before, after, self.packages.pins("containerd"), after if self.source in PACKAGES else [])
        limits = [{"before_header": path, "after_header": path, "before": "", "after": limit[path]} for path in limit]
        return [diff] * (diff["before"] != diff["after"]) + limits

    def _unit_diff(self, kept: str | None) -> list[dict[str, str]]:
        if not self.facts:
            return []
        before = {path: self.host.read(path) or "" for path in unit.site_files(self.host)}
        after = {**before, **({unit.KEPT_SETTINGS: kept} if kept else {})}
        if posixpath.dirname(self.facts["binary"]) != self.installer.directory:
            after = {
                path: unit.repointed(after[path], self.facts["binary"], self.installer.directory) for path in after
            }
        if unit.UNIT_FILE in after and self.node.source == "tarball" != self.source:
            after[unit.UNIT_FILE] = ""
        changed = {path: (before.get(path, ""), text) for path, text in after.items() if text != before.get(path, "")}
        return [
            {"before_header": path, "after_header": path, "before": unit.shown(old), "after": unit.shown(new)}
            for path, (old, new) in changed.items()
        ]

    def _daemon_left_behind(self, target: Version) -> Daemon | None:
        """The running 1.x, where the target is 2.x."""
        running = find_version(self.facts["running_version"] or "") if self.facts else None
        return system_daemon(self.host) if running and running.parts < (2,) <= target.parts else None

    def _refuse_old_shims(self, target: Version) -> None:
        daemon = self._daemon_left_behind(target)
        if daemon and (pods := old_shims.pods(self.host, daemon)):
            raise RolloutError(
                f"containerd {target} lacks the version 1 shim under which {len(pods)} of the node's pods run.",
                "Use the upgrade playbook, which drains the node and has the kubelet recreate the remaining pods.",
            )

    def _try(
        self, target: Version, installs: bool, config: Config, files: Mapping[str, str], edit: Mapping[str, Any]
    ) -> None:
        main = self.facts["config_path"] if self.facts else DEFAULT_CONFIG
        drafts = {path: files.get(path, config.files.get(path, "")) for path in config.files or files.keys() & {main}}
        # What staging has tried need not be unpacked again while the node is out of service.
        record = f"{CACHE_DIR}/containerd-tried"
        trial = hashlib.sha256(json.dumps([self.source, target.text, drafts]).encode()).hexdigest()
        if self.options["offline"] and self.host.read(record) == trial:
            return
        present = contextlib.nullcontext(self.facts["binary"] if self.facts else "")
        with self.installer.binary(target) if installs else present as binary:
            try_config(self.host, binary, target, drafts, config.secrets, bool(edit.get("has_nvidia")))
        self.host.write(record, trial, mode=0o600)

    def _change(self, target: Version | None, config: Config, files: Mapping[str, str]) -> None:
        """Writes the config, installs and restarts. The config goes first, since package scripts restart the daemon."""
        host = self.host
        old = {path: host.read(path) for path in files if path != LIMITS}
        for path, text in old.items():
            if text is not None:
                host.write(PREVIOUS + path, text, mode=0o600)
        host.write(RESTART_REQUIRED, "")
        try:
            if target and (daemon := self._daemon_left_behind(target)):
                old_shims.remove_pods(host, daemon)
            _write_all(host, files)
            if target:
                with _keeping(host, {**config.files, **files}):
                    self.installer.install(target)
                self._expect(target)
            restart_and_verify(host)
        except (RolloutError, OSError) as error:
            cause = error.cause if isinstance(error, RolloutError) else f"{error}."
            fix = error.fix if isinstance(error, RolloutError) else "Check the node's free space."
            raise RolloutError(f"{cause} {self._back_out(old)}".strip(), fix, changed=True) from error

    def _expect(self, target: Version) -> None:
        self.host.run("systemctl", "daemon-reload")
        daemon = system_daemon(self.host)
        found = binary_version(self.host, daemon.binary) if daemon else None
        if found != target:
            raise RolloutError(
                f"containerd {target} was installed, but containerd.service starts {found or 'no working binary'}.",
                "Correct the ExecStart that `systemctl cat containerd` shows.",
            )

    def _back_out(self, old: Files) -> str:
        if not old and not self.host.exists(KUBELET_STOPPED):
            return ""
        try:
            _write_all(self.host, old)
            restart_and_verify(self.host)
        except (RolloutError, OSError):
            return "The earlier config was restored, but containerd does not serve CRI with it either."
        return "The earlier config was restored, and containerd serves CRI with it."


def _nothing_installed(host: Host) -> dict[str, Any]:
    """The facts that the review needs on a node without containerd. A removed package may have left its config."""
    return {
        "owner": "host",
        "source": None,
        "version": None,
        "running_version": None,
        "config_path": DEFAULT_CONFIG,
        "config_files": Config(host, DEFAULT_CONFIG).facts(),
        "open_file_limit": None,
        "deprecations": [],
        "packages": {},
    }


def _write_all(host: Host, files: Files) -> None:
    for path, text in files.items():
        if text is None:
            host.remove(path)
        else:
            host.write(path, text, mode=0o600 if Secrets().redact(text) != text else 0o644)


@contextlib.contextmanager
def _keeping(host: Host, files: Mapping[str, str]) -> Iterator[None]:
    """Restores these files after a package transaction, since rpm renames the edited config of a removed package.

    They are recorded on disk, so that a later run can restore them if this one is killed.
    """
    host.write(KEPT_CONFIG, json.dumps({"schema": 1, "files": files}), mode=0o600)
    try:
        yield
    finally:
        _put_back(host)


def _put_back(host: Host) -> None:
    record = host.read(KEPT_CONFIG)
    if record:
        # A package's files keep their build time, so a newer one has been edited since.
        written = host.path(KEPT_CONFIG).stat().st_mtime
        files = json.loads(record)["files"]
        _write_all(host, {p: files[p] for p in files if not host.exists(p) or host.path(p).stat().st_mtime <= written})
        host.remove(KEPT_CONFIG)
