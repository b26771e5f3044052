"""The driver module compiles while the node serves, with the real DKMS, compiler and kernel headers."""

import subprocess

import pytest

from tests.lab import real_packages, wait_for
from tests.lab.packages import modules
from tests.lab.packages.system import NEWER_KERNEL

from ..packages.machine import Machine
from .support import COMPILER, DISABLE_COMPILER, compiler_calls

R580 = "580.178.04"
STAGE = {"version": R580, "flavor": "open", "download_only": True}
INSTALL = {"version": R580, "flavor": "open", "offline": True}
CACHE = "/var/cache/gpufleet-rollout"
BUILD_STATE = """
find /etc/dkms /var/lib/dkms /usr/src/nvidia* /lib/modules/*/updates /lib/modules/*/extra /lib/modules/*/modules.dep \
    /boot -type f 2>/dev/null | sort | xargs sha256sum
ls /usr/src /usr/bin | sha256sum
cat /proc/driver/nvidia/version /proc/1/mounts
systemctl show --property=UnitsLoadStartTimestampMonotonic
"""
# As when a kernel release gives a function one more argument.
CHANGE_KERNEL_API = (
    "sed -i 's/proc_mkdir(const char \\*, struct proc_dir_entry \\*/&, int/' /usr/src/*-common/include/linux/proc_fs.h"
)


@pytest.fixture
def boot(make_lab):
    return lambda kind: Machine(make_lab(gpu1=kind, cluster=False), kind.removeprefix("real-"))


def begin(gpu):
    gpu.run("node_journal", state="changing", target={"driver": R580}, repositories="{{ rollout_repositories }}")


def installed_modules(gpu):
    return gpu.sh("find /lib/modules/*/updates /lib/modules/*/extra -type f | sort | xargs sha256sum", check=False)


def wrap_compiler(gpu, line):
    """Run a shell line before each call of the compiler, which needs its own name to find its parts."""
    gpu.sh(f"""cc={COMPILER}; cp $cc $cc.real; printf '#!/bin/sh\\n%s\\nexec %s "$@"\\n' '{line}' $cc.real > $cc""")


@pytest.mark.parametrize("kind", ["real", "real-el"])
def test_only_staging_compiles(boot, kind):
    gpu = boot(kind)
    before, old_modules = (gpu.sh(BUILD_STATE), gpu.live_state()), installed_modules(gpu)
    assert gpu.run("driver", **STAGE)["compiled"] == [real_packages.kernel()]
    assert (gpu.sh(BUILD_STATE), gpu.live_state()) == before

    gpu.sh(DISABLE_COMPILER)
    assert not gpu.run("driver", **STAGE)["changed"]
    begin(gpu)
    gpu.run("driver", **INSTALL)
    assert gpu.sh("modinfo -F version nvidia; modinfo -F license nvidia").splitlines() == [R580, "Dual MIT/GPL"]
    gpu.run("node_journal", state="restoring")
    assert installed_modules(gpu) == old_modules
    assert compiler_calls(gpu.node) == ""
    assert gpu.sh("grep -rl gpufleet /etc/dkms /var/lib/dkms --include=*.conf", check=False) == ""


@pytest.mark.parametrize("kind", ["real", "real-el"])
def test_a_driver_that_does_not_compile_fails_in_staging(boot, kind):
    gpu = boot(kind)
    gpu.sh(CHANGE_KERNEL_API)
    before = gpu.sh(BUILD_STATE)
    message = gpu.refusal("driver", **STAGE)
    assert f"Driver {R580} does not compile for kernel {real_packages.kernel()}" in message
    assert "error: too few arguments to function 'proc_mkdir'" in message
    assert "proc_mkdir" in gpu.sh(f"cat {message.partition('The whole log is ')[2].partition('. ')[0]}")
    # Nor does an install that was never staged, or staged in vain, remove the working module.
    assert "too few arguments" in gpu.refusal("driver", **INSTALL)
    assert gpu.sh(BUILD_STATE) == before


