"""docs/architecture.md keeps Ansible's private interfaces in one folder, so that a new release breaks only that."""

import ast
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


def test_only_one_folder_reaches_into_ansible():
    assert {file.parent for file in PLUGINS.rglob("*.py") if any(private_uses(file))} == {
        PLUGINS / "plugin_utils/ansible"
    }
