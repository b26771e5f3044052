---
# A node that lab.yml describes, with its own containerd config. Copy this directory to start a scenario of your own.
scenario:
  test_sequence: [converge, idempotence, verify]
