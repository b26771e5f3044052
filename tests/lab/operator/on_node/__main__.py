"""`python3 -m on_node PROGRAM ARGUMENT...`"""

import importlib
import sys

PROGRAMS = {
    "load": "kernel:load",
    "unload": "kernel:unload",
    "management-spec": "cdi:write_management_spec",
    "runtime": "cdi:runtime",
    "device-plugin": "plugin:serve",
    "dra-plugin": "dra:serve",
}

if __name__ == "__main__":
    del sys.argv[0]
    module, function = PROGRAMS[sys.argv[0]].split(":")
    getattr(importlib.import_module(f"on_node.{module}"), function)(*sys.argv[1:])
