"""Stores as they really are: with folder markers, narrow policies, signed URLs, conflicts, regions and outages."""

import json
import time

import pytest
from mock_bucket import S3, error

ROWS = b"text\na red fox\nran\n"


def encode(store, source, output):
    done = store.run("encode", source, "-o", output, "--json")
    summary = json.loads(done.stdout)
    assert (summary["input_files"], summary["rows"]) == (1, 2)
    return done.stderr


@pytest.mark.parametrize("source", ["in", "in/*", "in/day=*/*", "in/**"])
@pytest.mark.parametrize("marker", ["in", "in/", "in/day=1/", "in/day=1", "in/day=1_$folder$", "in/day=2.0/"])
def test_a_folder_marker_is_no_file(tmp_path, marker, source):
    with S3({marker: b"", "in/day=1/a.csv": ROWS}) as store:
        encode(store, f"s3://bucket/{source}", tmp_path)


@pytest.mark.parametrize(("source", "allowed"), [("lake/in", "lake/in/"), ("lake/in/a*.csv", "lake/in/a")])
def test_a_policy_for_one_prefix_is_enough(tmp_path, source, allowed):
    def refuse(request):
        key = request.query.get("prefix", request.path.removeprefix("/bucket/"))
        return None if key.startswith(allowed) else error(403, "AccessDenied")

    with S3({"lake/in/a.csv": ROWS}) as store:
        store.intercept = refuse
        encode(store, f"s3://bucket/{source}", tmp_path)


def test_a_presigned_url_is_sent_as_it_was_signed(tmp_path):
    signed = "/bucket/day%3D1/a%20b.csv?X-Amz-Credential=key%2F2024&X-Amz-Signature=a%2Bb"

    def refuse(request):
        return None if (request.method, request.target) == ("GET", signed) else error(403, "SignatureDoesNotMatch")

    with S3({"day=1/a b.csv": ROWS}) as store:
        store.intercept = refuse
        encode(store, store.url + signed, tmp_path)


def test_an_outage_is_waited_out_with_a_notice(tmp_path):
    requests = []

    def refuse(_):
        requests.append(time.monotonic())
        return error(503, "SlowDown") if requests[-1] < requests[0] + 12 else None

    with S3({"in/a.csv": ROWS}) as store:
        store.intercept = refuse
        notices = encode(store, "s3://bucket/in", tmp_path)
    assert "trying again" in notices and "answers again" in notices


def test_a_conflict_on_every_write_is_retried(tmp_path):
    refused = set()

    def refuse_once(request):
        write = request.method, request.target, request.body
        if request.method in ("GET", "HEAD") or write in refused:
            return None
        refused.add(write)
        return error(409, "ConditionalRequestConflict")

    with S3({"in/a.csv": ROWS}) as store:
        store.intercept = refuse_once
        encode(store, "s3://bucket/in", "s3://bucket/out")
        assert store.encode("s3://bucket/in", "s3://bucket/out", "--overwrite", "--context-size", 9)["rows"] == 2
        store.run("verify", "s3://bucket/out")
        store.run("vocab", "-t", "s3://bucket/out")
    assert {method for method, *_ in refused} == {"PUT", "DELETE"}


@pytest.mark.parametrize("status", [409, 412])
@pytest.mark.parametrize("name", ["tokenizer.json", ".parquet"])
def test_a_write_that_is_refused_fails_the_job_with_the_stores_words(name, status):
    def refuse(request):
        return error(status, "OwnReason") if request.method == "PUT" and request.path.endswith(name) else None

    with S3({"in/a.csv": ROWS}) as store:
        store.intercept = refuse
        assert "OwnReason" in store.run("encode", "s3://bucket/in", "-o", "s3://bucket/out", code=1).stderr


@pytest.mark.parametrize(
    "refusal",
    [
        error(301, "PermanentRedirect", headers={"x-amz-bucket-region": "eu-west-1"}),
        error(400, "AuthorizationHeaderMalformed", "<Region>eu-west-1</Region>", {"x-amz-bucket-region": "eu-west-1"}),
    ],
)
def test_a_bucket_in_another_region_is_found_once(refusal):
    def is_misdirected(request):
        return "/eu-west-1/s3/" not in request.headers["Authorization"]

    with S3({"in/a.csv": ROWS}) as store:
        store.intercept = lambda request: refusal if is_misdirected(request) else None
        encode(store, "s3://bucket/in", "s3://bucket/out")
    first_write = [request.method for request in store.requests].index("PUT")
    assert is_misdirected(store.requests[0])
    assert not any(map(is_misdirected, store.requests[first_write:]))
