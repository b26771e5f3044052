---
argument_specs:
  main:
    short_description: Install and pin the NVIDIA Container Toolkit
    description:
      - Mirrors follow C(rollout_repositories). The module's result is in C(container_toolkit_result).
    options:
      container_toolkit_target:
        description: Defaults to C(rollout_toolkit), which must then name a minor or exact version.
        type: dict
        options:
          version: {description: "Minor version or exact version, 1.20.0 or later.", type: raw, required: true}
      container_toolkit_phase:
        description: V(download) only downloads and validates, V(install) uses only what was downloaded, V(all) does both.
        type: str
        choices: [all, download, install]
        default: all
