import contextlib
import gzip
import io
import json
import os
import socket
import subprocess
import tarfile
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow.parquet as pq
import pytest
from support import LEXMILL, ROOT, started, write

import lexmill
from lexmill.corpora import blocks
from lexmill.runtime import compression, dumps, reading, remote, storage
from lexmill.runtime.errors import UserError

WET = (ROOT / "src/lexmill/recipes/argctrl/sample/sample.warc.wet.gz").read_bytes()


def comments(numbers):
    posts = (
        {
            "id": f"c{n}",
            "body": f"Comment {n}, {os.urandom(20).hex()}" if n % 10 else "[deleted]",
            "subreddit": ["Energy", "cats"][n % 2],
            "link_id": "t3_thread",
            "score": n % 5,
            "created_utc": 1577836800 + n * 3600,
        }
        for n in numbers
    )
    return "".join(json.dumps(post) + "\n" for post in posts).encode()


def ids(out):
    return pq.read_table(out)["id"].to_pylist()


def kept(numbers):
    return [f"t1_c{n}" for n in numbers if n % 10]


def stamps(out):
    return {path.name: path.stat().st_mtime_ns for path in out.glob("part-*")}


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 20_000)
    monkeypatch.setattr(reading, "SAMPLE_BYTES", 4096)


def test_the_command_writes_a_table_a_manifest_and_a_report(tmp_path):
    file = write(tmp_path / "RC_2020-01.zst", compression.zstd.compress(comments(range(100))))
    words = ["subreddits=/r/energy/", "since=2020-01-02", "until=2020-01-03", "min_score=2"]
    run = [*LEXMILL, "ingest", "reddit", file.uri, "--out", tmp_path / "out", *words]
    done = subprocess.run(run, capture_output=True, text=True, check=True)
    wanted = kept(n for n in range(24, 72) if n % 2 == 0 and n % 5 >= 2)
    assert ids(tmp_path / "out") == wanted
    assert set(pq.read_table(tmp_path / "out")["thread_id"].to_pylist()) == {"t3_thread"}
    manifest = json.loads((tmp_path / "out/_manifest.json").read_text())
    assert (manifest["rows_read"], manifest["rows_kept"]) == (100, len(wanted))
    assert manifest["rejected"]["in another subreddit"] == 50
    assert "50  in another subreddit" in done.stdout
    assert "Comment 1," in (tmp_path / "out/_report.html").read_text()


def test_a_cut_file_is_named_and_costs_only_its_own_shards(tmp_path, small_blocks):
    whole, out = gzip.compress(comments(range(4000))), tmp_path / "out"
    inputs = [
        write(tmp_path / "a.gz", whole[:-2000]).uri,
        write(tmp_path / "b", comments(range(4000, 4400))).uri,
    ]
    for _ in range(2):
        with pytest.raises(UserError, match=r"a\.gz is cut short"):
            lexmill.ingest_corpus("reddit", inputs, out)
        assert not (out / "_manifest.json").exists()
    of_b = {name: stamp for name, stamp in stamps(out).items() if name.startswith("part-000001")}
    assert 1 < len(of_b) < len(stamps(out))
    for given in (out, f"{out}/*", f"{tmp_path}/o*"):
        with pytest.raises(UserError, match="not finished"):
            lexmill.curate_corpus(given, tmp_path / "curated")
    write(tmp_path / "a.gz", whole)
    lexmill.ingest_corpus("reddit", inputs, out)
    assert ids(out) == kept(range(4400))
    assert of_b.items() < stamps(out).items()


def test_a_finished_table_is_not_replaced_unasked(tmp_path):
    first, second = (write(tmp_path / name, comments([n])).uri for name, n in (("a", 1), ("b", 2)))
    lexmill.ingest_corpus("reddit", first, tmp_path / "out")
    with pytest.raises(UserError, match="overwrite=yes"):
        lexmill.ingest_corpus("reddit", second, tmp_path / "out")
    assert ids(tmp_path / "out") == ["t1_c1"]
    lexmill.ingest_corpus("reddit", second, tmp_path / "out", {"overwrite": True})
    assert ids(tmp_path / "out") == ["t1_c2"]


@pytest.mark.parametrize("kind", ["reddit", "commoncrawl", "wikipedia", "wikidata"])
def test_empty_input_gives_an_empty_table(tmp_path, kind):
    facts = lexmill.ingest_corpus(kind, write(tmp_path / "a", "").uri, tmp_path / "out")
    assert (facts["rows_read"], ids(tmp_path / "out")) == (0, [])


@pytest.mark.parametrize("kind", ["reddit", "commoncrawl", "wikipedia", "wikidata"])
def test_another_kind_of_file_is_named(tmp_path, kind):
    with pytest.raises(UserError, match=r"notes\.txt"):
        lexmill.ingest_corpus(
            kind, write(tmp_path / "notes.txt", "Some words.\n").uri, tmp_path / "o"
        )


