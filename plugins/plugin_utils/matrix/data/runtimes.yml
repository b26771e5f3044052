---
components:
  containerd:
    title: containerd
    hops: next_line_or_lts
    backports: true
    source: https://github.com/containerd/containerd/blob/main/RELEASES.md
    checked: 2026-10-13
    lines:
      "1.6": {kind: lts, end_of_life: 2025-08-23}
      # 1.7.16 is the first version that reads the CDI specs of a current toolkit.
      "1.7": {kind: lts, end_of_life: 2026-09-30, install_floor: 1.7.16, latest: 1.7.36}
      # Its support is extended, but it is not the LTS version that an upgrade step or `auto` should aim at.
      "2.0":
        end_of_life: 2027-03
        latest: 2.0.14
        changes:
          - containerd 2.0 drops CRI v1alpha2, the v1 runtimes and aufs; clear `ctr deprecations list` first.
      "2.1":
        end_of_life: 2026-07-03
        latest: 2.1.9
        changes: [containerd 2.1 cannot pull schema 1 images.]
      "2.2": {end_of_life: 2026-11-06, latest: 2.2.10}
      "2.3": {kind: lts, end_of_life: 2028-04-30, latest: 2.3.7}
      "2.4":
        end_of_life: 2027-05-16
        latest: 2.4.2
        changes: [containerd 2.4 drops the enable_cdi and cni.bin_dir settings.]
    # Newest first. The first four are from the notes of the releases that fix them, which omit end-of-life versions.
    advisories:
      CVE-2026-95839:
        affected: [">=2.2.0, <2.2.10", ">=2.3.0, <2.3.7", ">=2.4.0, <2.4.2"]
        source: https://github.com/containerd/containerd/security/advisories/GHSA-vwhp-8p66-mq4f
      GHSA-5p7c-hggf-c748:
        affected: [">=2.2.0, <2.2.10", ">=2.3.0, <2.3.7"]
        source: https://github.com/containerd/containerd/security/advisories/GHSA-5p7c-hggf-c748
      GHSA-8647-2jxj-p2rc:
        affected: [">=2.2.0, <2.2.10", ">=2.3.0, <2.3.7", ">=2.4.0, <2.4.2"]
        source: https://github.com/containerd/containerd/security/advisories/GHSA-8647-2jxj-p2rc
      GHSA-hc94-p972-ch66:
        affected: [">=2.0.0, <2.0.14", ">=2.2.0, <2.2.10", ">=2.3.0, <2.3.7", ">=2.4.0, <2.4.2"]
        source: https://github.com/containerd/containerd/security/advisories/GHSA-hc94-p972-ch66
      CVE-2026-95837:
        affected: [">=2.1.0, <2.2.7", ">=2.3.0, <2.3.4"]
        source: https://github.com/containerd/containerd/security/advisories/GHSA-p7v4-vr35-mj6f
      CVE-2026-53493:
        affected: ["<1.7.36", ">=2.0.0, <2.0.13", ">=2.1.0, <2.2.9", ">=2.3.0, <2.3.6", ">=2.4.0, <2.4.1"]
        source: https://pkg.go.dev/vuln/GO-2026-6597
      CVE-2026-95838:
        affected: ["<1.7.35", ">=2.0.0, <2.0.12", ">=2.2.0, <2.2.8", ">=2.3.0, <2.3.5"]
        source: https://pkg.go.dev/vuln/GO-2026-6796
      CVE-2026-53495:
        affected: ["<1.7.35", ">=2.0.0, <2.0.12", ">=2.2.0, <2.2.8", ">=2.3.0, <2.3.5"]
        source: https://pkg.go.dev/vuln/GO-2026-6444
      CVE-2026-53488:
        affected: [">=1.7.0, <1.7.33", ">=2.0.0, <2.0.10", ">=2.1.0, <2.1.9", ">=2.2.0, <2.2.5", ">=2.3.0, <2.3.2"]
        source: https://pkg.go.dev/vuln/GO-2026-5758
      CVE-2026-53489:
        affected: [">=2.1.0, <2.1.9", ">=2.2.0, <2.2.5", ">=2.3.0, <2.3.2"]
        source: https://pkg.go.dev/vuln/GO-2026-5622
      CVE-2026-47262:
        affected: [">=1.7.0, <1.7.33", ">=2.0.0, <2.0.10", ">=2.1.0, <2.1.9", ">=2.2.0, <2.2.5", ">=2.3.0, <2.3.2"]
        source: https://pkg.go.dev/vuln/GO-2026-5475
      CVE-2026-46680:
        affected: [">=1.7.27, <1.7.32", ">=2.0.4, <2.0.9", ">=2.1.0, <2.2.4", ">=2.3.0, <2.3.1"]
        source: https://pkg.go.dev/vuln/GO-2026-5378
      CVE-2026-50195:
        affected: [">=2.1.0, <2.1.9", ">=2.2.0, <2.2.5", ">=2.3.0, <2.3.2"]
        source: https://pkg.go.dev/vuln/GO-2026-5338
      CVE-2026-53492:
        affected: [">=2.1.0, <2.1.9", ">=2.2.0, <2.2.5", ">=2.3.0, <2.3.2"]
        source: https://pkg.go.dev/vuln/GO-2026-5064
      CVE-2025-64329:
        affected: ["<1.7.29", ">=2.0.0, <2.0.7", ">=2.1.0, <2.1.5"]
        source: https://pkg.go.dev/vuln/GO-2025-4108
      CVE-2024-25621:
        affected: ["<1.7.29", ">=2.0.0, <2.0.7", ">=2.1.0, <2.1.5"]
        source: https://pkg.go.dev/vuln/GO-2025-4100
      CVE-2025-47291:
        affected: [">=2.0.1, <2.0.5"]
        source: https://pkg.go.dev/vuln/GO-2025-3701
      CVE-2025-47290:
        affected: [">=2.1.0, <2.1.1"]
        source: https://pkg.go.dev/vuln/GO-2025-3699
      CVE-2024-40635:
        affected: ["<1.6.38", ">=1.7.0, <1.7.27", ">=2.0.0, <2.0.4"]
        source: https://pkg.go.dev/vuln/GO-2025-3528
      GHSA-c9cp-9c75-9v8c:
        affected: [">=1.6.0, <1.6.2"]
        source: https://pkg.go.dev/vuln/GO-2024-2846
      GHSA-7ww5-4wqc-m92c:
        affected: ["<1.6.26", ">=1.7.0, <1.7.11"]
        source: https://pkg.go.dev/vuln/GO-2023-2412
      CVE-2023-25173:
        affected: [">=1.6.0, <1.6.18"]
        source: https://pkg.go.dev/vuln/GO-2023-1574
      CVE-2023-25153:
        affected: [">=1.6.0, <1.6.18"]
        source: https://pkg.go.dev/vuln/GO-2023-1573
      CVE-2022-23471:
        affected: [">=1.6.0, <1.6.12"]
        source: https://pkg.go.dev/vuln/GO-2022-1147
      CVE-2022-31030:
        affected: [">=1.6.0, <1.6.6"]
        source: https://pkg.go.dev/vuln/GO-2022-0482
      CVE-2022-23648:
        affected: [">=1.6.0, <1.6.1"]
        source: https://pkg.go.dev/vuln/GO-2022-0344
    # From this version on: the highest schema of the CDI library that it vendors.
    cdi_schemas: {1.7.0: 0.5.0, 1.7.14: 0.6.0, 1.7.16: 0.7.0, 1.7.27: 0.8.0, 2.0.5: 1.0.0, 2.2.1: 1.1.0}

  # The matrix lists no minor versions for these three, so only their CDI support is checked.
  crio:
    title: CRI-O
    source: &notes https://docs.nvidia.com/datacenter/cloud-native/container-toolkit/latest/release-notes.html
    checked: 2026-08-21
    cdi_schemas: {1.30.0: 0.7.0}
  docker:
    title: Docker
    source: *notes
    checked: 2026-08-21
    cdi_schemas: {26.1.0: 0.7.0}
  podman:
    title: Podman
    source: *notes
    checked: 2026-08-21
    cdi_schemas: {5.1.0: 0.7.0}

  toolkit:
    title: Container Toolkit
    install_floor: 1.20.0
    advisory_severity: error
    source: *notes
    checked: 2026-08-21
    lines: {"1.16": {}, "1.17": {}, "1.18": {}, "1.19": {}, "1.20": {latest: 1.20.2}}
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
