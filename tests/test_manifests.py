"""KubeRay's manifests against a real API server, and the launcher's files against Ray's schema."""

import gzip
import os
import re
import shlex
import shutil
import socket
import subprocess
from contextlib import ExitStack, suppress

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, LEXMILL, ROOT, needs_data, started

import lexmill
from lexmill import UserError
from lexmill.cli import main
from lexmill.deploy import kubernetes, kustomize, pods
from lexmill.deploy.manifests import Kubernetes, Workload, as_yaml, render
from lexmill.runtime.cluster import KEEPALIVE, NODE_VARIABLES
from lexmill.runtime.settings import read_config

TOOLS = ROOT / ".tools/bin"
PROGRAMS = {
    name: shutil.which(name, path=TOOLS) or shutil.which(name)
    for name in ("etcd", "kube-apiserver", "kubectl")
}
needs_kubernetes = pytest.mark.skipif(
    not all(PROGRAMS.values()), reason=f"needs {', '.join(PROGRAMS)}, which .ci/run installs"
)
EXAMPLES = [(kind, overlay) for kind in kustomize.KINDS for overlay in kustomize.OVERLAYS]


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    """With KubeRay's CRDs, in a namespace that takes only pods without privileges."""
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric import rsa

    folder = tmp_path_factory.mktemp("kubernetes")
    form = forms.Encoding.PEM, forms.PrivateFormat.TraditionalOpenSSL, forms.NoEncryption()
    (key := folder / "key.pem").write_bytes(
        rsa.generate_private_key(65537, 2048).private_bytes(*form)
    )
    (folder / "tokens.csv").write_text("token,tester,1,system:masters\n")
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
        client, peer, port = (probe.getsockname()[1] for probe in probes)
    store, peers = (f"http://127.0.0.1:{number}" for number in (client, peer))
    etcd = [PROGRAMS["etcd"], f"--data-dir={folder}/etcd", f"--initial-cluster=default={peers}"]
    etcd += [f"--listen-client-urls={store}", f"--advertise-client-urls={store}"]
    etcd += [f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"]
    server = [PROGRAMS["kube-apiserver"], f"--etcd-servers={store}", f"--secure-port={port}"]
    server += ["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--cert-dir={folder}"]
    server += ["--endpoint-reconciler-type=none", f"--token-auth-file={folder}/tokens.csv"]
    server += [f"--service-account-{name}-file={key}" for name in ("key", "signing-key")]
    server += ["--service-account-issuer=test", "--disable-admission-plugins=ServiceAccount"]
    access = [f"--server=https://127.0.0.1:{port}", "--token=token", f"--cache-dir={folder}/cache"]
    access += ["--insecure-skip-tls-verify", "--kubeconfig=/dev/null"]

    def call(*words, text=None):
        command = [PROGRAMS["kubectl"], *access, *words]
        return subprocess.run(command, input=text, capture_output=True, text=True, env={})

    with started(etcd, folder / "etcd.log"), started(server, folder / "server.log") as api:
        api.until(lambda: call("get", "namespace", "default").returncode == 0)
        for path in (DATA / "kuberay").glob("*.gz"):
            text = gzip.decompress(path.read_bytes()).decode()
            call("apply", "--server-side", "--filename=-", text=text).check_returncode()
        call(
            "wait", "--for=condition=established", "crd", "--all", "--timeout=120s"
        ).check_returncode()
        label = "pod-security.kubernetes.io/enforce=restricted"
        call("label", "namespace", "default", label).check_returncode()
        yield call


def cluster_of(resource):
    spec = resource["spec"]
    return spec.get("rayClusterSpec") or spec.get("rayClusterConfig") or spec


def groups_of(resource):
    return [cluster_of(resource)["headGroupSpec"], *cluster_of(resource)["workerGroupSpecs"]]


def refusal(kubectl, manifests):
    """Each template goes as a pod too, since a CRD checks only its fields' names and types."""
    given = [group["template"] for group in groups_of(manifests[-1])]
    given += filter(None, [manifests[-1]["spec"].get("submitterPodTemplate")])
    templates = [
        {"apiVersion": "v1", "kind": "Pod", **template, "metadata": {"name": f"pod-{n}"}}
        for n, template in enumerate(given)
    ]
    strictly = ("--dry-run=server", "--validate=strict", "--warnings-as-errors")
    done = kubectl("create", *strictly, "--filename=-", text=as_yaml([*manifests, *templates]))
    return done.stderr if done.returncode else ""


def test_the_checked_in_files_are_what_the_code_writes(tmp_path):
    kustomize.write(tmp_path)
    written, kept = (
        {path.relative_to(folder): path.read_text() for path in folder.rglob("*.yaml")}
        for folder in (tmp_path, ROOT / "k8s")
    )
    assert written == kept


@needs_data
@needs_kubernetes
@pytest.mark.parametrize(("kind", "overlay"), EXAMPLES)
def test_each_overlay_builds_to_manifests_that_the_api_server_takes(kubectl, kind, overlay):
    built = kubectl("kustomize", ROOT / f"k8s/overlays/{overlay}/ray{kind}").stdout
    manifests = sorted(yaml.safe_load_all(built), key=lambda own: own["kind"])
    assert manifests == kustomize.example(kind, overlay)
    assert refusal(kubectl, manifests) == ""


@needs_data
@needs_kubernetes
def test_the_api_server_refuses_a_mistyped_field_and_a_pod_that_may_be_root(kubectl):
    mistyped, rooted = kustomize.example("job", "cpu"), kustomize.example("job", "cpu")
    mistyped[-1]["spec"]["backofLimit"] = 1
    groups_of(rooted[-1])[1]["template"]["spec"]["securityContext"] = {}
    assert 'unknown field "spec.backofLimit"' in refusal(kubectl, mistyped)
    assert "runAsNonRoot" in refusal(kubectl, rooted)


@needs_data
@needs_kubernetes
def test_the_command_asks_for_the_layout_that_the_plan_found(kubectl, bert, bucket, capsys):
    """The GPU is so small that only a worker's share of the optimiser fits."""
    keys = {"model": bert, "cluster.gpu": "T4", "cluster.gpus": 2, "cluster.gpu_nodes": 2}
    found = lexmill.plan("finetune", keys, out=bucket).trainings[0]
    words = [f"{key}={value}" for key, value in keys.items()]
    words += [
        f"cluster.gpu_memory={0.9999 * found.gib / 0.9}",
        "k8s.namespace=default",
        "k8s.name=y",
    ]
    with pytest.raises(SystemExit, match="0"):
        main(["k8s", "finetune", *words, f"--out={bucket}/run"])
    manifests = list(yaml.safe_load_all(capsys.readouterr().out))
    assert refusal(kubectl, manifests) == ""
    settings = yaml.safe_load(manifests[0]["data"]["settings.yaml"])
    assert settings == {
        "model": bert,
        "train.workers": "1",
        "train.zero": "0",
        "train.recompute": "yes",
    }
    assert manifests[-1]["spec"]["activeDeadlineSeconds"] == 2 * 3600


def test_workers_that_are_asked_for_stay_and_a_space_makes_the_job_a_sweep(bert, bucket):
    keys = {"model": bert, "cluster.gpu": "H100", "cluster.gpus": 4, "cluster.gpu_nodes": 3}
    keys |= {"train.workers": 6, "space.train.epochs": "1,2"}
    files, _, job = lexmill.k8s("finetune", keys, out=f"{bucket}/run")
    assert shlex.split(job["spec"]["entrypoint"])[:3] == ["lexmill", "tune", "finetune"]
    assert yaml.safe_load(files["data"]["settings.yaml"])["space.train.epochs"] == "1,2"
    group = groups_of(job)[1]
    gpus = group["template"]["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"]
    assert (gpus, group["minReplicas"], group["maxReplicas"]) == ("3", 2, 4)
    with pytest.raises(UserError, match="workers=13 is more than there is room for"):
        lexmill.k8s("finetune", keys | {"train.workers": 13}, out=f"{bucket}/run")


@pytest.mark.parametrize(("kind", "overlay"), EXAMPLES)
def test_what_no_api_server_checks(kind, overlay):
    from ray.scripts.scripts import start
    from ray.serve.schema import ServeDeploySchema

    _, policy, resource = kustomize.example(kind, overlay)
    assert cluster_of(resource)["authOptions"] == {"mode": "token"}
    for group in groups_of(resource):
        template, options = group["template"], group["rayStartParams"]
        parsed = start.make_context("start", [f"--{key}={value}" for key, value in options.items()])
        shared = template["spec"]["volumes"][0]["emptyDir"]["sizeLimit"]
        memory = template["spec"]["containers"][0]["resources"]["limits"]["memory"]
        assert (
            parsed.params["object_store_memory"] < int(shared[:-2]) << 30 < int(memory[:-2]) << 30
        )
        assert group.get("minReplicas", 1) <= group.get("maxReplicas", 1) > 0
        assert template["metadata"]["labels"] == policy["spec"]["podSelector"]["matchLabels"]
    if kind == "service":
        ServeDeploySchema.model_validate(yaml.safe_load(resource["spec"]["serveConfigV2"]))


@given(out=st.text(), value=st.text())
def test_any_text_stays_text_or_is_refused(tmp_path_factory, out, value):
    work = Workload(["run", "--out", out], [], {"topics": value})
    with suppress(UserError):
        job = render(Kubernetes(name="a", image="a"), work)[-1]
        words = ["lexmill", "run", "--out", out, "--config", pods.SETTINGS]
        assert re.fullmatch(r"[\w@%+=:,./ -]*", job["spec"]["entrypoint"])
        assert job["spec"]["entrypoint"].split() == words
    files = next(yaml.safe_load_all(as_yaml(render(Kubernetes("cluster", "a"), work))))
    assert yaml.safe_load(files["data"]["settings.yaml"]) == {"topics": value}
    (mounted := tmp_path_factory.getbasetemp() / "a.yaml").write_text(
        files["data"]["settings.yaml"]
    )
    assert read_config(str(mounted)) == {"topics": value}


def test_the_command_prints_only_manifests_even_without_credentials():
    words = ["syntax", "preset=tiny", "network=lstm", "train.max_steps=2", "--out=s3://a/b"]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("AWS_")}
    environment |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": "http://127.0.0.1:9"}
    environment |= {"AWS_SHARED_CREDENTIALS_FILE": os.devnull, "AWS_CONFIG_FILE": os.devnull}
    done = subprocess.run(
        [*LEXMILL, "k8s", *words], capture_output=True, text=True, env=environment
    )
    kinds = [own["kind"] for own in yaml.safe_load_all(done.stdout)]
    assert kinds == ["ConfigMap", "NetworkPolicy", "RayJob"], done.stderr
    assert "Cannot reach s3://a/b" in done.stderr


