---
components:
  kubernetes:
    title: Kubernetes
    hops: next_line
    source: https://kubernetes.io/releases/
    checked: 2026-09-15
    # The newest containerd that this table names for a Kubernetes version is read as "or later".
    recommends_source: https://github.com/containerd/containerd/blob/main/RELEASES.md
    lines:
      "1.29": {end_of_life: 2025-02-28}
      "1.30": {end_of_life: 2025-07-15, recommends: {containerd: [1.6.28+, 1.7.13+, ">=2.0"]}}
      "1.31": {end_of_life: 2025-11-11, recommends: {containerd: [1.6.34+, 1.7.20+, ">=2.0"]}}
      "1.32": {end_of_life: 2026-02-28, recommends: {containerd: [1.6.36+, 1.7.24+, ">=2.0.1"]}}
      "1.33":
        end_of_life: 2026-06-28
        recommends: {containerd: [1.6.36+, 1.7.24+, 2.0.4+, ">=2.1"]}
        changes: [Kubernetes 1.33 turns gitRepo volumes off by default.]
      "1.34":
        end_of_life: 2026-10-27
        recommends: {containerd: [1.6.39+, 1.7.28+, 2.0.6+, ">=2.1.3"]}
        events: &patches {2026-09-15: Kubernetes patch releases}
      "1.35":
        end_of_life: 2027-02-28
        recommends: {containerd: [1.7.28+, ">=2.1.5"]}
        events: *patches
        changes: [The kubelet of Kubernetes 1.35 refuses cgroup v1 by default.]
      "1.36":
        end_of_life: 2027-06-28
        recommends: {containerd: ">=2.2"}
        events: *patches
        changes:
          - In Kubernetes 1.36 gitRepo volumes can no longer be switched on.
          - The metric volume_operation_total_errors becomes volume_operation_errors_total; update its queries.
      "1.37":
        end_of_life: 2027-10-28
        # Reported by others; containerd's own table had no row for 1.37 when it was read.
        recommends: {containerd: ">=2.3"}
        events: *patches
        changes:
          - Kubernetes 1.37 turns SELinuxMount on, so pods on one node that share a volume need one SELinux label.
          - scheduling.k8s.io/v1alpha2 is gone; delete its objects first.

  cert_manager:
    title: cert-manager
    hops: next_line
    source: https://cert-manager.io/docs/releases/
    checked: 2026-08-22
    lines:
      "1.17": {status: ended, supports: {kubernetes: ">=1.29, <=1.33"}}
      "1.18": {status: ended, supports: {kubernetes: ">=1.29, <=1.33"}}
      "1.19": {end_of_life: 2026-07-08, supports: {kubernetes: ">=1.31, <=1.35"}}
      # It ends when 1.22 ships.
      "1.20": {end_of_life: 2026-11, planned: true, supports: {kubernetes: ">=1.32, <=1.35"}}
      "1.21":
        supports: {kubernetes: ">=1.33, <=1.36"}
        changes:
          - >-
            cert-manager 1.21 no longer grants its controller create on serviceaccounts/token, which Vault and Route53
            issuers need if they use that ServiceAccount.

  cilium:
    title: Cilium
    hops: next_line
    source: https://docs.cilium.io/en/stable/network/kubernetes/compatibility/
    checked: 2026-08-22
    lines:
      # Its own range was not read. Ranges only move up, so it ends no later than that of 1.18.
      "1.17": {end_of_life: 2026-07-29, supports: {kubernetes: "<=1.33"}, source: "https://endoflife.date/cilium"}
      "1.18":
        supports: {kubernetes: ">=1.30, <=1.33"}
        source: https://github.com/cilium/cilium/blob/v1.18.14/Documentation/network/kubernetes/compatibility.rst
      "1.19": {supports: {kubernetes: ">=1.31, <=1.34"}, verified: false}
      "1.20":
        supports: {kubernetes: ">=1.33, <=1.36"}
        changes:
          - >-
            Before Cilium 1.20, take the kafka, l7 and l7proto sections out of policies and move CiliumNodeConfig to
            cilium.io/v2.

  calico:
    title: Calico
    source: https://docs.tigera.io/calico/latest/getting-started/kubernetes/requirements
    checked: 2026-08-21
    lines:
      "3.30": {end_of_life: 2026-04-30, supports: {kubernetes: ">=1.31, <=1.35"}}
      "3.31": {supports: {kubernetes: ">=1.32, <=1.35"}}
      "3.32": {supports: {kubernetes: ">=1.34, <=1.36"}}
      "3.33": {supports: {kubernetes: ">=1.35, <=1.37"}, verified: false}

  helm:
    title: Helm
    source: https://helm.sh/docs/topics/version_skew/
    checked: 2026-08-06
    lines:
      "3.18":
        supports: {kubernetes: ">=1.30, <=1.33"}
        end_of_life: &helm_3_ends 2027-02-10
        events: &helm_3 {2026-09-09: Helm 3 bug fixes end}
      "3.19": {supports: {kubernetes: ">=1.31, <=1.34"}, end_of_life: *helm_3_ends, events: *helm_3}
      "3.20": {supports: {kubernetes: ">=1.32, <=1.35"}, end_of_life: *helm_3_ends, events: *helm_3}
      "3.21": {supports: {kubernetes: ">=1.33, <=1.36"}, end_of_life: *helm_3_ends, events: *helm_3}
      # Its range was not read.
      "3.22": {end_of_life: *helm_3_ends, events: *helm_3, verified: false}
      "4.0": {supports: {kubernetes: ">=1.31, <=1.34"}}
      "4.1": {supports: {kubernetes: ">=1.32, <=1.35"}}
      "4.2": {supports: {kubernetes: ">=1.33, <=1.36"}}
      # As a third party quotes that table, and as its rule gives for a client of Kubernetes 1.37.
      "4.3": {supports: {kubernetes: ">=1.34, <=1.37"}}

  ingress_nginx:
    title: ingress-nginx
    advice: ingress-nginx is retired. Move to a Gateway API implementation.
    source: https://github.com/kubernetes/ingress-nginx
    checked: 2026-03-20
    lines:
      "1.12": {end_of_life: 2026-03, supports: {kubernetes: ">=1.28, <=1.32"}}
      "1.13": {end_of_life: 2026-03, supports: {kubernetes: ">=1.29, <=1.33"}}
      "1.14": {end_of_life: 2026-03, supports: {kubernetes: ">=1.30, <=1.34"}}
      "1.15": {end_of_life: 2026-03, supports: {kubernetes: ">=1.31, <=1.35"}}
