---
# Every finding id that the code emits, by area. `make docs` writes docs/findings.md from this file and from the files
# of rules, which hold their own ids and messages. See "Adding a finding" in docs/architecture.md.
#
# `id` is one id or a list. In it, {component} stands for each node component, {key} for each component of the matrix,
# and {other} for each one that {key} gives a range for. `rules` names the file of rules that an area lists.
- title: Node audit
  about: "`audit`, `plan` and every run report these for the nodes that they read."
  findings:
    - id: [driver-missing, toolkit-missing]
      severity: error
      meaning: The driver or the Container Toolkit is not installed.
      fix: &upgrade Run `upgrade`.
    - id: driver-mismatch
      severity: error
      meaning: The loaded kernel module, the one on disk and the libraries have different versions.
      fix: *upgrade
    - id: driver-not-loaded
      severity: error
      meaning: The driver is installed, but no kernel module is loaded.
      fix: Read `dmesg`, then run `upgrade`.
    - id: driver-not-working
      severity: error
      meaning: "`nvidia-smi` fails."
      fix: Read `dmesg`.
    - id: [driver-packages-out-of-step, toolkit-packages-out-of-step]
      severity: error
      meaning: The packages of the driver, or those of the Container Toolkit, do not all have the same version.
      fix: *upgrade
    - id: driver-packages-missing
      severity: error
      meaning: The hardware needs more packages, such as Fabric Manager.
      fix: *upgrade
    - id: driver-fabric-not-ready
      severity: error
      meaning: The NVLink fabric has not finished initialising, so CUDA cannot start.
      fix: Read Fabric Manager's log.
    - id: driver-output-unreadable
      severity: warning (unknown)
      meaning: "`nvidia-smi` printed a line that cannot be parsed. The message quotes it."
    - id: driver-from-runfile
      severity: warning
      meaning: The driver came from a `.run` installer, so it is not changed.
      fix: To move to packages, drain the node, run `nvidia-uninstall`, then run `upgrade`.
    - id: cri-not-serving
      severity: error
      meaning: The kubelet's container runtime does not serve CRI.
      fix: Read the runtime's journal.
    - id: kubelet-refuses-cgroup-v1
      severity: error
      meaning: The node boots with cgroup v1, and the present or target Kubernetes version is 1.35 or later.
      fix: Boot the node with cgroup v2.
    - id: kubelet-cgroup-v1-deprecated
      severity: warning
      meaning: "The node boots with cgroup v1, and its kubelet starts only because it has `failCgroupV1: false`."
      fix: Boot the node with cgroup v2.
    - id: cdi-stale
      severity: error
      meaning: A CDI (Container Device Interface) spec does not match the running driver.
      fix: *upgrade
    - id: [cdi-missing, cdi-lost-at-reboot]
      severity: warning
      meaning: There is no CDI spec, or nothing writes it again after a reboot.
      fix: *upgrade
    - id: cdi-duplicate
      severity: warning
      meaning: Several CDI specs define the GPUs.
      fix: Keep one of the files.
    - id: cdi-refresh-failed
      severity: warning
      meaning: The toolkit's unit `nvidia-cdi-refresh.service` failed at boot.
      fix: Read that unit's journal. An upgrade does not fix this.
    - id: "{component}-not-pinned"
      severity: warning
      meaning: The packages are not pinned, so a system upgrade could change them under running jobs.
      fix: *upgrade
    - id: "{component}-drift"
      severity: warning
      meaning: The version differs from that of most nodes with the same groups, GPUs and OS.
      fix: Set one exact version for the group, and run `upgrade`.
    - id: node-not-ready
      severity: warning
      meaning: The Node is not Ready, so it counts against `rollout_max_unavailable`.
      fix: Read the kubelet's journal.
    - id: node-reboot-owed
      severity: warning
      meaning: A reboot is required, because the installed versions are not the running ones.
      fix: *upgrade
    - id: [kernel-pending, node-reboot-requested]
      severity: warning
      meaning: "[Another kernel is installed, or the OS asks for a reboot](maintenance.md#kernels-and-reboots)."
      fix: Run `upgrade`. With a waiver, the node is not rebooted for that reason.
    - id: node-reboot-unknown
      severity: warning
      meaning: "`dnf needs-restarting` gives no answer, so a drained node is rebooted to be safe."
      fix: Install `dnf-plugins-core`.
    - id: node-packages-interrupted
      severity: warning
      meaning: A package transaction was interrupted.
      fix: *upgrade
    - id: node-unknown
      severity: error (unknown); warning if its Node is not Ready
      meaning: The host could not be read.
      fix: Check SSH and sudo.
    - id: node-unreadable
      severity: warning (unknown)
      meaning: A part of the host's state could not be read.

