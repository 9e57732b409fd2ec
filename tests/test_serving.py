"""The service: its batcher and routes in one process, and `lexmill serve` on a real Ray Serve."""

import asyncio
import os
import pickle
import re
import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psutil
import pytest
import requests
import uvicorn
from support import LEXMILL, as_words, listening, refusals, started, titles, wait_for

import lexmill
from lexmill import UserError, applying
from lexmill.serving.app import make_app
from lexmill.serving.batcher import Batcher, FullError, Work
from lexmill.serving.guard import digest_of
from lexmill.serving.metrics import Metrics, exposition
from lexmill.serving.settings import TOKEN, Serving


class Doubler:
    def __init__(self):
        self.batches = []

    def __call__(self, items):
        self.batches.append(items)
        time.sleep(0.01)
        return [2 * item for item in items]


def test_requests_share_batches_and_take_turns():
    async def scene():
        batcher = Batcher(9, int)
        return await asyncio.gather(*(batcher(Work(double, size=6), own) for own in asked))

    double, asked = Doubler(), [list(range(10, 20)), [1], [], [2, 3]]
    assert asyncio.run(scene()) == [[2 * item for item in own] for own in asked]
    assert double.batches == [[10, 11, 1, 2, 3], list(range(12, 18)), [18, 19]]


def test_a_bad_a_cancelled_or_a_refused_request_harms_no_other():
    async def scene():
        batcher = Batcher(4, int)
        asked = [[1], [None], list(range(100, 200)), [2, 3, 4, 5], [6]]
        tasks = [asyncio.create_task(batcher(Work(double, size=4), own)) for own in asked]
        await asyncio.sleep(0)
        tasks[2].cancel()
        return await asyncio.gather(*tasks, return_exceptions=True), batcher.in_hand

    double = Doubler()
    (good, bad, cancelled, long, refused), in_hand = asyncio.run(scene())
    assert (good, long, in_hand) == ([2], [4, 6, 8, 10], 0)
    assert [type(one) for one in (bad, cancelled, refused)] == [
        TypeError,
        asyncio.CancelledError,
        FullError,
    ]
    assert not any(101 in batch for batch in double.batches)


@contextmanager
def served(backend, token="", **limits):
    metrics = Metrics()

    async def report():
        return exposition({"one": metrics.snapshot()})

    app = make_app(backend, Serving(**limits), digest_of(token), metrics, report)
    server = uvicorn.Server(uvicorn.Config(app, log_level="critical"))
    with socket.create_server(("127.0.0.1", 0)) as listener, requests.Session() as client:
        client.trust_env = False
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        try:
            yield lambda path, body=None, **options: client.request(
                "GET" if body is None and "data" not in options else "POST",
                url + path,
                json=body,
                **options,
            )
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def linker(wiki_index):
    return lexmill.load_linker(wiki_index, {"nil": 0.5})


def test_a_linker_answers_over_http_as_in_python(linker):
    mentions = [{"text": "Mercury", "left": "the planet"}, {"text": ""}]
    text = "Zzyzx 🙂 Amman"
    with served(linker) as ask:
        answer = ask("/v1/candidates", {"mentions": mentions, "k": 500}).json()
        assert answer == {"candidates": linker.candidates(mentions, 500)}
        assert list(map(len, answer["candidates"])) == [29, 0]
        assert ask("/v1/link", {"text": text}).json() == {"links": linker.link([text])[0]}
        spans = [{"start": 8, "end": 13}, {"start": 0, "end": 5}]
        links = ask("/v1/link", {"text": text, "mentions": spans}).json()["links"]
        assert [(link["text"], link["id"]) for link in links] == [
            ("Amman", "Amman"),
            ("Zzyzx", None),
        ]
        assert set(ask("/openapi.json").json()["paths"]) == {
            "/v1/candidates",
            "/v1/link",
            "/health",
            "/metrics",
        }
        counted = 'lexmill_requests_total{replica="one",route="/v1/link",status="200"} 2.0'
        assert counted in ask("/metrics").text


