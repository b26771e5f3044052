{{- range list .Values.devicePlugin.config .Values.migManager.config }}
{{- if .create }}
{{- if not (and .name .data) }}{{ fail "a config to create needs a name and data" }}{{ end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .name }}
data: {{ toJson .data }}
{{- end }}
{{- end }}
