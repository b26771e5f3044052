"""Repositories, keys, and a package manager that is busy or was cut short."""

import json
from urllib.parse import quote

import pytest

from tests.lab import wait_for
from tests.lab.packages.model import Package

R580 = "580.178.04"
TOOLKIT = (
    "libnvidia-container1",
    "libnvidia-container-tools",
    "nvidia-container-toolkit-base",
    "nvidia-container-toolkit",
)


def toolkit_versions(gpu):
    packages = gpu.packages()
    return {packages[name] for name in TOOLKIT}


def mirror(name, **changes):
    return f"{{{{ rollout_repositories.{name} | combine({json.dumps(changes)}) }}}}"


@pytest.mark.parametrize("kind", ["outdated", "el"])
def test_toolkit_moves_in_lockstep_through_the_sites_entry_and_stays_pinned(boot, kind):
    gpu = boot(kind)
    assert "is refused" in gpu.refusal("container_toolkit", version="1.19.1")
    assert gpu.run("container_toolkit", version="1.20.0")["previous"] == "1.17.8"
    assert gpu.sh("ls /etc/apt/sources.list.d/gpufleet* /etc/yum.repos.d/gpufleet*", check=False) == ""
    assert "create-dev-char-symlinks" in gpu.sh("cat /etc/udev/rules.d/*gpufleet*")
    gpu.upgrade_everything()
    assert toolkit_versions(gpu) == {"1.20.0-1"}
    assert not gpu.run("container_toolkit", version="1.20")["changed"]


def test_toolkit_out_of_step_is_checked_by_its_oldest_and_fixed(boot):
    gpu = boot("current")
    gpu.sh("cd /tmp && apt-get update && apt-get download libnvidia-container1=1.17.8-1 && dpkg -i libnvidia*.deb")
    toolkit = gpu.facts()["toolkit"]
    assert (toolkit["version"], toolkit["in_lockstep"]) == ("1.17.8", False)
    gpu.run("container_toolkit", version="1.20.0")
    assert toolkit_versions(gpu) == {"1.20.0-1"}


def test_one_repository_listed_with_two_keys_names_both_files(boot):
    gpu = boot("outdated")
    listed = gpu.sh("grep -rl /toolkit/ /etc/apt/sources.list.d")
    gpu.node.write(
        "/etc/apt/sources.list.d/second.sources",
        "Types: deb\nURIs: http://10.77.0.1:8080/toolkit/stable/deb/amd64\nSuites: /\nSigned-By: /etc/other.gpg\n",
    )
    message = gpu.refusal("container_toolkit", version="1.20")
    assert listed in message
    assert "second.sources" in message


@pytest.mark.parametrize("kind", ["bare", "el-bare"])
def test_key_with_another_fingerprint_is_refused(boot, kind):
    message = boot(kind).refusal(
        "container_toolkit", version="1.20", repository=mirror("toolkit", key_fingerprint="AB" * 20)
    )
    assert "has the fingerprint" in message


@pytest.mark.parametrize("kind", ["bare", "el-bare"])
def test_repository_that_its_key_did_not_sign_is_refused(boot, kind):
    gpu = boot(kind)
    other = "{{ rollout_repositories.docker }}"
    fingerprint = gpu.lab.run("ansible", "gpu1", "-m", "debug", "-a", f"msg='{other}'").stdout
    repository = json.loads(fingerprint.partition("=>")[2])["msg"]
    changes = {
        "key_url": f"{repository['url']}/{'centos' if gpu.manager == 'dnf' else 'debian'}/gpg",
        "key_fingerprint": repository["key_fingerprint"],
    }
    assert "sign" in gpu.refusal("driver", version=R580, repository=mirror("driver", **changes), download_only=True)


def test_source_marked_trusted_is_checked_all_the_same(boot):
    gpu = boot("bare")
    gpu.node.write(
        "/etc/apt/sources.list.d/site.list", "deb [trusted=yes] http://10.77.0.1:8080/toolkit/stable/deb/amd64 /\n"
    )
    assert "could not be read" in gpu.refusal("container_toolkit", version="1.20", repository={"manage": False})
    assert gpu.run("container_toolkit", version="1.20")["version"] == "1.20.1"
    gpu.sh("apt-get update")