def test_staging_brings_its_own_compiler_headers_and_dkms(boot):
    gpu = boot("real-bare")
    before = gpu.sh(BUILD_STATE, check=False), gpu.live_state()
    assert gpu.run("driver", **STAGE)["compiled"] == [real_packages.kernel()]
    assert (gpu.sh(BUILD_STATE, check=False), gpu.live_state()) == before
    assert not gpu.run("driver", **STAGE)["changed"]

    # The compiler is installed with the driver, but under another name.
    gpu.sh("dpkg-divert --no-rename --add /usr/bin/x86_64-linux-gnu-gcc-14")
    gpu.run("driver", **INSTALL)
    # The key that signed the module in staging is gone. The node's own has signed it again, once.
    serial = gpu.sh("openssl x509 -inform DER -in /var/lib/dkms/mok.pub -noout -serial").removeprefix("serial=")
    assert gpu.sh("modinfo -F sig_key nvidia").replace(":", "") == serial
    assert gpu.sh("xz -dc $(modinfo -n nvidia) | grep -ac 'Module signature appended'") == "1"
    assert gpu.reboot_into() == R580


def test_the_compiler_yields_to_the_pods(boot):
    gpu = boot("real")
    facts = (
        "$(nice) $(ionice) $(cat /proc/self/oom_score_adj) $(ulimit -d) $(grep -m1 -o run-.*scope /proc/self/cgroup)"
    )
    wrap_compiler(gpu, f'echo "error: {facts}" >&2; exit 1')
    nice, io_class, oom_score, kibibytes, scope = gpu.refusal("driver", **STAGE).split("error: ")[1].split()[:5]
    assert (nice, io_class, oom_score) == ("19", "idle", "1000")
    assert int(kibibytes) <= 17 << 20
    assert scope.startswith("run-")


def test_a_build_that_is_cut_short_stale_or_damaged_is_not_used(boot):
    gpu, kernels = boot("real"), [real_packages.kernel()]
    wrap_compiler(gpu, "if [ -e /opt/hang ]; then sleep 4321; fi")
    gpu.sh("touch /opt/hang")
    before = gpu.sh(BUILD_STATE)
    with gpu.lab.popen(*gpu.command("driver", **STAGE), stdout=subprocess.DEVNULL):
        wait_for("the compiler", lambda: gpu.sh("pgrep -xf 'sleep 4321'", check=False))
        gpu.sh("kill -KILL $(ps -o ppid= -p $(pgrep -ox unshare))")
    wait_for("the build to end with the module", lambda: not gpu.sh("pgrep -xf 'sleep 4321'", check=False))
    assert gpu.sh(f"rm /opt/hang; {BUILD_STATE}") == before
    assert gpu.run("driver", **STAGE)["compiled"] == kernels
    assert gpu.sh(f"ls {CACHE}") == "dkms\npackages"

    gpu.sh(f"truncate -s 100 {CACHE}/dkms/*/*/nvidia/*/module/nvidia-uvm.ko.xz")
    assert gpu.run("driver", **STAGE)["compiled"] == kernels
    gpu.sh("echo '# rebuilt' >> /lib/modules/$(uname -r)/build/.config")
    assert gpu.run("driver", **INSTALL)["compiled"] == kernels


def test_an_install_that_is_killed_changes_no_later_build(boot):
    gpu = boot("real-el")
    gpu.run("driver", **STAGE)
    gpu.node.write(
        "/etc/dkms/framework.conf.d/crash.conf", "if [ -e /etc/dkms/nvidia-580*.conf ]; then sleep 4321; fi\n"
    )
    with gpu.lab.popen(*gpu.command("driver", **INSTALL), stdout=subprocess.DEVNULL) as install:
        wait_for("the package's script", lambda: gpu.sh("pgrep -xf 'sleep 4321'", check=False))
        gpu.node.power_off()
        install.kill()
    gpu.node.power_on()
    gpu.sh(f"rm /etc/dkms/framework.conf.d/crash.conf; test -e /etc/dkms/nvidia-580*.conf; {DISABLE_COMPILER}")
    assert "Bad return status" in gpu.sh(f"dkms add nvidia/{R580}; dkms build nvidia/{R580} 2>&1", check=False)
    assert compiler_calls(gpu.node)