@pytest.mark.parametrize("ending", ["", "-mistyped"])
def test_a_missing_bucket_is_warned_of(bucket, caplog, monkeypatch, ending):
    monkeypatch.setattr(kubernetes.log, "propagate", True)
    with caplog.at_level("INFO", "lexmill"):
        assert kubernetes._if_reachable(f"{bucket}{ending}/run")
    assert ("s3://bucket-mistyped was not found" in caplog.text) == bool(ending)


def test_a_service_gets_its_own_keys_and_none_of_the_runs():
    keys = {"k8s.kind": "service", "preset": "tiny", "serve.replicas": 3}
    spec = lexmill.k8s("finetune", keys, out="s3://a/b")[-1]["spec"]
    (application,) = yaml.safe_load(spec["serveConfigV2"])["applications"]
    assert application["args"] == {"uri": "s3://a/b", "settings": {"replicas": 3}}
    assert spec["rayClusterConfig"]["workerGroupSpecs"][0]["minReplicas"] == 3


@pytest.mark.parametrize(
    ("keys", "out", "message"),
    [
        ({}, "runs/a", "would end with its pod"),
        ({}, "s3://key:hunter2@bucket/a", "Put credentials into the Secret"),
        ({"data.train": "https://a/b?signature=hunter2"}, "s3://a", "data.train has a URL"),
        ({"k8s.name": "My Run"}, "s3://a", "k8s.name=My Run is not allowed"),
        ({"k8s.name": "a" * 48}, "s3://a", "not allowed"),
        ({}, "s3://", "Name a URL"),
        ({"k8s.kind": "service", "serve.replicsa": 2}, "s3://a", "Did you mean 'replicas'"),
        ({"cluster.gpu_memory": 80}, "s3://a", "Name the kind of GPU"),
        ({"cluster.gpu": "H10"}, "s3://a", "Did you mean 'H100'"),
    ],
)
def test_mistakes_name_their_cause_and_no_secret(keys, out, message):
    with pytest.raises(UserError, match=message) as caught:
        lexmill.k8s("finetune", keys, out=out)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("name", ["local", "aws", "gcp"])
def test_a_profile_is_valid_for_rays_launcher(name):
    from ray.autoscaler._private import util
    from ray.scripts.scripts import start

    config = util.prepare_config(yaml.safe_load((ROOT / f"cluster/{name}.yaml").read_text()))
    util.validate_config(config)
    assert config["auth_mode"] == "token"
    variables = {f"--env {name}={value}" for name, value in (NODE_VARIABLES | KEEPALIVE).items()}
    assert variables <= set(config["docker"]["run_options"])
    head, worker = (
        start.make_context("start", shlex.split(command.partition("ray start")[2])).params
        for (command,) in (config["head_start_ray_commands"], config["worker_start_ray_commands"])
    )
    assert (head["dashboard_host"], worker["address"]) == ("127.0.0.1", "$RAY_HEAD_IP:6379")
