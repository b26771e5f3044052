---
argument_specs:
  main:
    short_description: Upgrade, configure and pin containerd
    description:
      - It restarts containerd where needed, so put the C(drain) role before it.
      - Source, mirrors and the default runtime follow the C(rollout_*) variables. Results are in C(containerd_result).
    options:
      containerd_hops:
        description: The upgrade steps, in order. Defaults to one step to C(rollout_containerd), where V(auto) keeps the installed version.
        type: list
        elements: dict
        options:
          version: {description: Minor version or exact version., type: raw}
          configure: {description: Whether to set the NVIDIA runtime and CDI., type: bool}
          migrate: {description: Whether to migrate the config to the newest format even if that is not required., type: bool}
      containerd_phase:
        description: V(download) only downloads and validates, V(install) uses only what was downloaded, V(all) does both.
        type: str
        choices: [all, download, install]
        default: all
