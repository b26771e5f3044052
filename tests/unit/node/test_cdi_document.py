import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.gpufleet.rollout.plugins.module_utils.node.cdi.document import (
    MAX_CHARACTERS,
    Unreadable,
    parse_document,
)

TEXT = st.text("ab01 /:#,'\"=-.[]{}", max_size=8)
KEYS = st.text("abc./", min_size=1, max_size=4)
VALUES = st.recursive(TEXT, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3))


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.dictionaries(KEYS, VALUES, min_size=1, max_size=3))
def test_reads_what_yaml_and_json_libraries_write(document):
    document = json.loads(json.dumps(document))
    forms = [yaml.safe_dump(document, default_flow_style=style, width=10**6) for style in (False, None, True)]
    forms += [json.dumps(document, indent="\t"), json.dumps(document, separators=(",", ":"))]
    assert [parse_document(text) for text in forms] == [document] * len(forms)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.text("a: -\n\t[]{},#'\"\\&", max_size=30))
def test_any_text_is_read_or_refused(text):
    try:
        assert isinstance(parse_document(text), (dict, list, str, type(None)))
    except Unreadable as error:
        assert str(error).startswith("line ")  # noqa: PT017


def test_a_hand_edited_file_reads_like_a_clean_one():
    text = "\ufeff# ours\r\n---\r\ncdiVersion : 1.10  # quoted below\r\n\r\ndevices:\r\n-   name: '0'  \r\n"
    assert parse_document(text) == {"cdiVersion": "1.10", "devices": [{"name": "0"}]}


def test_compact_json_with_numbers():
    assert parse_document('{"major":195,"list":[1,2],"none":null}') == {
        "major": "195",
        "list": ["1", "2"],
        "none": None,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: *x\n", "line 2: anchors"),
        ("a:\n\tb: 1\n", "line 2"),
        ('{"a": [1,\n', "never closed"),
        ("[" * 5000 + "]" * 5000, "nested more than 32"),
        ("- " * 5000, "nested more than 32"),
        ("#" * (MAX_CHARACTERS + 1), "larger than 4 MiB"),
    ],
    ids=range(6),
)
def test_refusals_say_where_and_why(text, message):
    with pytest.raises(Unreadable, match=message):
        parse_document(text)
