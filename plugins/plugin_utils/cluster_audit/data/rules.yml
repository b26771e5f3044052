---
# The format is described in docs/cluster-audit.md.
- id: git-repo-volume
  resource: PodVolumes
  expression: volumes[?gitRepo != null].name
  versions: ">=1.33"
  severity: warning
  error_in: ">=1.36"
  message: >-
    The gitRepo volume {match} will not mount: its driver is off by default from Kubernetes 1.33, and from 1.36 it
    cannot be switched on.
  fix: Clone into an emptyDir volume from an init container, or run git-sync beside the workload.
  source: https://github.com/kubernetes/enhancements/tree/master/keps/sig-storage/5040-remove-gitrepo-driver

- id: scheduling-v1alpha1-removed
  resource: scheduling.k8s.io/v1alpha1/Workload
  expression: kind
  versions: ">=1.36"
  message: Kubernetes 1.36 no longer serves this scheduling.k8s.io/v1alpha1 {match}.
  fix: Delete it before the upgrade, and create it again afterwards in a version that is served.
  source: https://github.com/kubernetes/api/tree/master/scheduling

- id: scheduling-v1alpha1-reference
  resource: PodSpec
  expression: workloadRef.name
  versions: ">=1.36"
  message: spec.workloadRef names the Workload {match}. That field and its API are gone in Kubernetes 1.36.
  fix: Remove the field before the upgrade, and use spec.schedulingGroup afterwards.
  source: https://github.com/kubernetes/api/tree/master/scheduling

- id: scheduling-v1alpha2-removed
  resource:
    - scheduling.k8s.io/v1alpha2/Workload
    - scheduling.k8s.io/v1alpha2/PodGroup
  expression: kind
  versions: ">=1.37"
  message: Kubernetes 1.37 no longer serves this scheduling.k8s.io/v1alpha2 {match}.
  fix: Delete it before the upgrade, and create it again afterwards in a version that is served.
  source: https://github.com/kubernetes/api/tree/master/scheduling

- id: volume-metric-renamed
  resource:
    - ConfigMap
    - grafana.integreatly.org/GrafanaDashboard
    - monitoring.coreos.com/PodMonitor
    - monitoring.coreos.com/PrometheusRule
    - monitoring.coreos.com/ServiceMonitor
  # In turn: ConfigMap keys, alerts and recording rules, relabelings, a dashboard.
  expression: >-
    [
      entries(data),
      spec.groups[].rules[].{key: alert || record, value: expr},
      [spec.endpoints, spec.podMetricsEndpoints][][].metricRelabelings[].{key: 'metricRelabelings', value: regex},
      {key: 'spec.json', value: spec.json}
    ][] | [?uses_name(value, 'volume_operation_total_errors', 'volume_operation_errors_total')].key
  versions: ">=1.36"
  message: >-
    {match} uses volume_operation_total_errors, which Kubernetes 1.36 renames to volume_operation_errors_total.
    Alerts on it fall silent and panels stay empty.
  fix: Query both names, joined by `or`, until every control plane runs 1.36.
  source: https://github.com/kubernetes/kubernetes/blob/master/CHANGELOG/CHANGELOG-1.36.md

- id: cilium-policy-removed-rules
  resource:
    - cilium.io/CiliumNetworkPolicy
    - cilium.io/CiliumClusterwideNetworkPolicy
  expression: >-
    [spec, specs][].[ingress, egress][][].toPorts[].rules.entries(@)[]
    | [?value && contains(['kafka', 'l7', 'l7proto'], key)].key
  component: cilium
  versions: ">=1.20"
  message: "Cilium 1.20 has removed these sections under toPorts.rules: {match}."
  fix: >-
    Enforce that filtering elsewhere, such as in the broker's ACLs, and then remove the sections before the upgrade.
    Without them the whole port is open to the selected peers.
  source: https://docs.cilium.io/en/v1.20/operations/upgrade/

- id: cilium-node-config-old-version
  resource: cilium.io/CiliumNodeConfig
  # The server answers in the version that is asked for, so look at what the object's writers used.
  expression: >-
    contains([apiVersion, metadata.managedFields[].apiVersion][], 'cilium.io/v2alpha1')
    || contains(metadata.annotations."kubectl.kubernetes.io/last-applied-configuration" || '', 'cilium.io/v2alpha1')
  component: cilium
  versions: ">=1.20"
  message: This CiliumNodeConfig is written as cilium.io/v2alpha1, which Cilium 1.20 no longer serves.
  fix: Change its apiVersion to cilium.io/v2 at its source, and apply it again before the upgrade.
  source: https://docs.cilium.io/en/v1.20/operations/upgrade/

- id: cilium-node-config-old-storage
  resource: apiextensions.k8s.io/CustomResourceDefinition
  name: ciliumnodeconfigs.cilium.io
  expression: contains(status.storedVersions || `[]`, 'v2alpha1')
  component: cilium
  versions: ">=1.20"
  severity: warning
  message: CiliumNodeConfigs may still be stored as v2alpha1, which keeps that version from being removed.
  fix: Write each of them again, then take v2alpha1 out of the CRD's status.storedVersions.
  source: https://docs.cilium.io/en/v1.20/operations/upgrade/
