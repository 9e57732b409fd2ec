"""A head and three workers that share nothing but an S3 server. The tests run in their order."""

import io
import json
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import machines
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import requests
from machines import HEAD, SECRET
from support import ROOT, as_words, started, titles, wait_for

import lexmill
from lexmill.deploy import kubernetes, pods
from lexmill.deploy.machines import Machines
from lexmill.deploy.manifests import Kubernetes, Workload, render

pytestmark = [
    pytest.mark.ray,
    pytest.mark.skipif(not machines.can_be_made(), reason="needs namespaces, and so root"),
]

RAY = Path(sys.executable).parent / "ray"
WORKERS = ["10.87.0.2", "10.87.0.3", "10.87.0.4"]
OUT, STEPS = "s3://bucket/run", "run/steps"
SAMPLE = ROOT / "src/lexmill/recipes/argctrl/sample"


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    with machines.Network(tmp_path_factory.mktemp("logs")) as network:
        network.open()
        head = network.boot(HEAD, "head", "--num-cpus=0")
        head.until(lambda: "Ray runtime started" in head.output)
        joining = ("worker", "--address", f"{HEAD}:6379", "--num-cpus=2")
        for node in [network.boot(address, *joining) for address in WORKERS]:
            node.until(lambda node=node: "Ray runtime started" in node.output)
        yield network


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    """The sample, and enough other files that a node can be caught reading one."""
    folder = tmp_path_factory.mktemp("dumps")
    shutil.copytree(SAMPLE, folder, dirs_exist_ok=True)
    for number in range(40):
        (folder / f"other-{number}.txt").write_text(f"Page {number} is on none of the topics.")
    return folder


@pytest.fixture(scope="module")
def chosen(toy, gpt, dumps):
    """Without dropout, so that any number of workers takes the same course."""
    longer = {"train.epochs": 3, "train.checkpoint_steps": 5, "evaluate.codes": 2}
    longer |= {"train.learning_rate": 1e-3}
    return toy | longer | {"model": gpt, "data.train": dumps}


@pytest.fixture(scope="module")
def on_s3(network, chosen):
    folders = {chosen[key]: key for key in ("model", "label.nli", "data.train")}
    moved = {folder: network.upload(folder, key) for folder, key in folders.items()}
    return {key: moved.get(value, value) for key, value in chosen.items()} | {"train.workers": 2}


def submission(network, *words):
    return network.on(HEAD, RAY, "job", "submit", "--address=http://127.0.0.1:8265", *words)


def submit(network, *words):
    options = {"capture_output": True, "text": True, "env": network.environment, "timeout": 300}
    return subprocess.run(submission(network, *words), **options)


def put(network, path, text):
    subprocess.run(network.on(HEAD, "tee", path), input=text, text=True, capture_output=True)


def busy_with(network, title):
    return [own for own in WORKERS if title in str(list(titles(network.processes(own))))]


def test_a_folder_that_only_the_head_sees_is_refused(network):
    done = submit(
        network, "--", "lexmill", "ingest", "reddit", SAMPLE / "RC_sample.zst", "--out=/tmp/o"
    )
    assert done.returncode == 1
    assert "does not see --out /tmp/o (FileNotFoundError)" in done.stdout


def test_nodes_that_die_in_ingest_and_in_training_change_nothing(network, on_s3, chosen, tmp_path):
    job = ["python", "jobs/argctrl.py", *as_words(on_s3), "--out", OUT]
    command = submission(network, "--runtime-env=platform/runtime-env.yaml", "--", *job)
    with started(command, network.logs / "job.log", env=network.environment) as run:
        run.until(lambda: any("/part-" in key for key in network.keys(f"{STEPS}/documents-")))
        network.pull_plug(first := run.until(lambda: busy_with(network, "ray::MapBatches"))[0])
        WORKERS.remove(first)
        assert not any("_manifest" in key for key in network.keys(f"{STEPS}/documents-"))

        lexmill.run("argctrl", chosen | {"ray": "never"}, out=tmp_path)
        run.until(lambda: any("state.json" in key for key in network.keys(f"{STEPS}/train-")))
        assert busy_with(network, "RayTrainWorker") == WORKERS
        network.pull_plug(WORKERS.pop())
        assert run.process.wait(400) == 0, run.output

    for name in ("documents", "aspects", "codes"):
        keys = sorted(key for key in network.keys(f"{STEPS}/{name}-") if key.endswith(".parquet"))
        there = pa.concat_tables(pq.read_table(io.BytesIO(network.read(key))) for key in keys)
        assert len(there)
        assert there.equals(pq.read_table(next(tmp_path.glob(f"steps/{name}-*"))))
    (key,) = (key for key in network.keys(f"{STEPS}/train-") if key.endswith("/result.json"))
    here = json.loads(next(tmp_path.glob("steps/train-*/result.json")).read_text())
    there = json.loads(network.read(key))
    assert (there["workers"], there["tokens"]) == (2, here["tokens"])
    assert 0 < there["resumed_at"] < there["steps"]
    losses = [[point["loss"] for point in own["curve"]] for own in (there, here)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)


