---
argument_specs:
  main:
    short_description: Upgrade, configure and pin containerd
    description:
      - It restarts containerd where needed, so put the C(drain) role before it.
      - Source, mirrors and the default runtime follow the C(rollout_*) variables. Results are in C(containerd_result).
    options:
      containerd_hops:
        description: The versions to pass through, in order. Defaults to C(rollout_containerd), where V(auto) keeps the version.
        type: list
        elements: dict
        options:
          version: {description: Line or exact version., type: raw}
          configure: {description: Whether to set the NVIDIA runtime and CDI., type: bool}
          migrate: {description: Whether to move the config to the newest version in any case., type: bool}
      containerd_phase:
        description: V(download) only fetches and validates, V(install) uses only what was fetched, V(all) does both.
        type: str
        choices: [all, download, install]
        default: all