def test_a_change_of_flavour_takes_the_new_modules(boot):
    """Both flavours have one name and version in DKMS, and rpm removes the old package's builds last."""
    gpu = boot("real-el")
    gpu.run("driver", version=R580, flavor="proprietary")
    gpu.run("driver", **STAGE)
    gpu.sh(DISABLE_COMPILER)
    begin(gpu)
    gpu.run("driver", **INSTALL)
    assert gpu.sh("modinfo -F license nvidia") == "Dual MIT/GPL"
    gpu.run("node_journal", state="restoring")
    assert (gpu.sh("modinfo -F license nvidia"), compiler_calls(gpu.node)) == ("NVIDIA", "")


def add_nvidia_fs(gpu):
    """Like the real one, it is compiled against the source and the symbols of the driver that is installed."""
    directory = "/usr/src/nvidia-fs-2.26.6"
    driver = "nvidia/$(shell modinfo -k $(KERNEL_UNAME) -F version nvidia)"
    symbols = f"KBUILD_EXTRA_SYMBOLS=$(wildcard /var/lib/dkms/{driver}/$(KERNEL_UNAME)/*/module/Module.symvers)"
    files = {
        "nvidia-fs.c": (modules.SOURCE / "client.c").read_text(),
        "Kbuild": "obj-m := nvidia-fs.o\n",
        "Makefile": f"all:\n\tcp /var/lib/dkms/{driver}/source/nv-version.h .\n"
        f"\t$(MAKE) -C /lib/modules/$(KERNEL_UNAME)/build M=$(CURDIR) {symbols} modules\n",
        "dkms.conf": 'PACKAGE_NAME=nvidia-fs\nPACKAGE_VERSION=2.26.6\nDEST_MODULE_LOCATION[0]="/extra"\n'
        "MAKE=\"'make' KERNEL_UNAME=$kernelver\"\n",
    }
    for name, text in files.items():
        gpu.node.write(f"{directory}/{name}", text)
    gpu.sh("dkms install nvidia-fs/2.26.6 && modprobe nvidia-fs")


def test_a_module_that_links_against_the_driver_is_compiled_and_saved_with_it(boot):
    gpu = boot("real-el")
    add_nvidia_fs(gpu)
    old = gpu.sh("modinfo -F version nvidia-fs")
    gpu.sh("sed -i '1i #error not for this driver' /usr/src/nvidia-fs-*/nvidia-fs.c")
    message = gpu.refusal("driver", **STAGE)
    assert "nvidia-fs 2.26.6 is in use" in message
    assert "#error not for this driver" in message
    gpu.sh("sed -i 1d /usr/src/nvidia-fs-*/nvidia-fs.c")
    gpu.run("driver", **STAGE)
    gpu.sh(DISABLE_COMPILER)
    begin(gpu)
    gpu.run("driver", **INSTALL)
    assert gpu.sh("modinfo -F version nvidia-fs") == R580
    gpu.run("node_journal", state="restoring")
    assert (gpu.sh("modinfo -F version nvidia-fs"), compiler_calls(gpu.node)) == (old, "")


def test_every_kernel_that_the_package_builds_for_is_compiled(boot):
    gpu = boot("outdated")
    gpu.sh(f"apt-get -qq update && apt-get -qq install linux-image-{NEWER_KERNEL} linux-headers-{NEWER_KERNEL}")
    assert gpu.run("driver", **STAGE)["compiled"] == [NEWER_KERNEL, gpu.sh("uname -r")]


def test_a_node_that_cannot_make_the_sandbox_says_so(boot):
    gpu = boot("outdated")
    gpu.sh("printf '#!/bin/sh\\necho unshare: Operation not permitted >&2; exit 1' > /usr/bin/unshare")
    message = gpu.refusal("driver", **STAGE)
    assert "Operation not permitted" in message
    assert "rollout_driver_precompile" in message
    assert gpu.run("driver", **STAGE, precompile=False)["compiled"] == []
    assert gpu.run("driver", **INSTALL, precompile=False)["version"] == R580
