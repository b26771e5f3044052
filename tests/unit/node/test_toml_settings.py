"""The node's TOML reader agrees with tomllib."""

import tomllib

import pytest
import tomlkit
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.gpufleet.rollout.plugins.module_utils.node.containerd.settings import read_settings

HANDWRITTEN = """\
"a.b" . 'c' = [ 1_000, 0x1F, 0o644, -0.5, 1e3, # one
  [], ["#", '\\'], {x.y = true}, ]
folded = \"\"\"
one \\
   two "quoted\"\"\"\"
raw = '''
it's \\n'''
"" = ''
[t]\r
[[t.list]]
n = "\\u00e9\\""
[t.list.inner]
n = 1
[[t.list]]
"""


def flat(table, prefix=()):
    found = {}
    for name, value in table.items():
        found.update(flat(value, (*prefix, name)) if isinstance(value, dict) else {(*prefix, name): value})
    return found


def test_what_people_write_is_read():
    assert read_settings("\ufeff" + HANDWRITTEN) == flat(tomllib.loads(HANDWRITTEN))


texts = st.text("a1 .#=,[]{}'\"\\\n\té", max_size=6)
values = st.recursive(
    st.booleans() | st.integers() | st.floats(allow_nan=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
)


@settings(deadline=None, derandomize=True)
@given(st.dictionaries(texts, values, max_size=4))
def test_any_document_is_read_as_tomllib_reads_it(document):
    text = tomlkit.dumps(document)
    assert read_settings(text) == flat(tomllib.loads(text))


@pytest.mark.parametrize(
    "text", ["a", "a =", 'a = "b', "a = [1", "[a", "a = 1\na = 2", "[a]\n[a]", "a = 1\n[a.b]", "a = " + "[" * 5000]
)
def test_a_broken_file_has_no_settings(text):
    assert read_settings(text) is None
