from datetime import date

from ansible_collections.gpufleet.rollout.plugins.plugin_utils import matrix

MATRIX = matrix.load_matrix()
TODAY = date(2026, 12, 25)


def check(stack, as_of=TODAY, waivers=(), overlay=None):
    return matrix.compat_check(matrix.load_matrix(overlay), stack, matrix.read_date(as_of, "as_of"), waivers)


def severities(stack, **options):
    return {item["id"]: item["severity"] for item in check(stack, **options)}


def errors(stack, **options):
    return {id for id, severity in severities(stack, **options).items() if severity == "error"}


def found(id, stack, **options):
    (item,) = [item for item in check(stack, **options) if item["id"] == id]
    return item


def waive(*ids, until=None):
    return [{"id": id, "reason": "accepted", "until": until} for id in ids]


def path(stack, target, waivers=(), overlay=None):
    return matrix.upgrade_path(matrix.load_matrix(overlay), stack, target, TODAY, waivers)


def step_names(stack, target, **options):
    return [f"{step['component']} {step['to']}" for step in path(stack, target, **options)]
