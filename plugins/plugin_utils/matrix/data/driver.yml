---
components:
  driver:
    title: driver
    line_fields: 1
    end_of_life_severity: error
    source: https://docs.nvidia.com/datacenter/tesla/drivers/
    checked: 2026-11-09
    # The floors are from NVIDIA's security bulletin 5861, in https://github.com/NVIDIA/product-security.
    lines:
      "450": {kind: lts, end_of_life: 2023-07-01, modules: proprietary, source: &dates "https://endoflife.date/nvidia"}
      "460": {kind: production, end_of_life: 2022-01-01, modules: proprietary, source: *dates}
      "465": {kind: feature, end_of_life: 2022-04-19, modules: proprietary, source: *dates}
      "470": {kind: lts, end_of_life: 2024-07-20, modules: proprietary, source: *dates}
      "495": {kind: feature, end_of_life: 2022-10-12, modules: proprietary, source: *dates}
      "510": {kind: production, end_of_life: 2023-01-01, modules: proprietary, source: *dates}
      "515": {kind: production, end_of_life: 2023-05-01, source: *dates}
      "520": {kind: feature, end_of_life: 2023-10-01, source: *dates}
      "525": {kind: production, end_of_life: 2023-12-01, source: *dates}
      "530": {kind: feature, end_of_life: 2023-06-24, source: *dates}
      "535": {kind: lts, end_of_life: 2026-06}
      "545": {kind: feature, end_of_life: 2024-10-01, source: *dates}
      "550": {kind: production, end_of_life: 2025-04-17, source: *dates}
      "555": {kind: feature, end_of_life: 2025-06-01, source: *dates}
      "560": {kind: production, end_of_life: 2025-08-22, source: *dates}
      "565": {kind: production, end_of_life: 2025-10-01, source: *dates}
      "570": {kind: production, end_of_life: 2026-01-27, source: *dates}
      "575": {kind: feature, end_of_life: 2026-06-03, source: *dates}
      "580": {kind: lts, end_of_life: 2028-06, floor: 580.178.04}
      "590": {kind: feature, end_of_life: 2026-12-22, source: *dates}
      "595": {kind: production, end_of_life: 2027-03, floor: 595.91.07}
      # One edition of NVIDIA's table ends R610 in August 2026; the next gives feature branches no date.
      # A null keeps a feed from giving them one.
      "610": {kind: feature, end_of_life: null, floor: 610.57.04}
      "615": {kind: feature, end_of_life: null, floor: 615.71.09, modules: open}
      "620": {kind: lts, end_of_life: 2029-09, modules: open}
