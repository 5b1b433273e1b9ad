"""`hf://datasets`, against a hub on loopback that huggingface_hub's own client also accepts."""

import hashlib
import io
import json
import os
import re
import subprocess
import time
from urllib.parse import quote, urlencode

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from huggingface_hub import HfApi
from mock_server import MockServer, Reply, content_reply

TOKEN = "hf_dummy"
SIGNATURE = "hunter2"
FIRST, SECOND = "1" * 40, "2" * 40
PAGE = 2


def as_parquet(*texts, **options):
    sink = io.BytesIO()
    pq.write_table(pa.table({"text": texts}), sink, **options)
    return sink.getvalue()


FILES = {
    "README.md": b"# Notes",
    "data/a b.parquet": as_parquet("a", "b"),
    "data/c.csv": b"text\nc\n",
    "top.csv": b"text\nt\n",
}
LONG_ROWS = [f"{row} " * 200 for row in range(3000)]
LONG = {"long/a.parquet": as_parquet(*LONG_ROWS, row_group_size=100, compression="none")}


class Cdn(MockServer):
    """Serves the large files to whoever has the signature of the current `epoch`."""

    def __init__(self, commits):
        super().__init__()
        self.commits, self.epoch = commits, 0

    def signature(self):
        return f"{SIGNATURE}-{self.epoch}"

    def answer(self, request):
        if request.query["signature"] != self.signature():
            return Reply(403, f"{request.target} has expired".encode())
        _, commit, name = request.path.split("/", 2)
        return content_reply(request, self.commits[commit][name], {})


class Hub(MockServer):
    def __init__(self, cdn):
        super().__init__()
        self.cdn, self.commits, self.main = cdn, cdn.commits, FIRST

    def calls(self, kind):
        return [request for request in self.requests if f"/{kind}/" in request.path]

    def answer(self, request):
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return Reply(401, headers={"X-Error-Code": "RepoNotFound"})
        if found := re.fullmatch(r"/api/datasets/org/set/revision/(\w+)", request.path):
            commit = self.main if found[1] == "main" else found[1]
            if commit in self.commits:
                return Reply(200, json.dumps({"id": "org/set", "sha": commit}).encode())
        if found := re.fullmatch(r"/api/datasets/org/set/tree/(\w+)/?(.*)", request.path):
            return self.tree(request, self.commits[found[1]], found[2] and f"{found[2]}/")
        if found := re.fullmatch(r"/datasets/org/set/resolve/(\w+/.+)", request.path):
            if found[1].endswith(".parquet"):
                signed = f"{self.cdn.url}/{quote(found[1])}?signature={self.cdn.signature()}"
                return Reply(302, headers={"Location": signed})
            return Reply(307, headers={"Location": f"/api/resolve-cache/{quote(found[1])}"})
        if found := re.fullmatch(r"/api/resolve-cache/(\w+)/(.+)", request.path):
            return content_reply(request, self.commits[found[1]][found[2]], {})
        return Reply(404, headers={"X-Error-Code": "RevisionNotFound"})

    def tree(self, request, files, folder):
        entries = {}
        for path, data in files.items():
            for slash in re.finditer("/", path):
                entries[path[: slash.start()]] = {"type": "directory", "oid": "0"}
            entries[path] = {"type": "file", "oid": hashlib.sha1(data).hexdigest(), "size": len(data)}
        paths = [path for path in entries if path.startswith(folder)]
        if not paths:
            return Reply(404, headers={"X-Error-Code": "EntryNotFound"})
        if request.query.get("recursive") != "true":
            paths = [path for path in paths if "/" not in path.removeprefix(folder)]
        start = int(request.query.get("cursor", 0))
        page = [entries[path] | {"path": path} for path in paths[start : start + PAGE]]
        following = f"{self.url}{quote(request.path)}?{urlencode(request.query | {'cursor': start + PAGE})}"
        link = {"Link": f'<{following}>; rel="next"'} if start + PAGE < len(paths) else {}
        return Reply(200, json.dumps(page).encode(), link)


@pytest.fixture
def hub():
    commits = {FIRST: dict(FILES), SECOND: FILES | {"data/c.csv": b"text\nx\n", "new.txt": b"n\n"}}
    with Cdn(commits) as cdn, Hub(cdn) as hub:
        yield hub
    assert not any("Authorization" in request.headers for request in cdn.requests)


def run(hub, folder, *command, token=TOKEN):
    settings = {"HF_ENDPOINT": hub.url, "HF_TOKEN": token, "HF_HOME": str(folder / "hf"), "NO_PROXY": "127.0.0.1"}
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, timeout=120)
    assert TOKEN not in done.stderr and SIGNATURE not in done.stderr
    return done


def encode(hub, folder, source, *flags, token=TOKEN):
    """The texts of the run, or else the message."""
    command = ["wordpiece", "encode", f"hf://datasets/org/{source}", "-o", folder / "out", "--keep", "text", *flags]
    done = run(hub, folder, *command, token=token)
    return done.stderr if done.returncode else "".join(pq.read_table(folder / "out")["text"].to_pylist())


