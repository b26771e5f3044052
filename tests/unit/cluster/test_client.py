import gzip
import json

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster import client
from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.eviction import Blocked, Obstacle, evict
from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.pods import Pod
from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError

from .objects import kubeconfig, pod


def page(names, token=""):
    items = [{"metadata": {"name": name}} for name in names]
    return 200, {"kind": "PodList", "apiVersion": "v1", "metadata": {"continue": token}, "items": items}


def names(server):
    return "".join(item["metadata"]["name"] for item in server.kube.list("/api/v1/pods"))


def test_an_expired_list_goes_on_where_the_server_offers(server):
    server.replies = [page("ab", "old"), (410, {"metadata": {"continue": "new"}}), page("c")]
    assert names(server) == "abc"
    assert "continue=new" in server.requests[-1].path


def test_an_expired_list_that_starts_over_repeats_nothing(server):
    server.replies = [page("ab", "old"), (410, {}), page("ab", "next"), page("c")]
    assert names(server) == "abc"


def test_a_list_that_keeps_expiring_fails(server):
    server.replies = [(410, {"message": "too old"})]
    with pytest.raises(client.ApiError, match="too old"):
        names(server)


def test_throttling_is_waited_out_as_advised(server):
    server.replies = [(429, {}, ("Retry-After", "3")), page("a")]
    assert names(server) == "a"
    assert server.slept == [3]


def test_a_restart_is_waited_out_with_the_refusals_of_its_first_moments(server):
    server.replies = [page("a", "next"), *[None] * 20, (403, {}), (503, {}), page("b")]
    assert names(server) == "ab"


def test_a_server_that_never_answered_is_given_up_quickly(server):
    server.replies = [None]
    with pytest.raises(client.Unreachable, match=server.url):
        server.kube.get("/version")
    assert sum(server.slept) <= 3


def test_a_tls_failure_is_not_retried(server, tmp_path):
    server.RequestHandlerClass = lambda connection, *_: connection.sendall(connection.recv(4096) and b"not TLS at all")
    (tmp_path / "tls").write_text(json.dumps(kubeconfig(server.url.replace("http", "https"))))
    with pytest.raises(RolloutError, match="TLS with"):
        client.connect({"kubeconfig": str(tmp_path / "tls")}).get("/version")
    assert server.slept == []


@pytest.mark.parametrize(
    ("status", "kind"),
    [(403, client.Forbidden), (404, client.NotFound), (409, client.Conflict), (503, client.ApiError)],
)
def test_refusals_keep_the_servers_words(server, status, kind):
    server.replies = [(status, {"message": "the reason"})]
    with pytest.raises(kind, match="the reason"):
        server.kube.get("/api/v1/nodes")


def test_a_login_page_is_not_taken_for_a_cluster(server):
    server.replies = [(200, b"<html>Sign in</html>")]
    with pytest.raises(RolloutError, match="does not answer like a Kubernetes API server"):
        server.kube.get("/version")


def test_compressed_replies_are_read_and_set_the_clock(server):
    server.replies = [(200, gzip.compress(b'{"a": 1}'), ("Content-Encoding", "gzip"), ("Date", "1 Mar 2001 12:00 GMT"))]
    assert server.kube.get("/version") == {"a": 1}
    assert server.kube.now().year == 2001


def causes(reason):
    return {"details": {"causes": [{"reason": reason}]}}


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (201, {}, None),
        (404, {}, None),
        (409, {"message": "the UID in the precondition (a) does not match the UID in record (b)"}, None),
        (409, {"message": "couldn't update PDB due to conflicting writes"}, "refused"),
        (429, causes("DisruptionBudget"), "budget"),
        (429, {"message": "Too many requests"}, "refused"),
        (500, {"message": "This pod has more than one PodDisruptionBudget"}, "several-budgets"),
        (500, {"message": "etcdserver: leader changed"}, "refused"),
        (403, causes("NamespaceTerminating"), "terminating"),
        (403, {"message": 'poddisruptionbudget.policy "web" is forbidden: budget is negative'}, "budget"),
        (400, {"message": "admission webhook denied the request"}, "refused"),
    ],
)
def test_every_reply_to_an_eviction_is_understood(server, status, body, kind):
    server.replies = [(status, body)]
    obstacle = evict(server.kube, Pod(pod("web")), ["ns/web"])
    assert (obstacle and obstacle.kind) == kind
    (request,) = server.requests
    assert json.loads(request.body)["deleteOptions"] == {"preconditions": {"uid": "web"}}


def test_a_long_list_of_blockers_is_cut_in_the_message_only():
    blocked = Blocked.by("gpu1", [Obstacle("bare-pod", f"ns/pod-{number}") for number in range(40)])
    assert "and 35 more" in str(blocked)
    assert len(blocked.details["blockers"]) == 40
