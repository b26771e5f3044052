"""The four packages of the NVIDIA Container Toolkit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .model import Files, Package, fake_binary, systemctl
from .stock import numbers

NAMES = (
    "nvidia-container-toolkit",
    "nvidia-container-toolkit-base",
    "libnvidia-container-tools",
    "libnvidia-container1",
)
REFRESH_UNITS = "nvidia-cdi-refresh.path nvidia-cdi-refresh.service"
# The conditions, the commands and the limits are those of deployments/systemd in the toolkit 1.20.
REFRESH: Files = {
    "/etc/nvidia-container-toolkit/nvidia-cdi-refresh.env": "# NVIDIA_CTK_DEBUG=1\n",
    "/usr/lib/systemd/system/nvidia-cdi-refresh.service": """\
[Unit]
Description=Refresh the NVIDIA CDI spec
ConditionPathExists=/usr/bin/nvidia-smi
StartLimitBurst=5
StartLimitIntervalSec=10s

[Service]
Type=oneshot
Environment=NVIDIA_CTK_CDI_OUTPUT_FILE_PATH=/var/run/cdi/nvidia.yaml
EnvironmentFile=-/etc/nvidia-container-toolkit/nvidia-cdi-refresh.env
ExecCondition=/usr/bin/grep -qE '/(nvidia|nvidia-current)[.]ko' /lib/modules/%v/modules.dep
ExecStart=/usr/bin/nvidia-smi -L
ExecStart=/usr/bin/nvidia-ctk cdi generate
Restart=on-failure
RestartSec=1s

[Install]
WantedBy=multi-user.target
""",
    "/usr/lib/systemd/system/nvidia-cdi-refresh.path": """\
[Unit]
Description=Watch for a new NVIDIA driver or toolkit

[Path]
PathChanged=/lib/modules/%v/modules.dep
PathChanged=/usr/bin/nvidia-ctk

[Install]
WantedBy=multi-user.target
""",
}


def _runtime(number: str) -> Files:
    # The runtime is called many times for each container, and only `create` is worth starting Python for.
    path = "/usr/bin/nvidia-container-runtime"
    shortcut = 'case " $* " in *" create "* | " --version ") ;; *) exec runc "$@" ;; esac\n'
    return {path: str(fake_binary(path, number)[path]).replace("\n", "\n" + shortcut, 1)}


def packages(versions: Sequence[str]) -> Iterator[Package]:
    top, base, tools, library = NAMES
    for number in versions:
        version, is_old = f"{number}-1", numbers(number) < (1, 18)
        relation = ">=" if is_old else "="
        files = (
            fake_binary("/usr/bin/nvidia-ctk", number)
            | fake_binary("/usr/bin/nvidia-cdi-hook", number)
            | _runtime(number)
        )
        files["/etc/nvidia-container-runtime/config.toml"] = '[nvidia-container-runtime]\nmode = "auto"\n'
        if is_old:
            yield Package(base, version, files=files)
        else:
            installed = f"systemctl enable {REFRESH_UNITS}\n" + systemctl(f"start {REFRESH_UNITS}")
            removing = f"systemctl disable {REFRESH_UNITS}\n" + systemctl(f"stop {REFRESH_UNITS}")
            yield Package(base, version, files=files | REFRESH, installed=installed, removing=removing)
        yield Package(top, version, [f"{base} (= {version})", f"{tools} ({relation} {version})"])
        yield Package(
            tools, version, [f"{library} ({relation} {version})"], fake_binary("/usr/bin/nvidia-container-cli", number)
        )
        yield Package(library, version)