- title: GPU health
  about: "[Verification](verification.md#health) describes the checks behind these."
  findings:
    - id: node-gpu-lost
      severity: error
      meaning: A GPU is on the PCI bus, but does not answer.
      fix: Look for Xid errors in `dmesg`. A GPU that fell off the bus needs a power cycle.
    - id: gpu-ecc-errors
      severity: error
      meaning: A GPU has uncorrectable ECC errors.
    - id: gpu-row-remap
      severity: error
      meaning: A GPU has a failed or pending row remap.
    - id: gpu-recovery-action
      severity: error
      meaning: A GPU asks for a reset.
    - id: gpu-fatal-xid
      severity: error
      meaning: The kernel has logged a fatal Xid since the boot.
    - id: [gpu-pcie-narrow, gpu-nvlink-degraded, rdma-port-degraded]
      severity: warning; error on a node that has failed verification
      meaning: >-
        A PCIe link, an NVLink or an RDMA port is worse than when the node was last staged, or worse than
        [comparable ones](verification.md#in-the-audit).
    - id: gpudirect-module-not-loaded
      severity: error
      meaning: "`nvidia_peermem` or another GPUDirect module is configured to load at boot, and is not loaded."
    - id: cuda-does-not-start
      severity: error
      meaning: "`cuInit` fails, hangs or crashes, or finds too few GPUs."
    - id: node-health-unreadable
      severity: warning (unknown)
      meaning: A health value or the kernel's log could not be read.
    - id: gpu-held-open
      severity: info
      meaning: Lists the pods and services that have each GPU open.

- title: Rollouts and the cluster
  findings:
    - id: node-unfinished
      severity: warning
      meaning: An earlier run stopped halfway on the node, or left it cordoned.
      fix: Run `upgrade` to finish it, or `rollback`.
    - id: node-waiting
      severity: warning
      meaning: A rollout has cordoned the node to let its jobs finish.
      fix: Run `upgrade` to go on, or `abort` to uncordon it.
    - id: node-in-progress
      severity: warning
      meaning: A running rollout is changing the node, so its other findings may be temporary.
      fix: Run `status`.
    - id: node-deferred
      severity: warning
      meaning: An earlier run could not drain the node. The message says since when.
      fix: Remove what blocks the drain, then run `upgrade`.
    - id: rollout-live
      severity: warning
      meaning: Another run holds the cluster's Lease.
      fix: Run `status`.
    - id: rollout-paused
      severity: warning
      meaning: Rollouts are paused.
      fix: Run `resume`.
    - id: cluster-unreadable
      severity: warning (unknown)
      meaning: A part of the cluster could not be read.
      fix: Grant the access that [examples/rbac](../examples/rbac) lists.
    - id: waiver-expired
      severity: warning
      meaning: A waiver that would have applied is past its `until` date.
      fix: Fix the finding and remove the waiver, or renew it.

- title: Drain forecast
  about: A plan reports these for the nodes that it would drain.
  findings:
    - id: drain-budget
      severity: warning
      meaning: A pod's PodDisruptionBudget allows no disruption now, so the node would be deferred.
      fix: Add a replica, or loosen the PodDisruptionBudget.
    - id: drain-several-budgets
      severity: warning
      meaning: Several PodDisruptionBudgets select one pod, so Kubernetes never evicts it.
      fix: Make their selectors disjoint.
    - id: drain-bare-pod
      severity: warning
      meaning: A pod has no controller, so evicting it needs your consent.
      fix: "Let it finish, or set `rollout_evict_bare_pods: true`."
    - id: drain-empty-dir
      severity: warning
      meaning: A pod would lose its emptyDir data, so evicting it needs your consent.
      fix: "Let it finish, or set `rollout_delete_emptydir_data: true`."
    - id: drain-no-room
      severity: warning
      meaning: A GPU pod has no other node to run on. It is evicted anyway.
      fix: Free some GPUs, or accept that the pod waits.

- title: Other findings of a plan
  findings:
    - id: "{component}-better-not-offered"
      severity: warning
      meaning: The node's repositories lack the version that `auto` would choose first.
    - id: "{component}-newer-build"
      severity: info
      meaning: The node's repositories have a newer version of the same branch or minor version.
      fix: Set the target to `latest` to install it.
    - id: "{component}-latest-unknown"
      severity: warning
      meaning: The target is `latest`, and the snapshot does not say which versions the repositories have.
      fix: Run `plan` on the nodes.
    - id: "{component}-held"
      severity: warning
      meaning: A package hold that this collection did not set would stop the node's upgrade.
      fix: Remove it with `apt-mark unhold` or `dnf versionlock delete`.
    - id: "{component}-not-ours"
      severity: warning
      meaning: You named a version, but another tool manages that component, so it is not changed.
      fix: Set the version in that tool.
    - id: kernel-no-fallback
      severity: warning
      meaning: If the new kernel fails, the boot loader cannot be told to boot the old one.
    - id: maintenance-without-hooks
      severity: warning
      meaning: The maintenance has no hooks, so it would only drain and verify the node, and then count as done.
    - id: hook-not-covered
      severity: warning
      meaning: >-
        A hook uses a file that [no approval can cover](upgrading.md#have-a-plan-approved), or release 1.0.0 made the
        plan.
    - id: gate-closed
      severity: warning
      meaning: A [gate](maintenance.md#gates) would hold up the run at present.
    - id: plan-too-many-unreachable
      severity: warning
      meaning: More hosts are unreachable than `rollout_max_failures` allows, so no drain would start.
      fix: Fix those hosts, leave them out with `--limit`, or raise `rollout_max_failures`.
    - id: plan-operator-may-wait
      severity: warning; error if the chart is upgraded first
      meaning: A deferred node keeps its old versions, so the GPU Operator's upgrade may be refused after the nodes.
      fix: Fix the reason why the node is deferred.
    - id: gpu-operator-toolkit-unknown
      severity: error
      meaning: The new chart needs a newer toolkit, and the toolkit of a node outside the run is unknown.
      fix: Select that node too, or check its toolkit and waive this.
    - id: mig-layout-unknown
      severity: warning
      meaning: "`nvidia-smi` fails, so the MIG layout cannot be recorded before the reboot."
    - id: stack-needs-cluster
      severity: warning
      meaning: "A GPU Operator version, a mode or sharing was asked for with `rollout_cluster: false`."

- title: Errors that keep a node from being drained
  about: >-
    The node is not changed unless you waive the id. Staging reports a `check-` id when that
    [check fails before the drain](verification.md#before-the-drain) and the plan does not fix the cause. That page says
    when the waiver also covers verification after the change.
  findings:
    - id: node-no-way-back
      severity: error; warning on a node that is half changed or being rolled back
      meaning: The plan or staging found that rollback packages cannot be saved, so a rollback would be incomplete.
      fix: Put the installed version back into a repository that the node can reach.
    - id: node-packages-broken
      severity: error
      meaning: The plan found a half-installed package, and no interrupted rollout explains it.
      fix: Run `dpkg --configure --pending` or `dnf remove --duplicates`.
    - {id: check-boot, severity: error, meaning: The next kernel or its initramfs is not ready to boot.}
    - {id: check-driver, severity: error, meaning: The driver is not loaded or `nvidia-smi` cannot reach it.}
    - {id: check-gpus, severity: error, meaning: A GPU does not answer.}
    - {id: check-fabric, severity: error, meaning: The NVLink fabric is not up.}
    - {id: check-imex, severity: error, meaning: "`nvidia-imex.service` is enabled and not active."}
    - {id: check-mig, severity: error, meaning: The MIG layout could not be restored after the reboot.}
    - {id: check-runtime, severity: error, meaning: The container runtime does not serve CRI or needs a restart.}
    - {id: check-cuda, severity: error, meaning: CUDA does not start.}
    - {id: check-cdi, severity: error, meaning: A test container cannot use the GPUs through CDI.}
    - id: [check-ecc, check-row-remap, check-recovery, check-xid]
      severity: error
      meaning: A GPU has uncorrectable ECC errors, a failed or pending row remap, a recovery action or a fatal Xid.
    - id: [check-pcie, check-nvlink, check-rdma]
      severity: error
      meaning: A PCIe link, an NVLink or an RDMA port is worse than the node's [baseline](verification.md#the-baseline).
    - {id: check-gpudirect, severity: error, meaning: A GPUDirect module that should load at boot is not loaded.}
    - {id: check-health, severity: error, meaning: A health value or the kernel's log cannot be read.}

- title: Checks after a change
  about: These are not reported as findings, but `rollout_waivers` takes their ids.
  findings:
    - id: [check-kernel, check-modules, check-toolkit]
      severity: fails the node
      meaning: >-
        The node did not boot the expected kernel, load its extra kernel modules again, or get the expected toolkit.
        A waiver counts only on a node that an earlier run left cordoned or half changed.
    - id: check-gpu-pod
      severity: fails the step
      meaning: The [test pod](operator-driver.md) cannot use a GPU. With a waiver, it is not started.

- title: Refusals
  about: These stop the run before any change, and no waiver covers them.
  findings:
    - id: node-has-no-gpu
      severity: error
      meaning: The host has no NVIDIA GPU on its PCI bus.
      fix: Take it out of the host group.
    - id: node-not-in-cluster
      severity: error
      meaning: The cluster has no Node for the host.
      fix: Check the kubeconfig and its context, or set `rollout_node_name`.
    - id: node-of-another-cluster
      severity: error
      meaning: >-
        The Node of that name has another boot ID, so it is another machine. If it is not Ready and other hosts confirm
        the cluster, the node is deferred instead.
      fix: Point `rollout_kubeconfig` and `rollout_kube_context` at these hosts' cluster.
    - id: node-listed-twice
      severity: error
      meaning: Two inventory hosts are the same machine, and that machine needs a drain.
      fix: Keep one of them in the host group.
    - id: node-runs-pods
      severity: error
      meaning: "`rollout_cluster` is false, but the host's kubelet runs pods, which would not be drained."
    - id: node-unsupported-os
      severity: error
      meaning: The OS is not Debian, Ubuntu or in the RHEL family.
    - id: node-unplannable
      severity: error
      meaning: The state of the driver, containerd or the toolkit could not be read.
    - id: "{component}-bad-target"
      severity: error
      meaning: The target version is unknown, too old or impossible on this GPU, or the GPU Operator cannot install it.
    - id: "{component}-not-installable"
      severity: error
      meaning: >-
        No repository has the target version, a repository cannot be read, the kernel module flavour is impossible, or
        installed packages would be removed.
    - id: gpu-operator-would-uncordon
      severity: error
      meaning: With `sandboxWorkloads`, a new driver pod would uncordon its node.
    - id: plan-no-path
      severity: error
      meaning: No order of upgrade steps leads to the targets.
    - id: plan-stale
      severity: error
      meaning: The fleet has changed since the approved plan was made.
      fix: Run `plan` again, and have the new plan approved.
    - id: plan-window-too-short
      severity: error
      meaning: No window of `rollout_windows` is as long as one node is expected to take.
    - id: gate-query-wrong
      severity: error
      meaning: Prometheus rejects a gate's query, or the query always returns a value.

- title: Versions and compatibility
  about: >-
    These come from the [compatibility matrix](matrix-tables.md). The ids listed are those that the shipped data can
    give; an overlay can give the same kinds for other components. An unknown also fails the `compatible` test. A
    compatibility error is only a warning while its entry is unverified.
  findings:
    - id: "{key}-end-of-life"
      severity: error for the driver, otherwise warning
      meaning: The minor version or driver branch gets no more fixes.
      fix: Upgrade to the version that the finding names.
    - id: "{key}-end-of-life-soon"
      severity: warning
      meaning: The minor version or driver branch is close to its end of life.
    - id: "{key}-deprecated"
      severity: warning
      meaning: The vendor has deprecated the minor version.
    - id: "{key}-feature-branch"
      severity: warning
      meaning: The branch has no promised support period.
    - id: "{key}-security-floor"
      severity: error
      meaning: The version is older than the first one of its branch with the current security fixes.
      fix: Install a later version of that branch.
    - id: "{key}-cve"
      severity: error for the toolkit, otherwise warning
      meaning: The version has published vulnerabilities.
      fix: Upgrade to the version that the finding names.
    - id: ["{key}-unknown", gpu-unknown]
      severity: warning (unknown)
      meaning: The matrix does not list this version or GPU, or has only its dates, or it is a pre-release.
      fix: Update the collection, or add it in an [overlay](matrix.md#overlays).
    - id: "{key}-unverified"
      severity: warning (unknown)
      meaning: The vendor's pages do not confirm the matrix's entry.
      fix: "Check the vendor's notes, then set `verified: true` in an overlay."
    - id: "{key}-ranges-inherited"
      severity: info
      meaning: The patch release is newer than the data, so the ranges of its minor version apply.
    - id: "{key}-needs-newer-{other}"
      severity: error
      meaning: The second component is older than the first one supports.
      fix: Upgrade the second component.
    - id: "{key}-too-old-for-{other}"
      severity: error
      meaning: The second component is newer than the first one supports.
      fix: Upgrade the first component.
    - id: "{other}-not-recommended-for-{key}"
      severity: warning
      meaning: The first component's version is not among those recommended for the second.
    - id: "{key}-unsupported-hop"
      severity: error
      meaning: No supported upgrade steps lead to the target. `upgrade_path` and plans report this.
      fix: Choose another target. A waiver permits a direct upgrade.
    - id: cuda-needs-newer-driver
      severity: error
      meaning: The driver does not run this major version of CUDA.
    - id: cuda-needs-forward-compat
      severity: error
      meaning: This CUDA runs only with the forward-compatibility package.
    - id: cuda-minor-compat
      severity: warning
      meaning: This CUDA runs only through minor-version compatibility.
    - id: cuda-ptx-needs-newer-driver
      severity: error
      meaning: This CUDA runs only through minor-version compatibility, and `cuda_ptx` is true.
    - id: [cuda-too-new-for-gpu, driver-too-new-for-gpu]
      severity: error
      meaning: This CUDA version or driver branch has dropped the GPU's generation.
    - id: mig-unsupported-gpu
      severity: warning
      meaning: "`mig` is set for a GPU that has no MIG."
    - id: matrix-outdated
      severity: warning
      meaning: The source of the matrix's data is more than 180 days older than `as_of`.
      fix: Update the collection, or recheck the entries and set their `checked` in an [overlay](matrix.md#overlays).
    - id: "{id}-undecided"
      severity: warning (unknown) if the finding would be an error, otherwise info
      meaning: >-
        The version is incomplete, such as `580`, and the finding applies to only some of the versions that it may
        mean. A waiver for the finding covers this too.
      fix: Give the full version.

- title: Compatibility rules
  about: A rule gives its finding when the versions and settings meet all of its conditions.
  rules: matrix

- title: containerd's config
  about: >-
    An error stops the node before its drain. The [`containerd` module](containerd.md) also refuses it, whatever is
    waived.
  findings:
    - id: containerd-config-unreadable
      severity: error
      meaning: The config is not TOML or not UTF-8, or a key has the wrong type.
    - id: containerd-config-too-new
      severity: error
      meaning: The target version does not read this config version.
    - id: containerd-import-missing
      severity: error
      meaning: An import names a file that does not exist.
    - id: containerd-plugin-name-invalid
      severity: error
      meaning: A file of a later config version has a version 1 plugin name.
    - id: containerd-drop-in-newer
      severity: error
      meaning: >-
        A drop-in has a higher config version than the main file, which hides settings or keeps containerd from
        starting.
    - id: containerd-removed-feature
      severity: error
      meaning: The config or the daemon uses something that the target version has dropped, and no edit replaces it.
    - id: containerd-settings-would-change
      severity: error
      meaning: >-
        The upgrade would make containerd ignore a setting, or apply an ignored one other than an `nvidia` runtime.
    - id: containerd-registry-conflict
      severity: error
      meaning: Inline registry settings conflict with `config_path`, or cannot be converted to `hosts.toml` files.
    - id: containerd-cri-disabled
      severity: error
      meaning: CRI is off in a config that the collection does not edit.
      fix: Take CRI out of `disabled_plugins`.
    - id: containerd-version-owned
      severity: error
      meaning: Another version or source was asked for, but [another tool](containerd.md#other-owners) manages containerd.
    - id: containerd-runtime-incomplete
      severity: error for the default runtime, otherwise warning
      meaning: A runtime is undefined or has no type.
    - id: containerd-cgroup-driver-mismatch
      severity: error on the upgrade to 2.x, otherwise warning
      meaning: The cgroup driver of the default runtime or of an `nvidia` runtime is not the kubelet's.
    - id: containerd-nvidia-runtime-missing
      severity: warning
      meaning: The node has a toolkit, but the config has no NVIDIA runtime. The GPU Operator's NRI plugin needs none.
      fix: *upgrade
    - id: containerd-cdi-disabled
      severity: warning
      meaning: The toolkit is installed on the host, and the config has CDI off.
      fix: *upgrade
    - id: containerd-deprecated
      severity: warning
      meaning: A setting works today, and is due to be removed.
    - id: containerd-settings-ignored
      severity: warning
      meaning: A setting is in a config file, but containerd ignores it.
    - id: containerd-pause-image-default
      severity: warning
      meaning: The config names no pause image, and the target version has another default.
    - id: containerd-registry-path-list
      severity: warning
      meaning: "`config_path` lists several directories, which pulls through the transfer service ignore."
    - id: containerd-operator-drop-in-newer
      severity: warning
      meaning: The GPU Operator's toolkit will write a drop-in with a higher config version than the main file.
    - id: [containerd-config-owned, containerd-owner-version]
      severity: warning
      meaning: Another tool manages containerd's config or version. The finding says what to set there.
    - id: [containerd-open-file-limit-kept, containerd-unit-settings-kept]
      severity: info
      meaning: containerd's systemd unit changes, and a drop-in keeps the settings that the finding names.

- title: GPU Operator
  about: >-
    An error in a plan for the [GPU Operator](gpu-stack.md) stops the run unless it is waived. The matrix's findings,
    such as `gpu-operator-needs-newer-containerd`, apply as well.
  findings:
    - id: gpu-operator-not-ready
      severity: warning
      meaning: >-
        The Operator's status is not ready, for a reason other than outdated pods, or its last change was not verified.
    - id: gpu-operator-nodes-held
      severity: warning; error in a plan that changes sharing or the mode
      meaning: A rollout has put the Operator's own node upgrades [on hold](operator-driver.md).
      fix: Run `upgrade` on all GPU nodes.
    - id: gpu-operator-pods-outdated
      severity: warning
      meaning: The node's operand pods are older than their DaemonSets.
      fix: *upgrade
    - id: gpu-operator-upgrade-failed
      severity: error
      meaning: The Operator's own driver upgrade has failed on the node.
    - id: operator-driver-mixed-os
      severity: error
      meaning: The Operator runs one driver image on all nodes, but they have several OS versions.
      fix: Use host drivers, or NVIDIADriver resources.
    - id: gpu-operator-not-installed
      severity: error
      meaning: Sharing or a mode is asked for, but there is no Operator and no version to install.
      fix: Set `rollout_operator`.
    - id: gpu-operator-unreadable
      severity: error
      meaning: The Helm release or its ConfigMaps cannot be read.
      fix: Grant access to Secrets and ConfigMaps.
    - id: gpu-operator-managed-elsewhere
      severity: error
      meaning: Sharing, a mode or `values` are asked for, but the Operator is not a Helm release of its own.
      fix: Make the change in the tool that manages it.
    - id: gpu-operator-commit-needed
      severity: warning
      meaning: The tool that manages the Operator has to install the new version. The run ends as not finished.
      fix: Commit the version and values that the finding names.
    - id: gpu-operator-installed-elsewhere
      severity: error
      meaning: The option `namespace` or `release` differs from the one in use.
    - id: gpu-operator-release-pending
      severity: error
      meaning: A Helm operation on the release is in progress, or was interrupted.
    - id: gpu-operator-both-modes
      severity: error
      meaning: The cluster has both a ClusterPolicy and a GPUCluster.
      fix: Delete the one that you do not want.
    - id: gpu-operator-replaces-driver-daemonsets
      severity: error
      meaning: With NVIDIADriver resources, the new version can replace every driver pod at once.
    - id: gpu-operator-runtime-unknown
      severity: error
      meaning: A GPU node reports neither containerd nor CRI-O.
    - id: [gpu-operator-driver-still-needed, gpu-operator-toolkit-still-needed]
      severity: error
      meaning: The chart's driver or toolkit is to be switched off while a node may need it.
    - id: [gpu-operator-driver-kept, gpu-operator-toolkit-kept]
      severity: warning
      meaning: The chart's driver or toolkit stays on, although some nodes have their own.
    - id: toolkit-drop-in-too-new
      severity: error
      meaning: >-
        The chart's toolkit would write a drop-in that keeps containerd 2.3 from starting, and this run does not migrate
        the config.

- title: Sharing, MIG and DRA
  about: An error stops the run unless it is waived.
  findings:
    - id: sharing-invalid
      severity: error
      meaning: "`rollout_sharing` cannot be read, or asks for only one replica."
    - id: sharing-no-gpus
      severity: error
      meaning: The node has no GPU to share.
    - id: sharing-needs-device-plugin
      severity: error
      meaning: Time-slicing or MIG is asked for in DRA mode.
    - id: sharing-changes-under-pods
      severity: warning
      meaning: GPU pods are running on a node whose time-slicing changes.
    - id: sharing-not-served
      severity: warning
      meaning: A node does not advertise the resources that its sharing implies. The run fails if that lasts to its end.
    - id: mig-layout-impossible
      severity: error
      meaning: The MIG profile or layout does not fit the GPU.
    - id: mig-gpu-unknown
      severity: error
      meaning: The GPU's MIG profiles are unknown.
      fix: Add them with the option `mig_gpus`.
    - id: mig-manager-off
      severity: error
      meaning: The MIG manager is off, so nothing would apply the layout.
    - id: mig-config-not-ours
      severity: error
      meaning: A custom layout is asked for, but the site has its own MIG ConfigMap.
    - id: mig-layout-would-be-lost
      severity: error
      meaning: The collection's ConfigMap would lack a layout that another node uses.
    - id: mig-strategy-conflict
      severity: error
      meaning: The MIG strategies that are asked for exclude each other, or exclude a layout.
    - id: mig-strategy-renames-resources
      severity: error; warning if `strategy` is given
      meaning: Partitioned nodes would advertise other resource names.
    - id: mig-waits-for-operator
      severity: warning
      meaning: >-
        The Operator is installed, or its node upgrades are taken off hold, only after the nodes have rolled. So MIG
        needs a second run, and the first ends as not finished.
      fix: Run the same command again.
    - id: dra-needs-opt-in
      severity: error
      meaning: DRA mode is asked for without the option `experimental_dra`.
    - id: dra-beside-device-plugin
      severity: error
      meaning: Another device plugin serves the GPUs.
      fix: Remove that device plugin first.
    - id: [dra-driver-unknown, mode-workloads-unknown]
      severity: warning (unknown)
      meaning: A node's driver, or the cluster's workloads, could not be evaluated for the new mode.
    - id: mode-leaves-workload-unserved
      severity: error; warning once accepted
      meaning: This workload would get no GPU in the new mode.
    - id: mode-change-unfinished
      severity: error
      meaning: A change of mode was interrupted, and this run would not finish it.
    - id: deckhouse-no-node-group
      severity: error
      meaning: The node is in no Deckhouse NodeGroup.
    - id: [deckhouse-nodes-disagree, deckhouse-group-partly-selected]
      severity: error
      meaning: Only a part of a NodeGroup is selected, or its nodes ask for different sharing.
      fix: Select the whole NodeGroup, with one `rollout_sharing`.
    - id: deckhouse-sharing-unsupported
      severity: error
      meaning: Deckhouse supports neither more than 100 replicas nor the `single` MIG strategy.
    - id: deckhouse-drains-for-mig
      severity: warning
      meaning: Deckhouse will drain the nodes itself, regardless of `rollout_max_unavailable`.
    - id: deckhouse-has-no-operator
      severity: warning
      meaning: The GPU Operator's settings do not apply on Deckhouse, and are ignored.

- title: Cluster audit
  about: The [cluster audit](cluster-audit.md) also reports the matrix's findings for add-ons and container runtimes.
  findings:
    - id: api-version-removed
      severity: error
      meaning: An object is in an [API version that the target no longer serves](cluster-audit.md#removed-api-versions).
    - id: [ingress-nginx-retired, ingress-on-ingress-nginx]
      severity: warning; error from Kubernetes 1.36
      meaning: The cluster runs the retired ingress-nginx controller, or an Ingress is served by it.
    - id: cert-manager-controller-account
      severity: error
      meaning: >-
        From cert-manager 1.21: a Vault or Route53 issuer uses the controller's ServiceAccount, and no Role other than
        the chart's allows that.
    - id: cert-manager-removed-values
      severity: error
      meaning: "From cert-manager 1.21: the Helm release has values that the chart refuses."
    - id: gpu-cluster-beside-cluster-policy
      severity: error
      meaning: A GPUCluster exists beside a ClusterPolicy.
    - id: driver-container-mixed-os
      severity: error
      meaning: A ClusterPolicy runs one driver container on several OS versions.
    - id: [kubelet-too-old, kubelet-too-new]
      severity: error
      meaning: A kubelet is more than three minor versions behind the target, or ahead of the API server.
    - id:
        - workload-cuda-needs-newer-driver
        - workload-cuda-needs-forward-compat
        - workload-cuda-ptx-needs-newer-driver
        - workload-cuda-too-new-for-gpu
      severity: error
      meaning: A workload's [CUDA](cluster-audit.md#cuda-in-images) cannot run on a node that it may be scheduled on.
    - id: workload-cuda-minor-compat
      severity: warning
      meaning: A workload's CUDA runs only through minor-version compatibility.
    - id: workload-cuda-needs-newer-driver-undecided
      severity: warning (unknown)
      meaning: The driver's version is incomplete, and only some of the versions that it may mean run the workload's CUDA.
      fix: Give the full version in `rollout_driver`.
    - id: selinux-volume-conflict
      severity: warning; error from Kubernetes 1.37
      meaning: The pods that use a claim want different SELinux labels, and can meet on one node.
    - id: selinux-pod-conflict
      severity: warning; error from Kubernetes 1.37, or on a ReadWriteOncePod claim
      meaning: A workload's own containers want different SELinux labels for one volume.
    - id: selinux-opt-out
      severity: info
      meaning: "A workload sets `seLinuxChangePolicy: Recursive`, and gives a reason."
    - id: selinux-opt-out-unexplained
      severity: warning
      meaning: "A workload sets `seLinuxChangePolicy: Recursive` without a reason."
    - id: selinux-kubelet-mismatch
      severity: warning
      meaning: A kubelet's metrics have counted an SELinux label mismatch.
    - id: selinux-policy-not-applied
      severity: error; info for manifests
      meaning: The [admission policy](cluster-audit.md#the-admission-policy) was asked for and not applied.
    - id: target-below-present
      severity: warning
      meaning: A target version is older than the one that runs.

- title: Cluster audit rules
  about: A site can [add or replace rules](cluster-audit.md#your-own-rules).
  rules: cluster_audit
  # What a rule looks at, where the names of its resources do not say it.
  notes:
    git-repo-volume: Pods, templates and custom resources with a gitRepo volume
    scheduling-v1alpha1-reference: Pods and templates with `workloadRef`
    volume-metric-renamed: Rules, monitors, dashboards and ConfigMaps with a query that has the old name but not the new
    cilium-policy-removed-rules: Cilium's network policies with `kafka`, `l7` or `l7proto`
    cilium-node-config-old-storage: The CRD of CiliumNodeConfig, while it lists `v2alpha1` as stored

- title: Cluster audit of a GPU Operator upgrade
  about: >-
    These need `rollout_operator`, and apply if [the upgrade crosses](cluster-audit.md#gpu-operator-upgrades) the release
    that they name.
  findings:
    - id: workload-visible-devices
      severity: warning
      meaning: >-
        From 25.10: a container sets `NVIDIA_VISIBLE_DEVICES` with no GPU request, runtime class or CDI annotation. With
        CDI on, `nvidia` is not the default runtime, so it sees no GPU. A value that is only in the image is not seen.
    - id: gpu-operator-version-pinned
      severity: warning
      meaning: >-
        A `version` is below the target chart's, for the Operator, validator, device plugin, GFD, DCGM, exporter or MIG
        manager.
    - id: dcgm-metric-renamed
      severity: warning
      meaning: >-
        From 26.7.3: a rule, dashboard or relabeling has only the old name of a
        [metric that the exporter renames](../plugins/module_utils/cluster/scan/dcgm_names.py).
      fix: Use the new name and unit, which the finding gives.
  rules: overrides
  notes:
    gpu-operator-device-list-strategy: It is an error unless `NVIDIA_RUNTIME_SET_AS_DEFAULT` is true.
    gpu-operator-toolkit-pinned: It is not reported if the plan chooses the toolkit itself.
    gpu-operator-image-moved: It is an error for the old validator image at the chart's version.

- title: What the cluster audit could not check
  about: >-
    One finding may stand for many objects; `subjects` in `report.json` then lists them all.
  findings:
    - id: resource-unreadable
      severity: warning (unknown); error if a rule of that severity needed it
      meaning: >-
        Listing a resource was forbidden or failed. The message names the checks that needed it. A kind that the cluster
        does not serve is not reported.
      fix: Grant the [permissions](cluster-audit.md#permissions).
    - id: [object-malformed, manifest-skipped, manifest-unreadable, manifests-empty]
      severity: warning (unknown)
      meaning: An object or a [manifest](cluster-audit.md#manifests) could not be evaluated, or none was found.
    - id: [addon-version-unknown, kubelet-version-unknown, workload-cuda-unknown]
      severity: warning (unknown)
      meaning: A version or a GPU is not known.
    - id: [cert-manager-values-unknown, gpu-operator-values-unknown]
      severity: warning (unknown)
      meaning: The Helm release could not be read.
    - id: [selinux-unproven, selinux-metrics-unreadable]
      severity: warning (unknown)
      meaning: "[SELinux volume safety](cluster-audit.md#selinux-volume-safety) could not be verified."
    - id: scan-rule-failed
      severity: warning (unknown); error if the rule's severity is error
      meaning: A rule's expression could not be evaluated on an object.
      fix: Correct the object, or give the expression a default for missing values.
