---
components:
  gpu_operator:
    title: GPU Operator
    hops: next_line
    source: https://docs.nvidia.com/datacenter/cloud-native/gpu-operator/latest/platform-support.html
    checked: 2026-08-21
    # `bundles` are the defaults in deployments/gpu-operator/values.yaml at each tag of
    # https://github.com/NVIDIA/gpu-operator. NVIDIA extends driver support to every active production branch, which is
    # why R620 is listed for the minor versions that still get fixes.
    lines:
      "24.9":
        status: ended
        supports: {kubernetes: ">=1.24, <=1.31", containerd: ">=1.4, <=1.7"}
        recommends: {driver: [535, 550, 560, 565, 570, 575, 580]}
        releases:
          24.9.0:
            bundles: {driver: 550.127.05, toolkit: 1.17.0, device_plugin: 0.17.0,
                      dcgm: 3.3.8-1, dcgm_exporter: 3.3.8-3.6.0, mig_manager: 0.10.0}
          24.9.1:
            bundles: {driver: 550.127.08, toolkit: 1.17.3, device_plugin: 0.17.0,
                      dcgm: 3.3.9-1, dcgm_exporter: 3.3.9-3.6.1, mig_manager: 0.10.0}
          24.9.2:
            bundles: {driver: 550.144.03, toolkit: 1.17.4, device_plugin: 0.17.0,
                      dcgm: 3.3.9-1, dcgm_exporter: 3.3.9-3.6.1, mig_manager: 0.10.0}
      "25.3":
        status: ended
        supports: {kubernetes: ">=1.29, <=1.33", containerd: ">=1.6, <=2.1"}
        recommends: {driver: [535, 550, 570, 575, 580, 590]}
        releases:
          25.3.0:
            supports: {kubernetes: ">=1.29, <=1.32"}
            bundles: {driver: 570.124.06, toolkit: 1.17.5, device_plugin: 0.17.1,
                      dcgm: 4.1.1-2, dcgm_exporter: 4.1.1-4.0.4, mig_manager: 0.12.1}
          25.3.1:
            bundles: {driver: 570.148.08, toolkit: 1.17.8, device_plugin: 0.17.2,
                      dcgm: 4.2.3-1, dcgm_exporter: 4.2.3-4.1.3, mig_manager: 0.12.1}
          25.3.2:
            bundles: {driver: 570.148.08, toolkit: 1.17.8, device_plugin: 0.17.3,
                      dcgm: 4.2.3-1, dcgm_exporter: 4.2.3-4.1.3, mig_manager: 0.12.2}
          25.3.3:
            bundles: {driver: 580.82.07, toolkit: 1.17.8, device_plugin: 0.17.4,
                      dcgm: 4.3.1-1, dcgm_exporter: 4.3.1-4.4.0, mig_manager: 0.12.3}
          25.3.4:
            bundles: {driver: 580.82.07, toolkit: 1.17.8, device_plugin: 0.17.4,
                      dcgm: 4.3.1-1, dcgm_exporter: 4.3.1-4.4.0, mig_manager: 0.12.3}
      "25.10":
        status: ended
        supports: {kubernetes: ">=1.30, <=1.35", containerd: ">=1.7, <=2.2"}
        recommends: {driver: [535, 550, 570, 575, 580, 590, 595, 610]}
        changes:
          - >-
            CDI is on by default from 25.10, so pods that rely on NVIDIA_VISIBLE_DEVICES need runtimeClassName nvidia.
        releases:
          25.10.0:
            bundles: {driver: 580.95.05, toolkit: 1.18.0, device_plugin: 0.18.0,
                      dcgm: 4.4.1-2, dcgm_exporter: 4.4.1-4.6.0, mig_manager: 0.13.0}
          25.10.1:
            bundles: {driver: 580.105.08, toolkit: 1.18.1, device_plugin: 0.18.1,
                      dcgm: 4.4.2-1, dcgm_exporter: 4.4.2-4.7.0, mig_manager: 0.13.1}
      "26.3":
        status: deprecated
        supports: {kubernetes: ">=1.32, <=1.36", containerd: ">=1.7, <=2.3"}
        recommends: {driver: [535, 570, 580, 590, 595, 610, 620]}
        releases:
          26.3.0:
            supports: {kubernetes: ">=1.32, <=1.35"}
            bundles: {driver: 580.126.20, toolkit: 1.19.0, device_plugin: 0.19.0,
                      dcgm: 4.5.2-1, dcgm_exporter: 4.5.1-4.8.0, mig_manager: 0.14.0}
          26.3.1:
            supports: {kubernetes: ">=1.32, <=1.35"}
            bundles: {driver: 580.126.20, toolkit: 1.19.0, device_plugin: 0.19.0,
                      dcgm: 4.5.2-1, dcgm_exporter: 4.5.1-4.8.0, mig_manager: 0.14.0}
          26.3.2:
            bundles: {driver: 580.126.20, toolkit: 1.19.1, device_plugin: 0.19.2,
                      dcgm: 4.5.2-1, dcgm_exporter: 4.5.3-4.8.2, mig_manager: 0.14.2}
          26.3.3:
            bundles: {driver: 580.126.20, toolkit: 1.19.1, device_plugin: 0.19.3,
                      dcgm: 4.5.2-1, dcgm_exporter: 4.5.3-4.8.2, mig_manager: 0.14.2}
      "26.7":
        status: supported
        # NVIDIA prints "1.8 - 2.3". containerd went from 1.7 to 2.0.
        supports: {kubernetes: ">=1.33, <=1.37", containerd: ">=2.0, <=2.3"}
        recommends: {driver: [535, 580, 595, 610, 615, 620]}
        checked: 2026-11-17
        releases:
          26.7.0:
            released: 2026-08-21
            supports: {kubernetes: ">=1.33, <=1.36"}
            bundles: {driver: 595.91.07, toolkit: 1.20.0, device_plugin: 0.20.0,
                      dcgm: 4.6.0-1, dcgm_exporter: 4.6.0-4.8.3, mig_manager: 0.15.0}
          # For these three, NVIDIA's pages and charts were read only as third parties quote them. The driver, toolkit,
          # device plugin and MIG manager of 26.7.3 are inferred from what was current on its day.
          26.7.1:
            released: 2026-09-23
            from_chart: false
            bundles: {driver: 595.91.07, toolkit: 1.20.1, device_plugin: 0.20.1,
                      dcgm: 4.6.1-1, dcgm_exporter: 4.6.1-4.8.4, mig_manager: 0.15.1}
          26.7.2:
            from_chart: false
            bundles: {driver: 595.91.07, toolkit: 1.20.1, device_plugin: 0.20.1,
                      dcgm: 4.6.1-1, dcgm_exporter: 4.6.1-4.8.4, mig_manager: 0.15.1}
          26.7.3:
            released: 2026-11-17
            from_chart: false
            bundles: {driver: 595.91.07, toolkit: 1.20.2, device_plugin: 0.20.2,
                      dcgm: 4.7.0, dcgm_exporter: 4.7.0-4.9.0, mig_manager: 0.15.2}

  device_plugin:
    title: device plugin
    source: https://github.com/NVIDIA/k8s-device-plugin/blob/main/CHANGELOG.md
    checked: 2026-08-19
    lines: {"0.17": {}, "0.18": {}, "0.19": {}, "0.20": {}}