@pytest.mark.parametrize("kind", ["outdated", "el"])
def test_sites_own_sources_serve_and_a_vanished_repository_is_reported(boot, kind):
    gpu = boot(kind)
    assert gpu.run("driver", version=R580, repository={"manage": False}, download_only=True)["changed"]
    assert not gpu.run("driver", version=R580, repository={"manage": False}, download_only=True)["changed"]
    gpu.lab.fault("repository-down")
    assert "cannot be read" in gpu.refusal("container_toolkit", version="1.20")
    offers = gpu.run("package_info", components=["driver", "toolkit"])["offers"]
    assert all("nvidia" in offer["errors"] for offer in offers.values())
    # The packages can be rebuilt from their installed files.
    assert all(offer["restorable"] for offer in offers.values())
    assert "No toolkit 1.20 is staged" in gpu.refusal("container_toolkit", version="1.20", offline=True)


@pytest.mark.parametrize("kind", ["outdated", "el"])
def test_damaged_download_is_not_installed(boot, kind):
    gpu = boot(kind)
    gpu.run("container_toolkit", version="1.20.0", download_only=True)
    gpu.sh("truncate -s 100 /var/cache/gpufleet-rollout/packages/toolkit/1.20.0/libnvidia-container1[-_]*")
    assert "missing or damaged" in gpu.refusal("container_toolkit", version="1.20.0", offline=True)
    gpu.run("container_toolkit", version="1.20.0")
    assert toolkit_versions(gpu) == {"1.20.0-1"}


def test_waits_for_a_busy_package_manager(boot):
    gpu = boot("outdated")
    gpu.node.write(
        "/tmp/hold.py",
        "import fcntl, time\nlock = open('/var/lib/dpkg/lock-frontend', 'w')\nfcntl.lockf(lock, fcntl.LOCK_EX)\n"
        "time.sleep(600)\n",
    )
    gpu.sh("systemd-run --unit hold python3 /tmp/hold.py; sleep 1")
    assert "busy for 1 s" in gpu.refusal("container_toolkit", version="1.20.0", lock_timeout=1)
    gpu.sh("systemd-run --on-active=5 --timer-property=AccuracySec=1 systemctl stop hold")
    gpu.run("container_toolkit", version="1.20.0")
    assert toolkit_versions(gpu) == {"1.20.0-1"}


@pytest.mark.parametrize("kind", ["outdated", "ubuntu", "el"])
def test_power_cut_in_the_middle_of_the_transaction_is_finished_by_a_rerun(boot, kind):
    gpu = boot(kind)
    gpu.run("driver", version=R580, download_only=True)
    gpu.node.fault("slow-dpkg", "60")
    with gpu.lab.popen(*gpu.command("driver", version=R580, flavor="open", offline=True)) as first:
        wait_for("the build", lambda: gpu.sh("ls /run/lab/building", check=False))
        gpu.node.fault("slow-dpkg", on=False)
        gpu.node.power_off()
        gpu.node.power_on()
        first.terminate()
    facts = gpu.facts()
    assert facts["driver"]["on_disk"] is None
    # rpm builds the module after it has recorded the packages, and keeps no note of a cut.
    assert facts["packages_interrupted"] == (kind != "el")
    assert R580 in gpu.run("package_info", components=["driver"])["offers"]["driver"]["versions"]["nvidia"]
    gpu.run("driver", version=R580, download_only=True)
    gpu.run("driver", version=R580, flavor="open", offline=True)
    facts = gpu.facts()
    assert (facts["packages_interrupted"], facts["driver"]["pinned"], gpu.driver_builds()) == (False, True, {R580})
    assert gpu.reboot_into() == R580


PROXY = """
import http.server, shutil, urllib.error, urllib.request

class Proxy(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        try:
            answer = urllib.request.urlopen(self.path.replace("mirror.invalid", "10.77.0.1:8080"))
        except urllib.error.HTTPError as error:
            return self.send_error(error.code)
        self.send_response(200)
        self.send_header("Content-Length", answer.headers["Content-Length"])
        self.end_headers()
        shutil.copyfileobj(answer, self.wfile)

http.server.ThreadingHTTPServer(("127.0.0.1", 3128), Proxy).serve_forever()
"""