def test_any_model_predicts_and_one_that_writes_generates(bert, gpt):
    classifier, writer = lexmill.load(bert), lexmill.load(gpt, {"max_tokens": 6})
    inputs = ["Power is cheap.", " ", {"text": "a", "pair": "b"}]
    with served(classifier) as ask:
        assert ask("/v1/predict", {"inputs": inputs}).json() == {"results": classifier(inputs)}
        assert ask("/v1/generate", {"inputs": ["a"]}).status_code == 404
    with served(writer) as ask:
        assert ask("/v1/generate", {"inputs": ["Power is"]}).json()["results"] == writer(
            ["Power is"]
        )
        settings = {"max_tokens": 3, "temperature": 1.0, "seed": 4}
        answer = ask("/v1/generate", {"inputs": ["Power is"], **settings}).json()
        assert answer["results"] == lexmill.load(gpt, settings)(["Power is"])
        assert ask("/v1/generate", {"inputs": ["a"], "top_p": 7}).status_code == 422


def test_bad_requests_get_their_status_and_a_reason(linker):
    as_json = {"Content-Type": "application/json"}
    with served(linker, max_bytes=5000, max_items=2, max_chars=100) as ask:
        for answer, status, reason in [
            (ask("/v1/link", {"text": "a" * 6000}), 413, "5,000 bytes"),
            (ask("/v1/link", data=iter([b" " * 3000] * 2), headers=as_json), 413, "5,000 bytes"),
            (ask("/v1/link", {"text": "a" * 101}), 413, "100 characters"),
            (ask("/v1/candidates", {"mentions": [{"text": "a"}] * 3}), 413, "2 texts or mentions"),
            (ask("/v1/candidates", {"mentions": [], "k": 0}), 422, "body.k"),
            (ask("/v1/link", {"text": "a", "spans": []}), 422, "body.spans"),
            (ask("/v1/link", {"text": "a", "mentions": [{"start": 0, "end": 2}]}), 422, "no span"),
            (ask("/v1/link", {"text": "\ud800"}), 422, "body.text"),
            (ask("/v1/link", data="{", headers=as_json), 422, "JSON"),
            (ask("/v1/link", data="[" * 2000 + "]" * 2000, headers=as_json), 422, "body"),
            (ask("/v1/link", data='{"text": "a"}'), 422, "Content-Type"),
            (ask("/v1/link", {"text": "a"}, headers={"Host": "elsewhere.test"}), 403, TOKEN),
        ]:
            assert (answer.status_code, reason in answer.json()["detail"]) == (status, True), (
                answer.text
            )


def test_the_token_guards_all_but_health(linker):
    with served(linker, token="s3cret") as ask:
        for header, status in (
            ("", 401),
            ("Bearer wrong", 401),
            ("Bearer é", 401),
            ("bearer s3cret", 200),
        ):
            for path, body in (
                ("/v1/link", {"text": "a"}),
                ("/metrics", None),
                ("/openapi.json", None),
            ):
                assert ask(path, body, headers={"Authorization": header}).status_code == status
        assert ask("/health").json() == {"status": "ok"}