def limited(seconds):
    return Reply(429, headers={"RateLimit": f'"api";r=0;t={seconds}'})


def test_the_mock_is_a_hub_to_the_official_client(hub):
    def paths(*folder, **options):
        entries = HfApi(hub.url, TOKEN).list_repo_tree(
            "org/set", *folder, repo_type="dataset", revision=FIRST, **options
        )
        return {entry.path for entry in entries}

    assert paths(recursive=True) == {"data", *FILES}
    assert paths() == {"README.md", "data", "top.csv"}
    assert paths("data") == {"data/a b.parquet", "data/c.csv"}


def test_folders_globs_and_revisions(hub, tmp_path):
    assert encode(hub, tmp_path, "set") == "abct"
    assert encode(hub, tmp_path, "set/**/*.parquet", "--overwrite") == "ab"
    assert encode(hub, tmp_path, "set/*/c*", "--overwrite") == "c"
    assert encode(hub, tmp_path, f"set@{SECOND}/data", "--overwrite") == "abx"
    assert "HF_TOKEN" in encode(hub, tmp_path, "set", token="wrong")
    assert "revision" in encode(hub, tmp_path, "set@nowhere")
    assert "no such file" in encode(hub, tmp_path, "set/nowhere/a.txt")


def test_a_run_resumes_at_its_commit_and_appends_at_the_newest(hub, tmp_path):
    assert encode(hub, tmp_path, "set/data") == "abc"
    for name in [".wordpiece/manifest.json", "part-000000-0000.parquet"]:
        (tmp_path / "out" / name).unlink()
    hub.main = SECOND
    assert encode(hub, tmp_path, "set/data") == "abc"
    assert "c.csv has changed" in encode(hub, tmp_path, "set/data")
    assert encode(hub, tmp_path, "set/new.txt", "--append") == "abcn"
    manifest = json.loads((tmp_path / "out/.wordpiece/manifest.json").read_text())
    assert [entry["commit"] for entry in manifest["content"]["inputs"]] == [FIRST, FIRST, SECOND]


@pytest.mark.parametrize(("source", "most_calls"), [("long/a.parquet", 2), ("long/*.parquet", 4), ("long", 7)])
def test_a_file_costs_one_resolve_and_a_listing_of_its_folder(hub, tmp_path, source, most_calls):
    hub.commits[FIRST] |= LONG | {f"other/{number}.txt": b"x\n" for number in range(100)}
    assert encode(hub, tmp_path, f"set/{source}") == "".join(LONG_ROWS)
    assert len(hub.calls("resolve")) == 1 and len(hub.cdn.requests) > 10
    assert len(hub.calls("api")) <= most_calls


def test_a_signature_that_expires_is_renewed_once(hub, tmp_path):
    def expire(_):
        hub.cdn.epoch = int(len(hub.cdn.requests) > 5)

    hub.commits[FIRST] |= LONG
    hub.cdn.intercept = expire
    assert encode(hub, tmp_path, "set/long") == "".join(LONG_ROWS)
    assert len(hub.calls("resolve")) == 2


def test_a_server_that_keeps_refusing_does_not_show_the_signature(hub, tmp_path):
    hub.cdn.intercept = lambda request: Reply(403, request.target.encode())
    assert "403" in encode(hub, tmp_path, "set/data")


@pytest.mark.parametrize(("refusal", "least_wait"), [(limited(2), 2), (Reply(503), 0)])
@pytest.mark.parametrize("refused", ["/revision/", "recursive=true&cursor=2", "/resolve/"])
def test_only_the_request_that_failed_is_repeated_after_its_wait(hub, tmp_path, refused, refusal, least_wait):
    times = {}

    def refuse_once(request):
        is_first = not any(refused in target for _, target in times)
        times.setdefault((request.method, request.target), []).append(time.monotonic())
        return refusal if is_first and refused in request.target else None

    hub.intercept = refuse_once
    assert encode(hub, tmp_path, "set/**/*.parquet") == "ab"
    ((first, second),) = [each for each in times.values() if len(each) > 1]
    assert least_wait <= second - first < 9


@pytest.mark.parametrize("refusal", [Reply(401), limited(9999)])
@pytest.mark.parametrize("refused", ["/revision/", "/tree/", "/resolve/"])
class TestARefusalNamesTheToken:
    @pytest.fixture(autouse=True)
    def refuse(self, hub, refused, refusal):
        hub.intercept = lambda request: refusal if refused in request.path else None

    def test_in_a_job(self, hub, tmp_path):
        assert "HF_TOKEN" in encode(hub, tmp_path, "set/data")

    def test_in_sql(self, hub, tmp_path):
        done = run(hub, tmp_path, "wordpiece-sql", "-c", "SELECT * FROM 'hf://datasets/org/set/data/*.parquet'")
        assert done.returncode and "HF_TOKEN" in done.stderr
