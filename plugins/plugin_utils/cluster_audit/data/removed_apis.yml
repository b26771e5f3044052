---
# The built-in API versions that each Kubernetes release stops serving. `use` serves the same stored objects.
# From the deprecation guide, and from the registered types and their APILifecycleRemoved() in each release branch of
# https://github.com/kubernetes/api. The Workloads and PodGroups of scheduling.k8s.io have ids of their own in rules.yml.

# Later removals are those that this release's source schedules.
released: "1.37"
removed_in:
  "1.8":
    - {api: extensions/v1beta1, kinds: [ThirdPartyResource], advice: Replace it with a CustomResourceDefinition.}
  "1.14":
    - api: admissionregistration.k8s.io/v1alpha1
      kinds: [InitializerConfiguration]
      advice: Replace it with a mutating admission webhook.
  "1.16":
    - api: extensions/v1beta1
      kinds: [DaemonSet, Deployment, ReplicaSet]
      use: apps/v1
      advice: &selector That version requires spec.selector.
    - {api: extensions/v1beta1, kinds: [NetworkPolicy], use: networking.k8s.io/v1}
    - api: extensions/v1beta1
      kinds: [PodSecurityPolicy]
      advice: &pod_security Replace it with Pod Security Admission or an admission policy, then delete it.
    - {api: apps/v1beta1, kinds: [Deployment, ReplicaSet, StatefulSet], use: apps/v1, advice: *selector}
    - {api: apps/v1beta1, kinds: [ControllerRevision], use: apps/v1}
    - {api: apps/v1beta2, kinds: [ControllerRevision, DaemonSet, Deployment, ReplicaSet, StatefulSet], use: apps/v1}
  "1.17":
    - {api: discovery.k8s.io/v1alpha1, kinds: [EndpointSlice], use: discovery.k8s.io/v1}
  "1.19":
    - {api: auditregistration.k8s.io/v1alpha1, kinds: [AuditSink], advice: Use the API server's audit webhook backend.}
  "1.20":
    - {api: settings.k8s.io/v1alpha1, kinds: [PodPreset], advice: Put its settings in the pod templates.}
  "1.21":
    - {api: batch/v2alpha1, kinds: [CronJob], use: batch/v1}
    - api: flowcontrol.apiserver.k8s.io/v1alpha1
      kinds: &flow_control [FlowSchema, PriorityLevelConfiguration]
      use: flowcontrol.apiserver.k8s.io/v1
  "1.22":
    - api: admissionregistration.k8s.io/v1beta1
      kinds: [MutatingWebhookConfiguration, ValidatingWebhookConfiguration]
      use: admissionregistration.k8s.io/v1
      advice: That version requires sideEffects and admissionReviewVersions, and its failurePolicy defaults to Fail.
    - api: apiextensions.k8s.io/v1beta1
      kinds: [CustomResourceDefinition]
      use: apiextensions.k8s.io/v1
      advice: That version requires a structural schema for each entry of spec.versions.
    - {api: apiregistration.k8s.io/v1beta1, kinds: [APIService], use: apiregistration.k8s.io/v1}
    - {api: authentication.k8s.io/v1beta1, kinds: [TokenReview], use: authentication.k8s.io/v1}
    - api: authorization.k8s.io/v1beta1
      kinds: [LocalSubjectAccessReview, SelfSubjectAccessReview, SelfSubjectRulesReview, SubjectAccessReview]
      use: authorization.k8s.io/v1
    - {api: certificates.k8s.io/v1beta1, kinds: [CertificateSigningRequest], use: certificates.k8s.io/v1}
    - {api: coordination.k8s.io/v1beta1, kinds: [Lease], use: coordination.k8s.io/v1}
    - api: extensions/v1beta1
      kinds: [Ingress]
      use: networking.k8s.io/v1
      advice: &ingress That version requires pathType, and names a backend under service.
    - {api: networking.k8s.io/v1beta1, kinds: [Ingress], use: networking.k8s.io/v1, advice: *ingress}
    - {api: networking.k8s.io/v1beta1, kinds: [IngressClass], use: networking.k8s.io/v1}
    - api: rbac.authorization.k8s.io/v1beta1
      kinds: &rbac [ClusterRole, ClusterRoleBinding, Role, RoleBinding]
      use: rbac.authorization.k8s.io/v1
    - {api: scheduling.k8s.io/v1beta1, kinds: [PriorityClass], use: scheduling.k8s.io/v1}
    - {api: storage.k8s.io/v1beta1, kinds: [CSIDriver, CSINode, StorageClass, VolumeAttachment], use: storage.k8s.io/v1}
  "1.23":
    - {api: rbac.authorization.k8s.io/v1alpha1, kinds: *rbac, use: rbac.authorization.k8s.io/v1}
    - {api: scheduling.k8s.io/v1alpha1, kinds: [PriorityClass], use: scheduling.k8s.io/v1}
    - {api: storage.k8s.io/v1alpha1, kinds: [VolumeAttachment], use: storage.k8s.io/v1}
  "1.24":
    - api: audit.k8s.io/v1alpha1
      kinds: [Policy]
      use: audit.k8s.io/v1
      advice: &audit_policy The API server does not start with an audit policy that it cannot read.
    - {api: audit.k8s.io/v1beta1, kinds: [Policy], use: audit.k8s.io/v1, advice: *audit_policy}
    - {api: node.k8s.io/v1alpha1, kinds: [RuntimeClass], use: node.k8s.io/v1}
    - {api: storage.k8s.io/v1alpha1, kinds: [CSIStorageCapacity], use: storage.k8s.io/v1}
  "1.25":
    - {api: autoscaling/v2beta1, kinds: [HorizontalPodAutoscaler], use: autoscaling/v2}
    - {api: batch/v1beta1, kinds: [CronJob], use: batch/v1}
    - {api: discovery.k8s.io/v1beta1, kinds: [EndpointSlice], use: discovery.k8s.io/v1}
    - {api: events.k8s.io/v1beta1, kinds: [Event], use: events.k8s.io/v1}
    - {api: node.k8s.io/v1beta1, kinds: [RuntimeClass], use: node.k8s.io/v1}
    - {api: policy/v1beta1, kinds: [Eviction], use: policy/v1}
    - api: policy/v1beta1
      kinds: [PodDisruptionBudget]
      use: policy/v1
      advice: In that version an empty selector matches every pod in the namespace.
    - {api: policy/v1beta1, kinds: [PodSecurityPolicy], advice: *pod_security}
  "1.26":
    - {api: autoscaling/v2beta2, kinds: [HorizontalPodAutoscaler], use: autoscaling/v2}
    - {api: flowcontrol.apiserver.k8s.io/v1beta1, kinds: *flow_control, use: flowcontrol.apiserver.k8s.io/v1}
  "1.27":
    - api: resource.k8s.io/v1alpha1
      kinds: [PodScheduling, ResourceClaim, ResourceClaimTemplate, ResourceClass]
      advice: &early_dra Delete it before the upgrade, and follow your DRA driver's guide for resource.k8s.io/v1.
    - {api: storage.k8s.io/v1beta1, kinds: [CSIStorageCapacity], use: storage.k8s.io/v1}
  "1.29":
    - {api: flowcontrol.apiserver.k8s.io/v1beta2, kinds: *flow_control, use: flowcontrol.apiserver.k8s.io/v1}
    - {api: networking.k8s.io/v1alpha1, kinds: [ClusterCIDR]}
  "1.31":
    - api: resource.k8s.io/v1alpha2
      kinds:
        - PodSchedulingContext
        - ResourceClaim
        - ResourceClaimParameters
        - ResourceClaimTemplate
        - ResourceClass
        - ResourceClassParameters
        - ResourceSlice
      advice: *early_dra
  "1.32":
    - api: admissionregistration.k8s.io/v1alpha1
      kinds: &validating [ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding]
      use: admissionregistration.k8s.io/v1
    - {api: authentication.k8s.io/v1alpha1, kinds: [SelfSubjectReview], use: authentication.k8s.io/v1}
    - {api: coordination.k8s.io/v1alpha1, kinds: [LeaseCandidate]}
    - {api: flowcontrol.apiserver.k8s.io/v1beta3, kinds: *flow_control, use: flowcontrol.apiserver.k8s.io/v1}
    - {api: resource.k8s.io/v1alpha3, kinds: [PodSchedulingContext]}
  "1.33":
    - {api: authentication.k8s.io/v1beta1, kinds: [SelfSubjectReview], use: authentication.k8s.io/v1}
    - {api: networking.k8s.io/v1alpha1, kinds: [IPAddress, ServiceCIDR], use: networking.k8s.io/v1}
  "1.34":
    - {api: admissionregistration.k8s.io/v1beta1, kinds: *validating, use: admissionregistration.k8s.io/v1}
    - api: resource.k8s.io/v1alpha3
      kinds: &dra [DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice]
      use: resource.k8s.io/v1
      advice: &dra_fields That version is served from 1.34, and has a request's deviceClassName under exactly.
  "1.35":
    - {api: certificates.k8s.io/v1alpha1, kinds: [PodCertificateRequest]}
    - {api: storage.k8s.io/v1alpha1, kinds: [VolumeAttributesClass], use: storage.k8s.io/v1}
    - api: storagemigration.k8s.io/v1alpha1
      kinds: [StorageVersionMigration]
      advice: Delete it before the upgrade, and create it again afterwards in a version that is served.
  "1.37":
    - {api: certificates.k8s.io/v1alpha1, kinds: [ClusterTrustBundle], use: certificates.k8s.io/v1}
    - {api: networking.k8s.io/v1beta1, kinds: [IPAddress, ServiceCIDR], use: networking.k8s.io/v1}
    - {api: storage.k8s.io/v1beta1, kinds: [VolumeAttributesClass], use: storage.k8s.io/v1}
  "1.38":
    - api: admissionregistration.k8s.io/v1alpha1
      kinds: &mutating [MutatingAdmissionPolicy, MutatingAdmissionPolicyBinding]
      use: admissionregistration.k8s.io/v1
    - {api: coordination.k8s.io/v1alpha2, kinds: [LeaseCandidate], use: coordination.k8s.io/v1beta1}
    - {api: resource.k8s.io/v1beta1, kinds: *dra, use: resource.k8s.io/v1, advice: *dra_fields}
  "1.39":
    - {api: resource.k8s.io/v1alpha3, kinds: [DeviceTaintRule], use: resource.k8s.io/v1}
    - {api: resource.k8s.io/v1beta2, kinds: *dra, use: resource.k8s.io/v1}
  "1.40":
    - {api: admissionregistration.k8s.io/v1beta1, kinds: *mutating, use: admissionregistration.k8s.io/v1}
    - {api: certificates.k8s.io/v1beta1, kinds: [ClusterTrustBundle, PodCertificateRequest], use: certificates.k8s.io/v1}
    - {api: storagemigration.k8s.io/v1beta1, kinds: [StorageVersionMigration], use: storagemigration.k8s.io/v1}
