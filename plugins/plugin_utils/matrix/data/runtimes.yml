---
components:
  containerd:
    title: containerd
    hops: next_line_or_lts
    source: https://github.com/containerd/containerd/blob/main/RELEASES.md
    checked: 2026-12-25
    lines:
      "1.6": {kind: lts, end_of_life: 2025-08-23}
      # 1.7.16 is the first build that reads the CDI specs of a current toolkit.
      "1.7": {kind: lts, end_of_life: 2026-09, install_floor: 1.7.16}
      # Its support is extended, but it is not the LTS line that a hop or `auto` should aim at.
      "2.0":
        end_of_life: 2027-03
        changes:
          - containerd 2.0 drops CRI v1alpha2, the v1 runtimes and aufs; clear `ctr deprecations list` first.
      "2.1":
        end_of_life: 2026-07-03
        changes: [containerd 2.1 cannot pull schema 1 images.]
      "2.2": {end_of_life: 2026-11-06}
      "2.3": {kind: lts, end_of_life: 2028-04-30}
      "2.4":
        end_of_life: 2027-05
        planned: true
        changes: [containerd 2.4 drops the enable_cdi and cni.bin_dir settings.]
        source: https://github.com/containerd/containerd/pull/14169
    advisories:
      CVE-2026-53495: {first: 2.3.0, fixed: 2.3.5, source: "https://github.com/moby/moby/pull/53589"}
    # From this version on: the highest schema of the CDI library that it vendors.
    cdi_schemas: {1.7.0: 0.5.0, 1.7.14: 0.6.0, 1.7.16: 0.7.0, 1.7.27: 0.8.0, 2.0.5: 1.0.0, 2.2.1: 1.1.0}

  # The matrix lists no lines for these three, so only their CDI support is judged.
  crio:
    title: CRI-O
    source: &notes https://docs.nvidia.com/datacenter/cloud-native/container-toolkit/latest/release-notes.html
    checked: 2026-12-25
    cdi_schemas: {1.30.0: 0.7.0}
  docker:
    title: Docker
    source: *notes
    checked: 2026-12-25
    cdi_schemas: {26.1.0: 0.7.0}
  podman:
    title: Podman
    source: *notes
    checked: 2026-12-25
    cdi_schemas: {5.1.0: 0.7.0}

  toolkit:
    title: Container Toolkit
    install_floor: 1.20.0
    advisory_severity: error
    source: *notes
    checked: 2026-12-25
    lines: {"1.16": {}, "1.17": {}, "1.18": {}, "1.19": {}, "1.20": {}}
    advisories:
      CVE-2024-0132:
        fixed: 1.16.2
        score: 9.0
        source: https://github.com/NVIDIA/product-security/tree/main/2024/5582
      CVE-2024-0133:
        fixed: 1.16.2
        score: 4.1
        source: https://github.com/NVIDIA/product-security/tree/main/2024/5582
      CVE-2024-0134:
        fixed: 1.17.0
        score: 4.1
        source: https://github.com/NVIDIA/product-security/tree/main/2024/5585
      CVE-2024-0135:
        fixed: 1.17.3
        score: 7.6
        source: https://github.com/NVIDIA/product-security/tree/main/2025/5599
      CVE-2024-0136:
        fixed: 1.17.3
        score: 7.6
        source: https://github.com/NVIDIA/product-security/tree/main/2025/5599
      CVE-2024-0137:
        fixed: 1.17.3
        score: 5.5
        source: https://github.com/NVIDIA/product-security/tree/main/2025/5599
      CVE-2025-23359:
        fixed: 1.17.4
        score: 8.3
        source: https://github.com/NVIDIA/product-security/tree/main/2025/5616
      CVE-2025-23266:
        fixed: 1.17.8
        score: 9.0
        source: https://github.com/NVIDIA/product-security/tree/main/2025/5659
      CVE-2025-23267:
        fixed: 1.17.8
        score: 8.5
        source: https://github.com/NVIDIA/product-security/tree/main/2025/5659
      CVE-2026-24260:
        fixed: 1.19.1
        score: 8.5
        source: https://github.com/NVIDIA/product-security/tree/main/2026/5850
