"""Nodes whose containerd something else manages. The daemons are real; the owners are only their file layouts."""

from tests.lab import wait_for

from .machine import CONFIG, new_version, old_version

K3S = "/var/lib/rancher/k3s"


def test_kubesprays_config_is_left_alone_while_its_tarball_is_upgraded(boot):
    machine = boot()
    config = machine.node.read(CONFIG)
    machine.containerd(version=old_version(), source="tarball", configure=False)
    machine.node.sh("mkdir -p /etc/kubernetes; cd /etc/kubernetes; touch kubelet.env kubelet-config.yaml")
    fixes = " ".join(item["fix"] for item in machine.containerd(version=new_version())["findings"])
    assert "containerd_additional_runtimes" in fixes
    assert f"containerd_version: {new_version()}" in fixes
    assert machine.node.read(CONFIG) == config
    assert machine.facts()["running_version"] == new_version()


def test_an_embedded_containerd_is_told_from_the_one_beside_it_and_never_replaced(boot):
    machine = boot()
    machine.containerd(version=new_version(), source="tarball", download_only=True)
    config = f"{K3S}/agent/etc/containerd/config.toml"
    machine.node.write(
        config,
        'version = 3\nroot = "/var/lib/containerd/k3s"\nstate = "/run/k3s/containerd"\n'
        '[grpc]\naddress = "/run/k3s/containerd/containerd.sock"\n',
    )
    machine.node.sh(
        f"mkdir -p {K3S}/data/abc/bin; cp /var/cache/gpufleet-rollout/containerd/{new_version()}/c* {K3S}/data/abc/bin;"
        f"systemd-run --unit k3s {K3S}/data/abc/bin/containerd -c {config}"
    )
    wait_for("the embedded containerd", lambda: machine.facts()["cri_serving"])
    facts = machine.facts()
    assert (facts["owner"], facts["version"], facts["config_path"]) == ("k3s", new_version(), config)

    assert "Upgrade k3s instead" in machine.refusal(version="2.3")
    assert "a second one is not installed" in machine.refusal(source="tarball")
    state = machine.state()
    result = machine.containerd()
    assert not result["changed"]
    assert "k3s adds the runtime if the toolkit is installed when it starts" in machine.output
    assert machine.state() == state


def test_a_snaps_containerd_under_a_kubelet_of_another_name_gets_no_second_one(boot):
    machine = boot("current", cluster=True)
    snap, socket = "/snap/microk8s/1", "/var/snap/microk8s/common/run/containerd.sock"
    machine.node.write("/var/snap/microk8s/current/args/containerd.toml", machine.node.read(CONFIG))
    machine.node.sh(
        f"""set -e
        systemctl disable --now kubelet containerd
        install -Dt {snap} /usr/bin/containerd* /usr/bin/ctr; cp /usr/bin/kubelet {snap}/kubelite
        dpkg --purge --force-depends containerd
        systemd-run -p Type=notify -p Delegate=yes {snap}/containerd -a {socket} \\
            -c /var/snap/microk8s/current/args/containerd.toml
        systemd-run {snap}/kubelite --config /var/lib/kubelet/config.yaml \\
            --kubeconfig /etc/kubernetes/kubelet.conf --container-runtime-endpoint {socket}
        """
    )
    facts = machine.facts()
    assert (facts["owner_name"], facts["binary"], facts["cri_serving"]) == ("MicroK8s", f"{snap}/containerd", True)
    assert "a second one is not installed" in machine.refusal(source="distro")
    run = machine.lab.playbook("upgrade")
    assert run.returncode == 0, run.stdout
    assert machine.out("command -v containerd || true") == ""


def test_another_packages_binaries_stay_while_its_config_is_edited_and_rolled_back(boot):
    machine = boot()
    config = machine.node.read(CONFIG)
    control = "Package: vendor-containerd\nVersion: 1\nArchitecture: all\nMaintainer: -\nDescription: -\n"
    machine.node.write("/tmp/p/DEBIAN/control", control)
    machine.node.sh(
        "set -e; cp --parents /usr/bin/containerd* /usr/bin/ctr /usr/lib/systemd/system/containerd.service /tmp/p;"
        "dpkg-deb -Znone --build /tmp/p; dpkg --purge containerd; dpkg --install /tmp/p.deb"
    )
    machine.node.write(CONFIG, config)
    machine.node.sh("systemctl daemon-reload; systemctl restart containerd")
    assert "Upgrade vendor-containerd instead" in machine.refusal(version=new_version())
    assert "a second one is not installed" in machine.refusal(source="tarball")
    machine.journal("staged", target={"containerd": old_version()})
    machine.journal("changing")
    assert machine.containerd()["restarted"]
    assert not machine.containerd()["changed"]
    assert "nvidia" in machine.facts()["effective"]["runtimes"]
    machine.journal("restoring")
    assert (machine.node.read(CONFIG), machine.out("dpkg --verify vendor-containerd")) == (config, "")
    assert machine.facts()["cri_serving"]


def test_a_tarball_is_not_written_through_a_link(boot):
    machine = boot("el")
    machine.node.sh("ln -s /usr/bin/runc /usr/local/bin/ctr")
    assert "belongs to the package containerd.io" in machine.refusal(version=new_version(), source="tarball")
    machine.node.sh("touch /usr/local/bin/k3s; ln -sf k3s /usr/local/bin/ctr")
    assert "is a link to /usr/local/bin/k3s" in machine.refusal(version=new_version(), source="tarball")
