---
argument_specs:
  main:
    short_description: Keep one CDI spec that matches the loaded driver
    description:
      - Run it once the new driver is loaded. The module's result is in C(cdi_result).
    options: {}
