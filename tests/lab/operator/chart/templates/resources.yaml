{{- $hasDra := semverCompare ">=26.7.0" .Chart.Version }}
{{- if and .Values.cdi.nriPluginEnabled (not .Values.toolkit.enabled) }}{{ fail "NRI needs the toolkit" }}{{ end }}
{{- if or .Values.clusterPolicy.deployCR (not $hasDra) }}
apiVersion: nvidia.com/v1
kind: ClusterPolicy
metadata:
  name: cluster-policy
  labels:
    app.kubernetes.io/version: {{ .Chart.AppVersion }}
spec:
  {{- $labels := dict "helm.sh/chart" (printf "gpu-operator-%s" .Chart.Version) "app.kubernetes.io/managed-by" "gpu-operator" }}
  daemonsets: {{ mustMergeOverwrite (dict "labels" $labels) .Values.daemonsets | toJson }}
  validator: {{ mustMerge (deepCopy .Values.validator) (dict "version" .Chart.AppVersion) | toJson }}
  {{- range list "cdi" "mig" "toolkit" "dcgmExporter" "gds" }}
  {{ . }}: {{ index $.Values . | toJson }}
  {{- end }}
  driver:
    enabled: {{ .Values.driver.enabled }}
    repository: {{ .Values.driver.repository }}
    image: {{ .Values.driver.image }}
    version: {{ .Values.driver.version | quote }}
    manager: {{ toJson .Values.driver.manager }}
    {{- with .Values.driver.upgradePolicy }}
    upgradePolicy: {{ set (omit . "gpuPodDeletion") "podDeletion" .gpuPodDeletion | toJson }}
    {{- end }}
    env: {{ toJson .Values.driver.env }}
    useNvidiaDriverCRD: {{ .Values.driver.nvidiaDriverCRD.enabled }}
  {{- range list "devicePlugin" "migManager" }}
  {{- $part := index $.Values . }}
  {{- $config := ternary (dict "config" (pick $part.config "name" "default")) dict (not (empty $part.config.name)) }}
  {{ . }}: {{ merge (omit $part "config") $config | toJson }}
  {{- end }}
  {{- if $hasDra }}
  # Only this release's CRD has the field, so the upgrade fails unless that is applied first.
  hostPaths: {kubeletRootDir: /var/lib/kubelet}
  {{- end }}
{{- end }}
{{- if and .Values.gpuCluster.deployCR $hasDra }}
{{- if .Values.clusterPolicy.deployCR }}{{ fail "a ClusterPolicy and a GPUCluster exclude each other" }}{{ end }}
{{- if and .Values.driver.enabled (not .Values.driver.nvidiaDriverCRD.enabled) }}
{{ fail "a GPUCluster's driver needs nvidiaDriverCRD" }}
{{- end }}
{{- if not (.Capabilities.APIVersions.Has "resource.k8s.io/v1/DeviceClass") }}{{ fail "no DRA API" }}{{ end }}
apiVersion: nvidia.com/v1alpha1
kind: GPUCluster
metadata:
  name: gpu-cluster
  labels:
    app.kubernetes.io/version: {{ .Chart.AppVersion }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  draDriver: {{ toJson .Values.draDriver }}
  dcgmExporter: {{ toJson .Values.dcgmExporter }}
  daemonsets: {{ toJson .Values.daemonsets }}
{{- end }}
