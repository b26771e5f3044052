"""The rules of docs/architecture.md."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

PLUGINS = Path(__file__).resolve().parents[2] / "plugins"
PUBLIC = ("ansible.errors", "ansible.module_utils.", "ansible.utils.display")
# What Ansible's base classes give a plugin.
INHERITED = {
    "_task",
    "_connection",
    "_templar",
    "_loader",
    "_display",
    "_play_context",
    "_shared_loader_obj",
    "_execute_module",
}


def private_uses(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Attribute) and node.attr in INHERITED:
            yield node.attr
        elif isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
            yield from (name for name in names if name.split(".")[0] == "ansible" and not name.startswith(PUBLIC))


def test_only_one_directory_reaches_into_ansible():
    assert {file.parent for file in PLUGINS.rglob("*.py") if any(private_uses(file))} == {
        PLUGINS / "plugin_utils/ansible"
    }


def imported_files(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for alias in node.names:
                places = (base / alias.name, base)
                candidates = [path for place in places for path in (place.with_suffix(".py"), place / "__init__.py")]
                yield next(path for path in candidates if path.exists())


def test_imports_have_no_cycle_not_even_for_types():
    graph = {file: set(imported_files(file)) for file in PLUGINS.rglob("*.py")}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


def test_reading_a_node_compiles_neither_package_manager_nor_what_installs_a_driver():
    node = "ansible_collections.gpufleet.rollout.plugins.module_utils.node."
    program = f"import sys; sys.path = {sys.path!r}; import {node}inventory; print(*sys.modules)"
    loaded = {
        name.removeprefix(node) for name in subprocess.check_output([sys.executable, "-c", program], text=True).split()
    }
    assert "driver.state" in loaded
    assert not loaded & {"packages.apt", "packages.dnf", "driver.resolve", "driver.checks", "containerd.tarball"}


def test_no_else_stands_for_an_os_family():
    comparison = re.compile(r'(\["family"\]|\["package_manager"\]|\.name) [=!]= "(debian|rhel|apt|dnf)"')
    assert [str(file) for file in PLUGINS.rglob("*.py") if comparison.search(file.read_text())] == [], "Use by_family"