def test_mistakes_show_before_ray_starts(wiki_index, monkeypatch):
    monkeypatch.delenv(TOKEN, raising=False)
    with pytest.raises(UserError, match=TOKEN):
        lexmill.serve(wiki_index, {"host": "0.0.0.0"})
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(UserError, match="Cannot listen"),
    ):
        lexmill.serve(wiki_index, {"port": taken.getsockname()[1]})


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(("replicas", "actors"), [(1, 0), (2, 2)])
@pytest.mark.ray
def test_killed_replicas_and_actors_come_back_and_no_answer_is_wrong(
    watched, wiki_index, linker, tmp_path, replicas, actors
):
    environment, contacts = watched
    with socket.create_server(("127.0.0.1", 0)) as probe:
        url = f"http://127.0.0.1:{(port := probe.getsockname()[1])}"
    names = ["Mercury", "Paris", "Java", "Jordan", "Queen", "USA", "python", "Venus"]
    expected = {name: [hit["id"] for hit in linker.candidates([name], 3)[0]] for name in names}
    statuses, ended = [], threading.Event()

    def ask(path, body=None, token="s3cret"):
        """None if the port is shut, as it is while a lone replica restarts."""
        with requests.Session() as client, suppress(*[requests.RequestException] * (replicas == 1)):
            client.trust_env, client.headers["Authorization"] = False, f"Bearer {token}"
            return client.request("POST" if body else "GET", url + path, json=body)
        return None

    def keep_asking(name):
        while not ended.wait(0.1):
            if (
                answer := ask("/v1/candidates", {"mentions": [{"text": name}], "k": 3})
            ) is not None:
                statuses.append(answer.status_code)
            assert not answer or [h["id"] for h in answer.json()["candidates"][0]] == expected[name]

    def running(title):
        service.look()
        return [one for one in service.alive() if title in " ".join(titles([one]))]

    def have_answered(count):
        time.sleep(0.2)
        made.update(running("ServeReplica"))
        text = answer.text if (answer := ask("/metrics")) else ""
        seen.update(re.findall(r'requests_total{replica="(\w+)",route="/v1/candidates"', text))
        return len(seen) == count

    seen, made = set(), set()
    settings = as_words({"replicas": replicas, "actors": actors, "queue": 12, "port": port})
    command = [*LEXMILL, "serve", wiki_index, *settings]
    with started(command, tmp_path / "log", env=environment | {TOKEN: "s3cret"}) as service:
        service.until(lambda: "Serving at" in service.output)
        assert listening([psutil.Process(service.process.pid), *service.alive()]) == {"127.0.0.1"}
        with ThreadPoolExecutor(len(names)) as pool:
            clients = [pool.submit(keep_asking, name) for name in names]
            try:
                service.until(lambda: have_answered(replicas))
                for victim in running("ServeReplica")[:1] + running("ray::Shelf")[:1]:
                    victim.kill()
                service.until(lambda: have_answered(replicas + 1))
                count = len(statuses)
                wait_for(lambda: len(statuses) > count + 50)
            finally:
                ended.set()
            assert [client.result() for client in clients] == [None] * len(names)
        assert set(statuses[-40:]) == {200}
        assert len(made) == replicas + 1  # the first new one got the port
        assert (len(running("ServeReplica")), len(running("ray::Shelf"))) == (replicas, actors)

        large = {"mentions": [{"text": "Java"}] * 300, "k": 1}
        with ThreadPoolExecutor(48) as pool:
            flood = list(pool.map(lambda _: ask("/v1/candidates", large), range(48)))
        assert {answer.status_code for answer in flood} == {200, 429}
        assert ask("/v1/link", {"text": "a" * (2 << 20)}).status_code == 413
        assert ask("/metrics", token="wrong").status_code == 401

        os.killpg(service.process.pid, signal.SIGINT)
        assert service.process.wait(60) == 0
        wait_for(lambda: not service.alive(), seconds=10)
        assert "Traceback" not in service.output
    assert refusals(contacts) == []


def test_short_texts_go_in_larger_batches_than_long_ones(bert):
    def batches(ask):
        return float(re.search(r"lexmill_batch_items_count\S* (\S+)", ask("/metrics").text)[1])

    with served(lexmill.load(bert), batch=8) as ask:
        ask("/v1/predict", {"inputs": ["A text."] * 8})
        assert batches(ask) == 1
        ask("/v1/predict", {"inputs": ["A text. " * 50] * 8})
        assert batches(ask) == 5


def test_what_serve_pickles_stays_without_the_weights(bert):
    load, _ = applying._service(bert, {})
    before = pickle.dumps(load)
    assert load(None)(["A text."])[0]["label"]
    assert pickle.dumps(load) == before
