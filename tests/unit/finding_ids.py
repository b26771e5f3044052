"""Reads from the source which finding ids the code can emit."""

import ast
from pathlib import Path

PLUGINS = Path(__file__).resolve().parents[2] / "plugins"


def name_of(node):
    return getattr(node, "id", None) or getattr(node, "attr", None)


def parse(*paths):
    files = (file for path in paths for file in ([path] if path.is_file() else sorted(path.rglob("*.py"))))
    return {file: ast.parse(file.read_text()) for file in files}


def makers(trees):
    """The functions and classes whose first parameter is `id`, such as `finding` and the helpers that wrap it."""
    names = set()
    for node in (node for tree in trees.values() for node in ast.walk(tree)):
        functions = [node] if isinstance(node, ast.FunctionDef) else []
        if isinstance(node, ast.ClassDef):
            functions = [item for item in node.body if getattr(item, "name", "") == "__init__"]
        for function in functions:
            if [each.arg for each in function.args.args if each.arg != "self"][:1] == ["id"]:
                names.add(node.name)
    return names


def assignments(nodes):
    for node in nodes:
        if isinstance(node, ast.Assign):
            for target in node.targets:
                unpacked = isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple)
                yield from zip(target.elts, node.value.elts, strict=False) if unpacked else [(target, node.value)]


class Scan:
    def __init__(self, trees):
        self.trees = trees
        everywhere = (pair for tree in trees.values() for pair in assignments(tree.body))
        self.constants = {name_of(target): value for target, value in everywhere if (name_of(target) or "").isupper()}

    def texts(self, node, tree):
        """What an expression may be. `*` stands for a part that is not known before the code runs."""
        if isinstance(node, ast.Constant):
            return {node.value}
        if isinstance(node, ast.IfExp):
            return self.texts(node.body, tree) | self.texts(node.orelse, tree)
        if isinstance(node, ast.JoinedStr | ast.BinOp):
            results = {""}
            for part in node.values if isinstance(node, ast.JoinedStr) else (node.left, node.right):
                results = {start + end for start in results for end in self.texts(part, tree)}
            return results
        if isinstance(node, ast.FormattedValue):
            return self.texts(node.value, tree) if (name_of(node.value) or "").isupper() else {"*"}
        if isinstance(node, ast.Subscript) and isinstance(table := self.constants.get(name_of(node.value)), ast.Dict):
            return {text for value in table.values for text in self.texts(value, tree)}
        if isinstance(node, ast.Starred):
            returned = (each.value for each in ast.walk(tree) if isinstance(each, ast.Return))
            firsts = (value.elts[0] for value in returned if isinstance(value, ast.Tuple))
            return {first.value for first in firsts if isinstance(first, ast.Constant) and isinstance(first.value, str)}
        if name_of(node) in self.constants:
            return self.texts(self.constants[name_of(node)], tree)
        if isinstance(node, ast.Name) and node.id == "id":
            values = (value for target, value in assignments(ast.walk(tree)) if ast.unparse(target) == "id")
            return {text for value in values for text in self.texts(value, tree)}
        return {"*"}

    def first_arguments(self, callees, skip=()):
        """The first argument of every call of these names, outside the paths in `skip`."""
        found = set()
        for file, tree in self.trees.items():
            for node in ast.walk(tree) if not any(file.is_relative_to(path) for path in skip) else ():
                if isinstance(node, ast.Call) and name_of(node.func) in callees and node.args:
                    found |= self.texts(node.args[0], tree)
        return found - {"*"}

    def renamed(self):
        """What is assigned to `item["id"]`."""
        pairs = ((pair, tree) for tree in self.trees.values() for pair in assignments(ast.walk(tree)))
        values = ((value, tree) for (target, value), tree in pairs if ast.unparse(target).endswith("['id']"))
        return {text for value, tree in values for text in self.texts(value, tree)} - {"*"}
