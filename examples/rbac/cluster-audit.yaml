---
# The minimal permissions for cluster_audit: list only, and no Secrets. Bind it to whoever runs the audit:
#   kubectl create clusterrolebinding gpufleet-cluster-audit --clusterrole gpufleet-cluster-audit --user NAME
# docs/cluster-audit.md has the optional permissions. A site's own rules need list on their resources.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpufleet-cluster-audit
rules:
  # Pods and their templates
  - {verbs: [list], apiGroups: [""], resources: [pods, podtemplates, replicationcontrollers]}
  - verbs: [list]
    apiGroups: [apps]
    resources: [controllerrevisions, daemonsets, deployments, replicasets, statefulsets]
  - {verbs: [list], apiGroups: [batch], resources: [cronjobs, jobs]}
  - {verbs: [list], apiGroups: [apps.openshift.io], resources: [deploymentconfigs]}
  - {verbs: [list], apiGroups: [argoproj.io], resources: [rollouts]}
  - {verbs: [list], apiGroups: [batch.volcano.sh], resources: [jobs]}
  - {verbs: [list], apiGroups: [jobset.x-k8s.io], resources: [jobsets]}
  - {verbs: [list], apiGroups: [kubeflow.org], resources: [mpijobs, notebooks, pytorchjobs, tfjobs]}
  - {verbs: [list], apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets]}
  - {verbs: [list], apiGroups: [ray.io], resources: [rayclusters, rayjobs, rayservices]}

  # Kubelet skew, CUDA and the GPU Operator
  - {verbs: [list], apiGroups: [""], resources: [nodes]}
  - {verbs: [list], apiGroups: [nvidia.com], resources: [clusterpolicies, gpuclusters]}

  # SELinux: storage, the warning controller's events, and whether the generated policy is in force
  - {verbs: [list], apiGroups: [""], resources: [events, namespaces, persistentvolumeclaims, persistentvolumes]}
  - {verbs: [list], apiGroups: [storage.k8s.io], resources: [csidrivers, storageclasses]}
  - verbs: [list]
    apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]

  # Removed API versions. Each is listed only while the cluster serves a version that the target removes
  - verbs: [list]
    apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingadmissionpolicies, mutatingadmissionpolicybindings]
  - {verbs: [list], apiGroups: [certificates.k8s.io], resources: [clustertrustbundles, podcertificaterequests]}
  - {verbs: [list], apiGroups: [coordination.k8s.io], resources: [leasecandidates]}
  - {verbs: [list], apiGroups: [flowcontrol.apiserver.k8s.io], resources: [flowschemas, prioritylevelconfigurations]}
  - {verbs: [list], apiGroups: [networking.k8s.io], resources: [ipaddresses, servicecidrs]}
  - verbs: [list]
    apiGroups: [resource.k8s.io]
    resources:
      - deviceclasses
      - devicetaintrules
      - podschedulingcontexts
      - resourceclaimparameters
      - resourceclaims
      - resourceclaimtemplates
      - resourceclasses
      - resourceclassparameters
      - resourceslices
  - {verbs: [list], apiGroups: [scheduling.k8s.io], resources: [podgroups, workloads]}
  - {verbs: [list], apiGroups: [storage.k8s.io], resources: [volumeattributesclasses]}
  - {verbs: [list], apiGroups: [storagemigration.k8s.io], resources: [storageversionmigrations]}

  # Renamed metrics
  - {verbs: [list], apiGroups: [""], resources: [configmaps]}
  - {verbs: [list], apiGroups: [grafana.integreatly.org], resources: [grafanadashboards]}
  - {verbs: [list], apiGroups: [monitoring.coreos.com], resources: [podmonitors, prometheusrules, servicemonitors]}

  # ingress-nginx, cert-manager (and the grants to its controller), Cilium
  - {verbs: [list], apiGroups: [networking.k8s.io], resources: [ingressclasses, ingresses]}
  - {verbs: [list], apiGroups: [cert-manager.io], resources: [clusterissuers, issuers]}
  - verbs: [list]
    apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings, clusterroles, rolebindings, roles]
  - verbs: [list]
    apiGroups: [cilium.io]
    resources: [ciliumclusterwidenetworkpolicies, ciliumnetworkpolicies, ciliumnodeconfigs]
  - verbs: [list]
    apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [ciliumnodeconfigs.cilium.io]
