"""`hf://datasets`, against a hub on loopback that huggingface_hub's own client also accepts."""

import hashlib
import io
import json
import os
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from huggingface_hub import HfApi

TOKEN = "hf_dummy"
FIRST, SECOND = "1" * 40, "2" * 40
PAGE = 2


def as_parquet(*texts):
    sink = io.BytesIO()
    pq.write_table(pa.table({"text": texts}), sink)
    return sink.getvalue()


FILES = {"README.md": b"# Notes", "data/a b.parquet": as_parquet("a", "b"), "data/c.txt": b"c\n", "test.txt": b"t\n"}
COMMITS = {FIRST: FILES, SECOND: FILES | {"data/c.txt": b"x\n", "new.txt": b"n\n"}}


class Hub(BaseHTTPRequestHandler):
    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        url = urlsplit(self.path)
        if found := re.fullmatch(r"/cdn/(\w+)/(.+)", url.path):
            return self.send_file(COMMITS[found[1]][unquote(found[2])])
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.answer(401, X_Error_Code="RepoNotFound")
        if self.path not in self.server.limited:
            self.server.limited.add(self.path)
            return self.answer(429, Retry_After=0)
        if found := re.fullmatch(r"/api/datasets/org/set/revision/(\w+)", url.path):
            commit = self.server.main if found[1] == "main" else found[1]
            if commit in COMMITS:
                return self.answer(200, json.dumps({"id": "org/set", "sha": commit}).encode())
        if found := re.fullmatch(r"/api/datasets/org/set/tree/(\w+)", url.path):
            return self.send_page(url.path, COMMITS[found[1]], int(parse_qs(url.query).get("cursor", [0])[0]))
        if found := re.fullmatch(r"/datasets/org/set/resolve/(.+)", url.path):
            return self.answer(302, Location=f"/cdn/{found[1]}")
        return self.answer(404, X_Error_Code="RevisionNotFound")

    def send_page(self, path, files, start):
        entries = [{"type": "directory", "oid": "0", "path": "data"}]
        for name, data in files.items():
            entries.append({"type": "file", "oid": hashlib.sha1(data).hexdigest(), "size": len(data), "path": name})
        following = f'<{self.server.endpoint}{path}?cursor={start + PAGE}>; rel="next"'
        link = {"Link": following} if start + PAGE < len(entries) else {}
        self.answer(200, json.dumps(entries[start : start + PAGE]).encode(), **link)

    def send_file(self, data):
        if found := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or ""):
            return self.answer(
                206, data[int(found[1]) : int(found[2]) + 1], Content_Range=f"bytes {found[1]}-{found[2]}/{len(data)}"
            )
        return self.answer(200, data)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.endpoint = f"http://127.0.0.1:{server.server_port}"
        server.main, server.limited = FIRST, set()
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def encode(hub, folder, source, *flags, token=TOKEN):
    settings = {"HF_ENDPOINT": hub.endpoint, "HF_TOKEN": token, "HF_HOME": str(folder / "hf"), "NO_PROXY": "127.0.0.1"}
    command = ["wordpiece", "encode", f"hf://datasets/org/{source}", "-o", folder / "out", "--keep", "text", *flags]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert TOKEN not in done.stderr
    return done.stderr if done.returncode else "".join(pq.read_table(folder / "out")["text"].to_pylist())


def test_the_mock_is_a_hub_to_the_official_client(hub):
    hub.limited.update(f"/api/datasets/org/set/tree/{FIRST}?{query}" for query in ["recursive=true&expand=false"])
    entries = HfApi(hub.endpoint, TOKEN).list_repo_tree("org/set", repo_type="dataset", revision=FIRST, recursive=True)
    assert [entry.path for entry in entries] == ["data", *FILES]


def test_folders_globs_and_revisions(hub, tmp_path):
    assert encode(hub, tmp_path, "set") == "abct"
    assert encode(hub, tmp_path, "set/**/*.parquet", "--overwrite") == "ab"
    assert encode(hub, tmp_path, f"set@{SECOND}/data", "--overwrite") == "abx"
    assert "HF_TOKEN" in encode(hub, tmp_path, "set", token="wrong")
    assert "revision" in encode(hub, tmp_path, "set@nowhere")


def test_a_run_resumes_at_its_commit_and_appends_at_the_newest(hub, tmp_path):
    assert encode(hub, tmp_path, "set/data") == "abc"
    for name in [".wordpiece/manifest.json", "part-000000-0000.parquet"]:
        (tmp_path / "out" / name).unlink()
    hub.main = SECOND
    assert encode(hub, tmp_path, "set/data") == "abc"
    assert "c.txt has changed" in encode(hub, tmp_path, "set/data")
    assert encode(hub, tmp_path, "set/new.txt", "--append") == "abcn"
    manifest = json.loads((tmp_path / "out/.wordpiece/manifest.json").read_text())
    assert [entry["commit"] for entry in manifest["content"]["inputs"]] == [FIRST, FIRST, SECOND]