def tarred(members, mode="w"):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode=mode) as tar:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return stream.getvalue()


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:bz2", "w:xz"])
def test_a_tar_is_read_to_its_end(tmp_path, small_blocks, mode):
    file = write(tmp_path / "a", tarred({str(n): comments([n]) for n in range(30)}, mode))
    lexmill.ingest_corpus("reddit", file.uri, tmp_path / "out")
    assert ids(tmp_path / "out") == kept(range(30))


@pytest.mark.parametrize("end", [3072, 3172, None])
def test_a_tar_with_a_cut_or_damaged_header_is_named(tmp_path, end):
    whole = tarred({str(n): comments([n]) for n in range(10)})
    file = write(tmp_path / "a.tar", whole[:end] if end else whole[:3072] + b"?" + whole[3073:])
    with pytest.raises(UserError, match=r"a\.tar is cut short or corrupt"):
        lexmill.ingest_corpus("reddit", file.uri, tmp_path / "out")


def test_the_output_is_never_an_input(tmp_path):
    write(tmp_path / "d/RC", comments(range(10)))
    for _ in range(2):
        lexmill.ingest_corpus("reddit", tmp_path / "d", tmp_path / "d/out")
    (tmp_path / "link").symlink_to(tmp_path / "d/out")
    for given in ("d/../d/out", "d/out/*", "link"):
        with pytest.raises(UserError, match="lies in --out"):
            lexmill.curate_corpus(f"{tmp_path}/{given}", tmp_path / "d/out", {"overwrite": True})
    assert ids(tmp_path / "d/out") == kept(range(10))


def test_one_moses_source_with_several_targets(tmp_path):
    files = [write(tmp_path / f"c.{code}", f"{code}\n").uri for code in ("en", "de", "fr", "es")]
    inputs = [name for target in files[1:] for name in (files[0], target)]
    lexmill.ingest_corpus("opus", inputs, tmp_path / "out")
    found = pq.read_table(tmp_path / "out", columns=["src", "tgt"]).to_pydict()
    assert found == {"src": ["en"] * 3, "tgt": ["de", "fr", "es"]}
    with pytest.raises(UserError, match="is in en, and languages= says fr"):
        lexmill.ingest_corpus("opus", files[:2], tmp_path / "other", {"languages": "fr,de"})
    with pytest.raises(UserError, match="go from en to de"):
        lexmill.curate_corpus(tmp_path / "out", tmp_path / "turned", {"languages": "de,en"})


def test_very_many_files_are_a_shard_each(tmp_path, small_blocks, monkeypatch):
    monkeypatch.setattr(dumps, "WHOLE_FILES", 3)
    for n in range(3):
        write(tmp_path / f"in/{n}", comments(range(n * 400, n * 400 + 400)))
    assert len(lexmill.ingest_corpus("reddit", tmp_path / "in", tmp_path / "out")["shards"]) == 3
    assert ids(tmp_path / "out") == kept(range(1200))


@pytest.mark.ray
def test_one_file_on_ray_killed_and_resumed_without_it_has_each_row_once(tmp_path):
    count, out = 1_200_000, tmp_path / "out"
    file = write(tmp_path / "RC", comments(range(count)))
    run = [*LEXMILL, "ingest", "reddit", file.uri, "ray=always", "--out", out]
    with started(run, tmp_path / "log") as attempt:
        attempt.until(lambda: len(stamps(out)) >= 2)
    before = stamps(out)
    facts = lexmill.ingest_corpus("reddit", file.uri, out, {"ray": "never"})
    assert before.items() < stamps(out).items()
    assert (facts["rows_read"], ids(out)) == (count, kept(range(count)))


