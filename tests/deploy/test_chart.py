"""The chart, against a real API server. It has no nodes, so no pod is scheduled."""

import json
import os
import subprocess
import tomllib
from contextlib import ExitStack

import pytest
import trustme
import yaml

from loadtest.broker import free_port
from tests.deploy.tools import CHART, one, rendered, run
from tests.helpers import ROOT, until

EVERYTHING = {
    "kafka": {
        "brokers": "a:9093, b:9094",
        "partitions": 12,
        "tls": {"caSecret": "ca", "clientSecret": "client"},
        "sasl": {"mechanism": "SCRAM-SHA-512", "secret": "login"},
    },
    "model": {"volume": {"persistentVolumeClaim": {"claimName": "models"}}, "path": "new"},
    "processes": 2,
    "gpu": {"enabled": True},
    "replay": {"enabled": True, "shards": 3, "from": "7d", "claim": "out"},
    "keda": {"enabled": True, "maxReplicas": 50},
    **{name: {"enabled": True} for name in ("serviceMonitor", "prometheusRule", "dashboard", "networkPolicy")},
}
_OPTIONAL_KINDS = {
    "keda.sh/v1alpha1": ["ScaledObject", "TriggerAuthentication"],
    "monitoring.coreos.com/v1": ["ServiceMonitor", "PrometheusRule"],
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Runs helm or kubectl in a namespace that enforces the restricted level."""
    folder = tmp_path_factory.mktemp("cluster")
    store, peers, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    authority = trustme.CA(key_type=trustme.KeyType.RSA)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    authority.private_key_pem.write_to_path(folder / "accounts.key")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    (folder / "tokens.csv").write_text("test-only,admin,1,system:masters\n")
    config = {
        "clusters": [
            {"name": "c", "cluster": {"server": f"https://127.0.0.1:{port}", "certificate-authority": "ca.pem"}}
        ],
        "users": [{"name": "u", "user": {"token": "test-only"}}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u", "namespace": "strict"}}],
        "current-context": "x",
    }
    (folder / "config").write_text(json.dumps(config))
    commands = [
        f"etcd --listen-client-urls {store} --advertise-client-urls {store} --listen-peer-urls {peers}",
        f"kube-apiserver --etcd-servers {store} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 "
        f"--endpoint-reconciler-type none --secure-port {port} --tls-cert-file server.pem --tls-private-key-file "
        "server.pem --token-auth-file tokens.csv --service-account-issuer test --service-account-key-file "
        "accounts.key --service-account-signing-key-file accounts.key --service-cluster-ip-range 10.0.0.0/24",
    ]

    def tool(*command, **options):
        return run(*command, env=os.environ | {"KUBECONFIG": str(folder / "config"), "HOME": str(folder)}, **options)

    with ExitStack() as stack:
        log = stack.enter_context((folder / "cluster.log").open("wb"))
        servers = [stack.enter_context(subprocess.Popen(line.split(), cwd=folder, stderr=log)) for line in commands]
        for server in servers:
            stack.callback(server.kill)

        def ready():
            assert all(server.poll() is None for server in servers), (folder / "cluster.log").read_text()[-3000:]
            return tool("kubectl", "get", "--raw", "/readyz", check=False).returncode == 0

        until(ready, "the API server is ready")
        tool("kubectl", "create", "namespace", "strict")
        tool("kubectl", "label", "namespace", "strict", "pod-security.kubernetes.io/enforce=restricted")
        tool("kubectl", "create", "serviceaccount", "default")
        yield tool


def _admitted_pods(cluster, release):
    """The level is enforced on pods, which only controllers would make, so each is submitted here."""
    selector = f"app.kubernetes.io/instance={release}"
    owners = json.loads(cluster("kubectl", "get", "deployments,jobs", "-l", selector, "-o", "json").stdout)["items"]
    submit = ("kubectl", "create", "--dry-run=server", "-f", "-")
    for owner in owners:
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": owner["spec"]["template"]["spec"]}
        cluster(*submit, stdin=json.dumps(pod))
        del pod["spec"]["securityContext"]
        assert "violates PodSecurity" in cluster(*submit, stdin=json.dumps(pod), check=False).stderr
    return len(owners)


def _definition(api, kind):
    """Takes any fields: the makers' own definitions are not at hand."""
    (group, version), plural = api.split("/"), f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": version, "served": True, "storage": True, "schema": schema}]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": versions,
        },
    }


def test_it_installs_and_upgrades_with_no_crds_and_then_with_everything_on(cluster):
    cluster("helm", "install", "plain", CHART)
    cluster("helm", "upgrade", "plain", CHART, "--set", "image.tag=next,kafka.partitions=8")
    assert _admitted_pods(cluster, "plain") == 2

    definitions = [_definition(api, kind) for api, kinds in _OPTIONAL_KINDS.items() for kind in kinds]
    cluster("kubectl", "apply", "-f", "-", stdin=yaml.safe_dump_all(definitions))
    cluster("kubectl", "wait", "--for", "condition=established", "crd", "--all")
    name = "a-release-whose-name-is-as-long-as-helm-lets-it-be-53"
    cluster("helm", "install", name, CHART, "--values", "-", stdin=yaml.safe_dump(EVERYTHING))
    assert _admitted_pods(cluster, name) == 3


@pytest.mark.parametrize("values", [{}, EVERYTHING])
def test_lint(values):
    assert "0 chart(s) failed" in run("helm", "lint", "--strict", CHART, "-f", "-", stdin=yaml.safe_dump(values)).stdout


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("replica=3", "replica"),
        ("settings.alert_treshold=1", "alert_treshold"),
        ("settings.sasl_password=x", "sasl_password"),
        ("kafka.brokers=no-port", "brokers"),
        ("kafka.sasl.mechanism=PLAIN", "needs kafka.sasl.secret"),
    ],
)
def test_a_bad_value_is_refused_by_name(assignment, message):
    assert message in run("helm", "template", CHART, "--set", assignment, check=False).stderr


def test_the_switches_reach_what_they_control():
    objects = rendered(EVERYTHING)
    deployment, settings = (
        one(objects, "Deployment")["spec"],
        one(objects, "ConfigMap", "gate$")["data"]["tidegate.toml"],
    )
    (worker,) = deployment["template"]["spec"]["containers"]
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert (worker["image"], worker["resources"]["limits"]["nvidia.com/gpu"]) == (f"tidegate:{version}-gpu", 1)
    assert tomllib.loads(settings).items() >= {"device": "cuda", "model": "/models/new", "tls": True}.items()
    assert "replicas" not in deployment and one(objects, "ScaledObject")["spec"]["maxReplicaCount"] == 6
    assert one(objects, "NetworkPolicy")["spec"]["egress"][1]["ports"] == [{"port": 9093}, {"port": 9094}]
    rules = json.dumps(one(objects, "PrometheusRule")["spec"])
    assert "job=~" not in rules and 'namespace=\\"default\\"' in rules
    assert json.loads(one(objects, "ConfigMap", "dashboard")["data"]["tidegate.json"])["uid"] == "tidegate"
