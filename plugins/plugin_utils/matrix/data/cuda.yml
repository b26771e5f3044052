---
components:
  cuda:
    title: CUDA
    source: https://docs.nvidia.com/cuda/cuda-toolkit-release-notes/
    checked: 2026-11-01
    # Below these, a major version counts as not running at all, with or without the forward-compatibility package.
    # They are not upper limits: a newer driver runs every older CUDA.
    minimum_drivers: {"11": 450.80.02, "12": "525", "13": "580"}
    # native_driver: the first driver with every feature of that minor version or update.
    # minor_driver: below it, this and later minor versions of the same major need the forward-compatibility package.
    lines:
      "11.0": {native_driver: 450.36.06, verified: false}
      "11.1": {native_driver: "455.23", releases: {11.1.1: {native_driver: "455.32"}}}
      "11.2": {native_driver: 460.27.03, releases: {11.2.1: {native_driver: 460.32.03}}}
      "11.3": {native_driver: 465.19.01}
      "11.4":
        native_driver: 470.42.01
        releases: {11.4.1: {native_driver: 470.57.02}, 11.4.3: {native_driver: 470.82.01}}
      "11.5": {native_driver: 495.29.05}
      "11.6": {native_driver: 510.39.01, releases: {11.6.1: {native_driver: 510.47.03}}}
      "11.7": {native_driver: 515.43.04, releases: {11.7.1: {native_driver: 515.48.07}}}
      "11.8": {native_driver: 520.61.05}
      "12.0": {native_driver: 525.60.13, releases: {12.0.1: {native_driver: 525.85.12}}}
      "12.1": {native_driver: 530.30.02}
      "12.2":
        native_driver: 535.54.03
        releases: {12.2.1: {native_driver: 535.86.09}, 12.2.2: {native_driver: 535.104.05}}
      "12.3": {native_driver: 545.23.06, releases: {12.3.1: {native_driver: 545.23.08}}}
      "12.4": {native_driver: 550.54.14, releases: {12.4.1: {native_driver: 550.54.15}}}
      "12.5": {native_driver: 555.42.02, releases: {12.5.1: {native_driver: 555.42.06}}}
      "12.6":
        native_driver: 560.28.03
        releases: {12.6.1: {native_driver: 560.35.03}, 12.6.3: {native_driver: 560.35.05}}
      "12.8": {native_driver: "570.26", releases: {12.8.1: {native_driver: 570.124.06}}}
      "12.9": {native_driver: 575.51.03, releases: {12.9.1: {native_driver: 575.57.08}}}
      "13.0":
        native_driver: 580.65.06
        releases: {13.0.1: {native_driver: 580.82.07}, 13.0.2: {native_driver: 580.95.05}}
      "13.1": {native_driver: 590.44.01}
      "13.2": {native_driver: 595.45.04, releases: {13.2.1: {native_driver: 595.58.03}}}
      "13.3": {native_driver: 610.43.02, minor_driver: 610.43.02}
      "13.4": {native_driver: "615", source: "https://docs.nvidia.com/hpc-sdk/archive/26.11/pdf/hpc-sdk2611rn.pdf"}
      "13.5": {native_driver: "620", verified: false}
