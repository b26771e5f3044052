"""How a node's CDI specs compare with the one spec that it should have."""

from __future__ import annotations

import posixpath

from ..facts import CdiFacts, CdiSpecFacts
from ..gpus import OPERATOR_DRIVER_ROOT, GpuSurvey
from ..host import Host
from .refresh import Refresh
from .specs import SPEC_DIRS, Spec, conflicts, duplicated, find_specs, omissions, stale_reasons, usable_uuids

_STATIC_DIR = SPEC_DIRS[0]
_OPERATOR_TOOLKIT = "/usr/local/nvidia/toolkit"
_SELECTION_SETTING = "NVIDIA_CTK_CDI_GENERATE_DEVICE_IDS"


class CdiState:
    def __init__(self, host: Host, survey: GpuSurvey) -> None:
        self._host = host
        self._survey = survey
        self.refresh = Refresh(host)
        own_dir = [posixpath.dirname(self.refresh.output)] if self.refresh.available else []
        self.specs = find_specs(host, directories=list(dict.fromkeys([*SPEC_DIRS, *own_dir])))
        self.path = self.refresh.output if self.refresh.available else self._static_path()
        self.main = next((spec for spec in self.specs if spec.path == self.path), None)
        self.others = [spec for spec in self.specs if spec is not self.main]

    def stale(self, spec: Spec) -> list[str]:
        reasons = stale_reasons(self._host, spec, self._survey)
        if spec.path == self.path and not spec.unreadable and _SELECTION_SETTING not in self.refresh.settings:
            reasons += omissions(self._host, spec, self._survey)
        return reasons

    def superseded(self, main: Spec, any_name: bool = False) -> list[Spec]:
        """Earlier output of the toolkit that `main` replaces. A valid spec that adds devices of its own is kept."""
        return [
            spec
            for spec in self.others
            if (any_name or spec.has_toolkit_name)
            and (self.stale(spec) or set(spec.devices) <= set(main.devices) or conflicts([spec, main]))
        ]

    def facts(self) -> CdiFacts:
        specs = [
            CdiSpecFacts(
                path=spec.path, schema=spec.schema, driver=spec.driver, devices=spec.devices, stale=self.stale(spec)
            )
            for spec in self.specs
        ]
        refresh = self.refresh
        is_rewritten = refresh.available and not (refresh.disabled or refresh.skips_module or refresh.failed_at_boot)
        facts = CdiFacts(
            specs=specs,
            duplicates=duplicated(self.specs),
            survives_reboot=is_rewritten or any(spec.path.startswith(_STATIC_DIR) for spec in self.specs),
            current=self._is_current(),
        )
        if refresh.failed_at_boot:
            facts["refresh_failed"] = True
        return facts

    @property
    def custom_spec(self) -> Spec | None:
        """The main spec, if the site wrote it under its own name. Such a spec is never rewritten."""
        return self.main if self.main and not self.refresh.available and not self.main.has_toolkit_name else None

    @property
    def needs_drop_in(self) -> bool:
        """Whether the next boot would leave no spec, or one without /dev/nvidia-uvm, which is of no use to CUDA.

        Debian's packages never make that device at boot. With others, the spec that the last boot wrote shows it.
        """
        refresh = self.refresh
        lacks_uvm = refresh.has_debian_driver or bool(self.main and self.main.devices and not self.main.allows_cuda)
        return refresh.available and (refresh.skips_module or (lacks_uvm and not refresh.makes_devices))

    @property
    def nothing_to_describe(self) -> bool:
        """Every GPU is in MIG mode and has no instance yet."""
        return bool(self._survey.answering) and not self._survey.error and not usable_uuids(self._survey)

    def _is_current(self) -> bool:
        if operator_writes_specs(self._host):
            return True
        if self.refresh.disabled or self.needs_drop_in:
            return False
        if self.nothing_to_describe:
            return self.main is None
        return not (self.main is None or self.stale(self.main) or self.superseded(self.main) or conflicts(self.specs))

    def _static_path(self) -> str:
        """The path of the main spec in /etc/cdi. One that the site named itself is used while it is valid."""
        static = [spec for spec in self.specs if spec.path.startswith(_STATIC_DIR)]
        kept = [spec for spec in static if spec.has_toolkit_name] or [
            spec
            for spec in static
            if not stale_reasons(self._host, spec, self._survey) and not omissions(self._host, spec, self._survey)
        ]
        return kept[0].path if kept else f"{_STATIC_DIR}/nvidia.yaml"


def operator_writes_specs(host: Host) -> bool:
    """Whether the GPU Operator runs the driver or the toolkit. Only its pods can then keep a spec current."""
    return (host.exists(_OPERATOR_TOOLKIT) and host.which("nvidia-ctk") is None) or (
        host.exists(f"{OPERATOR_DRIVER_ROOT}/usr/bin/nvidia-smi") and host.which("nvidia-smi") is None
    )
