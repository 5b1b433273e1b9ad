"""Stores as they really are: with folder markers, narrow policies, signed URLs and outages."""

import hashlib
import http.server
import json
import subprocess
import threading
import time
from contextlib import contextmanager
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from services import clean_environment, s3_environment

ROWS = b"text\na red fox\nran\n"
MODIFIED = "<LastModified>2024-01-01T00:00:00Z</LastModified>"


class Store(http.server.BaseHTTPRequestHandler):
    """The reading half of S3. `server.refuse` gives the status of a request that is to fail."""

    def do_GET(self):
        url = urlsplit(self.path)
        query, key = parse_qs(url.query), unquote(url.path).removeprefix("/bucket/")
        if status := self.server.refuse(self):
            self.reply(status, b"")
        elif "list-type" in query:
            self.reply(200, self.listing(query.get("prefix", [""])[0]))
        elif key not in self.server.objects:
            self.reply(404, b"")
        else:
            self.send_object(self.server.objects[key])

    do_HEAD = do_GET

    def listing(self, prefix):
        entries = [
            f"<Contents><Key>{key}</Key><Size>{len(body)}</Size><ETag>{etag(body)}</ETag>{MODIFIED}</Contents>"
            for key, body in sorted(self.server.objects.items())
            if key.startswith(prefix)
        ]
        return f"<ListBucketResult>{''.join(entries)}</ListBucketResult>".encode()

    def send_object(self, body):
        headers = {"ETag": etag(body), "Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}
        if "Range" not in self.headers:
            return self.reply(200, body, headers)
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        last = min(last, len(body) - 1)
        return self.reply(206, body[first : last + 1], headers | {"Content-Range": f"bytes {first}-{last}/{len(body)}"})

    def reply(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        pass


def etag(body):
    return f'"{hashlib.sha256(body).hexdigest()}"'


@contextmanager
def store(objects, refuse=lambda _: None):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Store) as server:
        server.objects, server.refuse = objects, refuse
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


def encode(source, output, env):
    command = ["wordpiece", "encode", source, "-o", output, "--json"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    summary = json.loads(done.stdout)
    assert (summary["input_files"], summary["rows"]) == (1, 2)
    return done.stderr


@pytest.mark.parametrize("marker", ["in", "in/", "in/day=1/", "in/day=1", "in/day=1_$folder$"])
def test_a_folder_marker_is_no_file(tmp_path, marker):
    with store({marker: b"", "in/day=1/a.csv": ROWS}) as port:
        encode("s3://bucket/in", tmp_path, s3_environment(port))


def test_a_policy_for_one_prefix_is_enough(tmp_path):
    def refuse(request):
        return None if "/bucket/lake/in/" in request.path or "prefix=lake/in/" in unquote(request.path) else 403

    with store({"lake/in/a.csv": ROWS}, refuse) as port:
        encode("s3://bucket/lake/in", tmp_path, s3_environment(port))


def test_a_presigned_url_is_sent_as_it_was_signed(tmp_path):
    signed = "/bucket/day%3D1/a%20b.csv?X-Amz-Credential=key%2F2024&X-Amz-Signature=a%2Bb"

    def refuse(request):
        return None if (request.command, request.path) == ("GET", signed) else 403

    with store({"day=1/a b.csv": ROWS}, refuse) as port:
        encode(f"http://127.0.0.1:{port}{signed}", tmp_path, clean_environment())


def test_an_outage_is_waited_out_with_a_notice(tmp_path):
    requests = []

    def refuse(_):
        requests.append(time.monotonic())
        return 503 if requests[-1] < requests[0] + 12 else None

    with store({"in/a.csv": ROWS}, refuse) as port:
        notices = encode("s3://bucket/in", tmp_path, s3_environment(port))
    assert "trying again" in notices and "answers again" in notices
