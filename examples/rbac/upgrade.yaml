# The minimal permissions for audit, plan, upgrade, rollback, status, pause, resume and abort, for the service
# account kube-system/gpufleet-rollout. For audit, plan and status alone, leave out the two bindings marked
# "upgrade only". Their cluster audit also needs cluster-audit.yaml; without it, those checks are reported as unknown.
#
# Installing or upgrading the GPU Operator (rollout_operator, rollout_mode, rollout_sharing) is not covered:
# its chart creates CRDs and ClusterRoles, which takes a cluster administrator.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpufleet-rollout
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpufleet-rollout-read
rules:
  # Its UID identifies the cluster.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list]
  # Whether a rollout is running or paused, for audit and status.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [gpufleet-rollout]
    verbs: [get]
  # The drain forecast.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceslices]
    verbs: [list]
  # Add-on versions, and which nodes have outdated pods of the GPU Operator's.
  - apiGroups: [apps]
    resources: [controllerrevisions, daemonsets, deployments]
    verbs: [list]
  # The GPU Operator's version and components. Its Helm release is kept in Secrets, which this role cannot read.
  - apiGroups: [nvidia.com]
    resources: [clusterpolicies, gpuclusters, nvidiadrivers]
    verbs: [list]
  - apiGroups: [deckhouse.io]
    resources: [nodegroups]
    verbs: [list]
  - apiGroups: [deckhouse.io]
    resources: [moduleconfigs]
    resourceNames: [gpu]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpufleet-rollout-read
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-rollout-read}
subjects:
  - {kind: ServiceAccount, name: gpufleet-rollout, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpufleet-rollout-drain
rules:
  # The cordon, its annotation, and the labels that pause the Operator's operands.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  # There is no `delete` on pods, so a PodDisruptionBudget cannot be bypassed.
  - apiGroups: [""]
    resources: [pods/eviction, events]
    verbs: [create]
---
# Upgrade only.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpufleet-rollout-drain
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-rollout-drain}
subjects:
  - {kind: ServiceAccount, name: gpufleet-rollout, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpufleet-rollout-lease
  namespace: kube-system
rules:
  # RBAC cannot limit `create` by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [gpufleet-rollout]
    verbs: [get, update, delete]
---
# Upgrade only.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpufleet-rollout-lease
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpufleet-rollout-lease}
subjects:
  - {kind: ServiceAccount, name: gpufleet-rollout, namespace: kube-system}
