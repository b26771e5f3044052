import json
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.gpufleet.rollout.plugins.module_utils.node.containerd.redaction import Secrets

from .support import CRI, IMAGES, MAIN, SITE, Outcome, facts

VALID = [
    'password = "hunter2"',
    "PASSWORD='hunter2'  # rotated",
    '"password" = "a\\"hunter2"\r\n',
    'password = """\nhunter2\n"""',
    "auth = 'hunter2'\nidentitytoken = 'hunter2'",
    'auth = {username = "hunter2", password = "hunter2"}',
    'configs."a.test".auth.password = "hunter2"',
    '# password = "hunter2"',
    "# the password: hunter2",
    'endpoint = ["https://robot:hunter2@a.test", "https://b.test"]',
    '[a.registry.headers]\n"X-Site" = [\n  "hunter2",\n  \'hunter2\'\n]\n# Old = ["hunter2"]\n[b]\nc = 1',
    'headers = {"X-Site" = ["hunter2"]}',
    'headers.X-Site = ["hunter2"]',
    'env = ["A=b", "REGISTRY_TOKEN=hunter2"]',
    'endpoint = ["https://a.test/?token=hunter2"]',
    'a = "REDACTED-1"\npassword = "REDACTED-7 hunter2"',
]
BROKEN = [
    'password = "hunter2',
    "password = hunter2",
    'password = "a"hunter2"',
    'password: "hunter2"',
    "password = \u201chunter2\u201d",
    '[a.headers]\nX = hunter2\nY = ["hunter2]',
    'password = "hunter2"\rb = 1\r',
    'password =\n  "hunter2"',
]


@pytest.mark.parametrize("text", VALID + BROKEN)
def test_a_secret_is_hidden_and_comes_back(text):
    secrets = Secrets()
    redacted = secrets.redact(text)
    assert "hunter2" not in redacted
    assert secrets.restore(redacted) == text


@pytest.mark.parametrize("text", VALID)
def test_valid_toml_stays_valid(text):
    assert tomllib.loads(Secrets().redact(text)).keys() == tomllib.loads(text).keys()


@pytest.mark.parametrize("text", BROKEN)
def test_broken_toml_stays_broken(text):
    with pytest.raises(tomllib.TOMLDecodeError):
        tomllib.loads(Secrets().redact(text))


def test_other_settings_and_empty_credentials_are_shown():
    text = SITE + f'[{CRI}.registry.configs."a.test:5000".auth]\npassword = ""\n[{CRI}.registry.headers]\n'
    text += 'x = []\n[a."auth:5000"]\nimage = "corp/secret:1"\nuse_token = true\n'
    assert Secrets().redact(text) == text


def test_a_commands_message_loses_the_secrets_that_it_quotes():
    secrets = Secrets()
    secrets.redact('password = "hunter2"')
    assert secrets.scrub("bad value hunter2 at https://a:b@c") == "bad value REDACTED at https://REDACTED@c"


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.text("ab\"'\\#=[]{}, \n@:/é", min_size=1, max_size=12), st.booleans())
def test_any_password_survives_a_migration_without_reaching_the_controller(noise, literal):
    password = f"{noise}hunter2{noise}"
    written = f"'{password}'" if literal and not set(password) & set("'\n") else json.dumps(password)
    secrets = Secrets()
    redacted = secrets.redact(SITE + f'[{CRI}.registry.configs."a.test".auth]\npassword = {written}\n')
    assert "hunter2" not in redacted
    after = tomllib.loads(secrets.restore(Outcome(facts(redacted), migrate=True).files[MAIN]))
    assert after["plugins"][IMAGES]["registry"]["configs"]["a.test"]["auth"] == {"password": password}
