---
# The MIG profiles of each GPU model, with how many of each fit on one GPU, smallest first.
# Device IDs and counts are those of the default MIG configuration of GPU Operator 26.7.0:
# https://github.com/NVIDIA/gpu-operator/blob/v26.7.0/assets/state-mig-manager/0400_configmap.yaml
# That file does not name a model for every profile. The others are assigned by memory size.
A30:
  device_ids: ["20B7"]
  profiles: {1g.6gb: 4, 1g.6gb+me: 1, 2g.12gb: 2, 2g.12gb+me: 1, 4g.24gb: 1}
A100 or A800 40GB:
  device_ids: ["20B0", "20B1", "20F1", "20F6"]
  profiles: {1g.5gb: 7, 1g.5gb+me: 1, 1g.10gb: 4, 2g.10gb: 3, 3g.20gb: 2, 4g.20gb: 1, 7g.40gb: 1}
A100, A800, H100 or H800 80GB:
  device_ids: ["20B2", "20B5", "20F3", "20F5", "2322", "2324", "2330", "2331"]
  profiles: {1g.10gb: 7, 1g.10gb+me: 1, 1g.20gb: 4, 2g.20gb: 3, 3g.40gb: 2, 4g.40gb: 1, 7g.80gb: 1}
H100 or H800 NVL:
  device_ids: ["2321", "233A"]
  profiles: {1g.12gb: 7, 1g.12gb+me: 1, 1g.24gb: 4, 2g.24gb: 3, 3g.47gb: 2, 4g.47gb: 1, 7g.94gb: 1}
GH200, H100 or H20 96GB:
  device_ids: ["20B6", "2329", "233D", "2342"]
  profiles: {1g.12gb: 7, 1g.12gb+me: 1, 1g.24gb: 4, 2g.24gb: 3, 3g.48gb: 2, 4g.48gb: 1, 7g.96gb: 1}
GH200 144GB:
  device_ids: ["2348"]
  profiles: {1g.18gb: 7, 1g.18gb+me: 1, 1g.36gb: 4, 2g.36gb: 3, 3g.72gb: 2, 4g.72gb: 1, 7g.144gb: 1}
H200:
  device_ids: ["2335", "233B"]
  profiles: {1g.18gb: 7, 1g.18gb+me: 1, 1g.35gb: 4, 2g.35gb: 3, 3g.71gb: 2, 4g.71gb: 1, 7g.141gb: 1}
B200:
  device_ids: ["2901"]
  profiles: {1g.23gb: 7, 1g.23gb+me: 1, 1g.45gb: 4, 2g.45gb: 3, 3g.90gb: 2, 4g.90gb: 1, 7g.180gb: 1}
GB200:
  device_ids: ["2941"]
  profiles: {1g.23gb: 7, 1g.23gb+me: 1, 1g.47gb: 4, 2g.47gb: 3, 3g.93gb: 2, 4g.93gb: 1, 7g.186gb: 1}
B300:
  device_ids: ["3182"]
  profiles: {1g.34gb: 7, 1g.34gb+me: 1, 1g.67gb: 4, 2g.67gb: 3, 3g.135gb: 2, 4g.135gb: 1, 7g.269gb: 1}
GB300:
  device_ids: ["31C2"]
  profiles: {1g.35gb: 7, 1g.35gb+me: 1, 1g.70gb: 4, 2g.70gb: 3, 3g.139gb: 2, 4g.139gb: 1, 7g.278gb: 1}
RTX PRO 6000:
  device_ids: ["2BB5"]
  profiles:
    1g.24gb: 4
    1g.24gb+me: 1
    1g.24gb+gfx: 4
    2g.48gb: 2
    2g.48gb+gfx: 2
    4g.96gb: 1
    4g.96gb+gfx: 1
