---
argument_specs:
  main:
    short_description: Install and pin the NVIDIA driver
    description:
      - It neither drains nor reboots. Put the C(drain) role before it and the C(reboot) role after it.
      - Source, mirrors, CDMM and precompiling follow the C(rollout_*) variables. The module's result is in C(driver_result).
    options:
      driver_target:
        description: Defaults to C(rollout_driver), which must then name a branch or version, and C(rollout_driver_flavor).
        type: dict
        options:
          version: {description: Branch or exact version., type: raw, required: true}
          flavor: {description: Which kernel modules to install., type: str, choices: [auto, open, proprietary]}
      driver_phase:
        description: V(download) only downloads, validates and compiles, V(install) uses only what was downloaded, V(all) does both.
        type: str
        choices: [all, download, install]
        default: all