@pytest.mark.parametrize(
    ("kind", "setting"),
    [
        ("bare", """echo 'Acquire::http::Proxy "http://127.0.0.1:3128";' > /etc/apt/apt.conf.d/99proxy"""),
        ("el-bare", "echo proxy=http://127.0.0.1:3128 >> /etc/dnf/dnf.conf"),
    ],
    ids=["apt", "dnf"],
)
def test_key_and_packages_come_through_the_package_managers_proxy(boot, kind, setting):
    gpu = boot(kind)
    gpu.node.write("/tmp/proxy.py", PROXY)
    gpu.sh(f"systemd-run --unit proxy python3 /tmp/proxy.py; {setting}")
    wait_for("the proxy", lambda: gpu.sh("grep :0C38 /proc/net/tcp", check=False))
    behind = mirror("toolkit", url="http://mirror.invalid/toolkit", key_url="http://mirror.invalid/toolkit/gpgkey")
    gpu.run("container_toolkit", version="1.20.0", repository=behind)
    assert toolkit_versions(gpu) == {"1.20.0-1"}


PASSWORD = "Zq8/Zq8@Zq8%41Zq8#Zq8?Zq8:$arch"
GUARDED_MIRROR = """
import base64, http.server, shutil, subprocess, urllib.error, urllib.request

class Mirror(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        subprocess.run("cat /proc/[0-9]*/cmdline >> /root/command-lines", shell=True)
        if self.headers["Authorization"] != "Basic " + base64.b64encode(b"ops:{password}").decode():
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="mirror"')
            self.send_header("Content-Length", "0")
            return self.end_headers()
        try:
            answer = urllib.request.urlopen("http://10.77.0.1:8080" + self.path)
        except urllib.error.HTTPError as error:
            return self.send_error(error.code)
        self.send_response(200)
        self.send_header("Content-Length", answer.headers["Content-Length"])
        self.end_headers()
        shutil.copyfileobj(answer, self.wfile)

http.server.ThreadingHTTPServer(("127.0.0.1", 3128), Mirror).serve_forever()
"""


@pytest.mark.parametrize(("kind", "ending"), [("bare", ""), ("bare", " space"), ("el-bare", " space ")])
def test_mirrors_password_reaches_it_and_no_other_user_of_the_node(boot, kind, ending):
    gpu = boot(kind)
    gpu.node.write("/root/mirror.py", GUARDED_MIRROR.format(password=PASSWORD + ending))
    gpu.sh("systemd-run --unit mirror python3 /root/mirror.py")
    wait_for("the mirror", lambda: gpu.sh("grep :0C38 /proc/net/tcp", check=False))
    # First without a password, so that the source file is there already.
    gpu.run("container_toolkit", version="1.20.0")
    url = f"http://ops:{quote(PASSWORD + ending, safe='')}@127.0.0.1:3128/toolkit"
    gpu.run("container_toolkit", version="1.20.1", repository=mirror("toolkit", url=url, key_url=f"{url}/gpgkey"))
    assert toolkit_versions(gpu) == {"1.20.1-1"}
    gpu.sh("dnf -y makecache" if gpu.manager == "dnf" else "apt-get update --error-on=any")
    nobody = "setpriv --reuid=65534 --regid=65534 --clear-groups"
    readable = f"{nobody} grep -Erls 'Zq8.{{1,3}}Zq8' /etc /var/log /var/cache /var/lib"
    assert gpu.sh(f"{readable}; grep -c Zq8 /root/command-lines", check=False) == "0"


def test_dnfs_variables_are_expanded_as_dnf_does(boot):
    """The key's name follows EPEL 10's repository file."""
    gpu = boot("el")
    gpu.add_repository(Package("nvidia-site-tool", f"{R580}-1"))
    gpu.sh("mkdir -p /etc/dnf/vars; echo srv > /etc/dnf/vars/top; rpm -e --allmatches gpg-pubkey")
    gpu.sh("mv /srv/site.asc /srv/KEY-9-x86_64-plain")
    key = "file:///$top/KEY-$releasever_major-${arch}${releasever_minor:+-z}-${absent:-plain}"
    gpu.node.write("/etc/yum.repos.d/site.repo", f"[site-$basearch]\nbaseurl=file:///${{top}}/site\ngpgkey={key}\n")
    result = gpu.run("driver", version=R580, package_names={"optional": ["nvidia-site-tool"]}, download_only=True)
    assert "nvidia-site-tool" in result["packages"]