class Flaky(BaseHTTPRequestHandler):
    """Answers 503 now and then, and hangs up in long bodies: without ranges, later each time."""

    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.do_GET(body=False)

    def do_GET(self, body=True):
        server = self.server
        server.requests.append(self.headers.get("Range"))
        content = server.files.get(self.path.partition("?")[0])
        if content is None or len(server.requests) % server.fails_every == 0:
            self.send_error(404 if content is None else 503)
            return
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if server.has_ranges else 0
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(content) - start))
        self.end_headers()
        sent = 1_500_000 * (1 if server.has_ranges else len(server.requests) // 3)
        with contextlib.suppress(ConnectionError):
            self.wfile.write(content[start : start + sent] if body else b"")


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(remote, "FIRST_WAIT", 0.001)
    with ThreadingHTTPServer(("127.0.0.1", 0), Flaky) as flaky:
        flaky.files, flaky.requests = {"/a.wet.gz": WET}, []
        flaky.has_ranges, flaky.fails_every = True, 5
        flaky.url = f"http://127.0.0.1:{flaky.server_port}"
        threading.Thread(target=flaky.serve_forever, daemon=True).start()
        yield flaky
        flaky.shutdown()


@pytest.mark.parametrize("has_ranges", [True, False])
def test_http_reads_retry_and_resume(server, tmp_path, has_ranges):
    server.has_ranges, server.files["/RC"] = has_ranges, comments(range(40_000))
    lexmill.ingest_corpus("reddit", f"{server.url}/RC?key=secret", tmp_path / "o")
    assert ids(tmp_path / "o") == kept(range(40_000))
    assert any(asked not in (None, "bytes=0-") for asked in server.requests)
    assert not any(b"secret" in path.read_bytes() for path in (tmp_path / "o").glob("_*.*"))


def test_urls_that_differ_in_their_query_are_different_files(server, tmp_path):
    server.files["/get"], server.fails_every = b'{"text": "Some words."}\n', 2
    urls = [f"{server.url}/get?file={n}" for n in (1, 2)]
    first, second = reading.find_files(urls)
    assert first.stamp != second.stamp
    server.fails_every = 5
    lexmill.curate_corpus(urls, tmp_path / "o", {"rules": "", "dedup": "none"})
    assert ids(tmp_path / "o") == ["get:1", "2/get:1"]


def test_a_server_that_stays_down_or_lacks_the_file_is_named(server, tmp_path):
    with pytest.raises(UserError, match=r"No file matches .*/b\.gz"):
        lexmill.ingest_corpus("commoncrawl", f"{server.url}/b.gz", tmp_path / "o")
    server.fails_every = 1
    with pytest.raises(UserError, match=r"a\.wet\.gz failed 8 times in a row \(503\)"):
        lexmill.ingest_corpus("commoncrawl", f"{server.url}/a.wet.gz", tmp_path / "o")


def test_a_crawls_listing_is_read_up_to_its_limit(server, tmp_path):
    server.files["/b.wet.gz"] = WET
    listing = write(
        tmp_path / "wet.paths.gz", gzip.compress(b"a.wet.gz\nb.wet.gz\nabsent.gz\n")
    ).uri
    changes = {"base_url": server.url, "ray": "never"}
    with pytest.raises(UserError, match=r"lists 3 files.*limit="):
        lexmill.ingest_corpus("commoncrawl", listing, tmp_path / "o", changes)
    facts = lexmill.ingest_corpus("commoncrawl", listing, tmp_path / "o", changes | {"limit": 2})
    assert facts["rows_kept"] == 34


@pytest.fixture
def s3(s3_port, monkeypatch):
    """A real S3 server, behind a relay that drops the first large reply halfway."""
    relay, drops = socket.create_server(("127.0.0.1", 0)), []

    def pump(source, target, may_drop):
        passed = 0
        with source, target:
            while data := source.recv(4096):
                if may_drop and not drops and (passed := passed + len(data)) > 100_000:
                    drops.append(passed)
                    break
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)

    def quietly(function, *arguments):
        def run():
            with contextlib.suppress(OSError):
                function(*arguments)

        threading.Thread(target=run, daemon=True).start()

    def accept():
        while True:
            client, store = relay.accept()[0], socket.create_connection(("127.0.0.1", s3_port))
            quietly(pump, client.dup(), store.dup(), False)
            quietly(pump, store, client, True)

    with relay:
        quietly(accept)
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{relay.getsockname()[1]}")
        filesystem = storage.locate("s3://bucket")[0]
        filesystem.mkdir("bucket")
        yield filesystem, drops


def test_s3_in_and_out_over_a_dropped_connection(s3, tmp_path):
    filesystem, drops = s3
    filesystem.pipe("bucket/dumps/RC_1", comments(range(3000)))
    filesystem.pipe("bucket/dumps/RC_2", comments(range(3000, 3100)))
    lexmill.ingest_corpus("reddit", "s3://bucket/dumps/RC_*", "s3://bucket/table")
    assert drops
    lexmill.curate_corpus(
        "s3://bucket/table", "s3://bucket/curated", {"rules": "", "dedup": "exact"}
    )
    found = pq.read_table("bucket/curated", filesystem=filesystem)
    assert found["id"].to_pylist() == kept(range(3100))


def test_a_reddit_export_in_milliseconds_or_as_one_array(tmp_path):
    posts = [{"id": "a", "body": "Hi", "created_utc": stamp} for stamp in (16e8, 16e11)]
    file = write(tmp_path / "lines", "\n".join(map(json.dumps, posts)) + "\n")
    lexmill.ingest_corpus("reddit", file.uri, tmp_path / "out")
    assert len(set(pq.read_table(tmp_path / "out")["created"].to_pylist())) == 1
    with pytest.raises(UserError, match="on each line"):
        lexmill.ingest_corpus(
            "reddit", write(tmp_path / "array", json.dumps(posts)).uri, tmp_path / "o"
        )


@pytest.mark.parametrize(
    ("name", "mebibytes", "is_large"),
    [("a.ndjson", 200, False), ("a.ndjson", 300, True), ("a.ZST", 60, False), ("a.zst", 70, True)],
)
def test_ray_is_started_for_what_a_file_holds(tmp_path, name, mebibytes, is_large):
    file = replace(write(tmp_path / name, "a"), size=mebibytes << 20)
    assert dumps.is_large([(file,)]) == is_large
