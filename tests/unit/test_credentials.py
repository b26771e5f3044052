"""Credentials in URLs, with the characters that people really put into passwords."""

from urllib.parse import unquote, urlsplit

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.node.containerd.redaction import Secrets
from ansible_collections.gpufleet.rollout.plugins.module_utils.url_credentials import encoded, masked, secrets_in

PASSWORDS = [
    "Zq8plain",
    "Zq8/Zq8",
    "123/Zq8",
    "Zq8@Zq8",
    "Zq8#Zq8",
    "Zq8?Zq8",
    "Zq8:Zq8",
    "Zq8 Zq8",
    "Zq8%",
    "Zq8'Zq8",
    "Zq8\u00e9{x}",
]


@pytest.mark.parametrize("password", PASSWORDS)
def test_a_password_as_typed_reaches_the_server_and_no_message(password):
    given = {"driver": {"url": f"https://ops:{password}@mirror.example.com:8443/cuda/{{distro}}", "manage": True}}
    url = encoded(given)["driver"]["url"]
    parts = urlsplit(url)
    assert (unquote(parts.password), parts.hostname, parts.path) == (password, "mirror.example.com", "/cuda/{distro}")
    assert encoded(url) == url
    for spelling in (url, given["driver"]["url"], url.removeprefix("https://")):
        assert "Zq8" not in masked(f"Cannot fetch {spelling}.", secrets_in(given))


@pytest.mark.parametrize(
    "url",
    [
        "https://Zq8token@mirror/key",
        "https://mirror/key?sig=Zq8",
        "ops:Zq8@mirror/key",
        "https://Zq8/Zq8@mirror/key",
        "https://corp.example/ops:Zq8@mirror/key",
    ],
)
def test_tokens_are_secret_too(url):
    message = masked(f"Cannot fetch {url}", secrets_in([url]))
    assert ("Zq8" in message, "mirror/key" in message) == (False, True)


@pytest.mark.parametrize("url", ["https://mirror.example.com/repo@stable/cuda", "/srv/mirror", "file:///srv/a@b"])
def test_other_addresses_stay_as_they_are(url):
    assert (encoded(url), secrets_in(url), masked(url)) == (url, [], url)


@pytest.mark.parametrize("password", [*PASSWORDS, 'Zq8\\"Zq8'])
@pytest.mark.parametrize(
    "line", ['endpoint = ["https://ops:{}@mirror", "https://other"]', '[host."https://ops:{}@mirror"]']
)
def test_a_containerd_config_or_hosts_file_keeps_them_on_the_node(line, password):
    secrets, text = Secrets(), line.format(password)
    redacted = secrets.redact(text)
    assert ("Zq8" in redacted, "@mirror" in redacted, secrets.restore(redacted)) == (False, True, text)


def test_a_holder_named_after_an_address_is_no_password():
    message = "https://10.0.0.1:6443: the Lease is held by ops@bastion."
    assert masked(message) == message
