"""One bucket, named `bucket`, behind the XML API that S3 and Google Cloud Storage share. It has no bulk delete."""

import hashlib
import json
import re
import subprocess
from urllib.parse import unquote
from xml.sax.saxutils import escape

from mock_server import MockServer, Reply, content_reply
from services import clean_environment, s3_environment

PAGE = 1000
SMALLEST_PART = 5 << 20


def error(status, code, details="", headers=None):
    return Reply(status, f"<Error><Code>{code}</Code>{details}</Error>".encode(), headers or {})


def document(root, content):
    return Reply(200, f'<?xml version="1.0" encoding="UTF-8"?><{root}>{content}</{root}>'.encode())


def etag(content):
    return f'"{hashlib.sha256(content).hexdigest()}"'


def xml_text(key):
    return re.sub(r"[\x00-\x1f]", lambda control: f"&#{ord(control[0])};", escape(key))


class Bucket(MockServer):
    """Each subclass knows only its own service's headers."""

    def __init__(self, objects=()):
        super().__init__()
        self.objects = dict(objects)
        self.uploads = {}
        self.listed = set()

    def listings(self):
        return [request.query for request in self.requests if "list-type" in request.query]

    def run(self, *words, code=0, **variables):
        """Runs `wordpiece`, and gives what it has printed. A variable that is None is unset."""
        env = {name: str(value) for name, value in (self.environment() | variables).items() if value is not None}
        done = subprocess.run(["wordpiece", *map(str, words)], env=env, capture_output=True, text=True, timeout=120)
        assert done.returncode == code, done.stderr
        return done

    def encode(self, source, output, *flags, **variables):
        return json.loads(self.run("encode", source, "-o", output, "--json", *flags, **variables).stdout)

    def answer(self, request):
        bucket, _, key = request.path[1:].partition("/")
        if bucket != "bucket":
            return error(404, "NoSuchBucket")
        if not key:
            return self.listing(request.query) if request.method == "GET" else error(501, "NotImplemented")
        if "uploads" in request.query or "uploadId" in request.query:
            return self.multipart(request, key)
        if request.method == "PUT":
            return self.put(request, key)
        if key not in self.objects:
            return error(404, "NoSuchKey")
        if request.method == "DELETE":
            del self.objects[key]
            return Reply(204)
        headers = {"ETag": etag(self.objects[key]), "Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}
        return content_reply(request, self.objects[key], headers)

    def put(self, request, key):
        if key in self.objects and self.only_creates(request):
            return error(412, "PreconditionFailed")
        if not (source := request.headers[self.copy_source]):
            self.objects[key] = request.body
            return Reply(200, headers={"ETag": etag(request.body)})
        source = unquote(source).removeprefix("bucket/")
        if source not in self.objects:
            return error(404, "NoSuchKey")
        self.objects[key] = self.objects[source]
        return document("CopyObjectResult", f"<ETag>{etag(self.objects[key])}</ETag>")

    def multipart(self, request, key):
        if "uploads" in request.query:
            upload = str(len(self.requests))
            self.uploads[upload] = {}
            return document("InitiateMultipartUploadResult", f"<UploadId>{upload}</UploadId>")
        upload = request.query["uploadId"]
        if upload not in self.uploads:
            return error(404, "NoSuchUpload")
        if request.method == "PUT":
            self.uploads[upload][request.query["partNumber"]] = request.body
            return Reply(200, headers={"ETag": etag(request.body)})
        stored = self.uploads.pop(upload)
        if request.method == "DELETE":
            return Reply(204)
        parts = [stored[number] for number in re.findall(r"<PartNumber>(\d+)", request.body.decode())]
        if any(len(part) < SMALLEST_PART for part in parts[:-1]):
            return error(400, "EntityTooSmall")
        self.objects[key] = b"".join(parts)
        return document("CompleteMultipartUploadResult", f"<ETag>{etag(self.objects[key])}</ETag>")

    def listing(self, query):
        prefix, entries = query.get("prefix", ""), {}
        for key in sorted(key for key in self.objects if key.startswith(prefix)):
            name, slash, _ = key.removeprefix(prefix).partition("/")
            is_folder = slash and "delimiter" in query
            entries[prefix + name + slash if is_folder else key] = is_folder
        start = int(query.get("continuation-token", 0))
        page = list(entries)[start : start + PAGE]
        self.listed.update(page)
        content = "".join(self.describe(key) for key in page if not entries[key])
        content += "".join(
            f"<CommonPrefixes><Prefix>{xml_text(key)}</Prefix></CommonPrefixes>" for key in page if entries[key]
        )
        if start + PAGE < len(entries):
            content += f"<NextContinuationToken>{start + PAGE}</NextContinuationToken>"
        return document("ListBucketResult", f"<Name>bucket</Name><Prefix>{xml_text(prefix)}</Prefix>{content}")

    def describe(self, key):
        content = self.objects[key]
        fields = f"<Size>{len(content)}</Size><ETag>{etag(content)}</ETag>"
        return (
            f"<Contents><Key>{xml_text(key)}</Key>{fields}<LastModified>2024-01-01T00:00:00Z</LastModified></Contents>"
        )


class S3(Bucket):
    root = "s3://bucket"
    copy_source = "x-amz-copy-source"

    def only_creates(self, request):
        return request.headers["If-None-Match"] == "*"

    def environment(self):
        return s3_environment(self.server_port) | {"AWS_METADATA_ENDPOINT": self.url}


class Google(Bucket):
    root = "gs://bucket"
    copy_source = "x-goog-copy-source"

    def only_creates(self, request):
        return request.headers["x-goog-if-generation-match"] == "0"

    def environment(self):
        account = {"client_email": "", "private_key": "", "private_key_id": "", "disable_oauth": True}
        metadata = dict.fromkeys(["GCE_METADATA_HOST", "GCE_METADATA_IP"], self.url.removeprefix("http://"))
        settings = {"GOOGLE_BASE_URL": self.url, "GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(account)}
        return clean_environment() | metadata | settings