def test_a_ray_jobs_entrypoint_is_the_same_run(network, on_s3):
    work = Workload(["run", "argctrl", "--out", OUT], [], on_s3)
    files, _, job = render(Kubernetes(name="a", image="a", deadline=1), work)
    put(network, "/tmp/settings.yaml", files["data"]["settings.yaml"])
    entrypoint = job["spec"]["entrypoint"].replace(pods.SETTINGS, "/tmp/settings.yaml")
    done = submit(network, "--", *entrypoint.split())
    assert done.returncode == 0, done.stdout
    assert "train: cached" in done.stdout
    assert "done in" not in done.stdout


def test_a_job_learns_from_the_manifests_how_far_its_cluster_can_grow(network):
    groups = kubernetes.groups(Machines(gpu="L4", gpus=2, gpu_nodes=3), 2, 0, spot=True)
    files = render(Kubernetes("cluster", "a"), Workload([], groups))[0]["data"]
    put(network, place := "/tmp/home/ray_bootstrap_config.yaml", files["ray_bootstrap_config.yaml"])
    program = """
from lexmill.runtime import cluster, resources
cluster.restore_home()
with cluster.session():
    cluster.wanted(large=True, data=False)
    print(resources.for_training(6), resources.for_models(100))
"""
    done = submit(network, "--", "python", "-c", program)
    subprocess.run(network.on(HEAD, "rm", place), check=True)
    assert "{'GPU': 1} (1, 6, {'num_gpus': 1})" in done.stdout


def test_a_ray_services_config_serves_and_its_probes_answer(network):
    work = kubernetes.service(f"{OUT}/model", {"max_tokens": "3"}, Machines())
    spec = render(Kubernetes("service", "a", image="a"), work)[-1]["spec"]
    # As the operator does. The dashboard is on the head's loopback.
    put(network, "/tmp/serve.yaml", spec["serveConfigV2"])
    deploy = network.on(HEAD, RAY.with_name("serve"), "deploy", "/tmp/serve.yaml")
    subprocess.run(deploy, env=network.environment, check=True)

    def ask(address, port, path, token="", **body):
        with requests.Session() as client, suppress(requests.ConnectionError):
            client.trust_env, client.headers["Authorization"] = False, f"Bearer {token}"
            url, method = f"http://{address}:{port}{path}", "POST" if body else "GET"
            return network.inside(client.request, method, url, json=body or None)
        return None

    asking = (WORKERS[0], pods.SERVE_PORT, "/v1/predict")
    answer = wait_for(lambda: time.sleep(0.5) or ask(*asking, f"serve-{SECRET}", inputs=["It is"]))
    assert answer.json()["results"][0]["problem"] is None
    assert ask(*asking, "wrong", inputs=["It is"]).status_code == 401
    cluster = spec["rayClusterConfig"]
    for address, group in zip(
        (HEAD, *WORKERS), (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]), strict=True
    ):
        (container,) = group["template"]["spec"]["containers"]
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            assert ask(address, **container[probe]["httpGet"]).status_code == 200


def test_no_credential_is_in_a_log_or_a_result(network):
    stored = [network.read(key) for key in network.keys("run/")]
    logs = [path.read_bytes() for path in network.logs.iterdir()]
    assert len(stored) > 50
    assert not any(SECRET.encode() in content for content in stored + logs)
    for address in (HEAD, *WORKERS):
        search = network.on(address, "grep", "-rlI", "--devices=skip", SECRET, "/tmp/ray")
        found = subprocess.run(search, capture_output=True, text=True)
        assert (found.returncode, found.stdout) == (1, "")
