"""AWS's shared files. The mock is also the instance's metadata service, which must never be asked."""

import re

import pytest
from mock_bucket import S3, error


def keys(name):
    return f"aws_access_key_id = {name}key\naws_secret_access_key = {name}#secret\n"


@pytest.fixture
def store():
    with S3({"a.txt": b"a red fox\n"}) as store:
        yield store
    assert all(request.path.startswith("/bucket") for request in store.requests)


@pytest.fixture
def run(store, tmp_path):
    def run(credentials="", config="", code=0, **variables):
        (tmp_path / ".aws").mkdir()
        (tmp_path / ".aws/credentials").write_text(credentials)
        (tmp_path / ".aws/config").write_text(config)
        unset = ["ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "REGION", "CONFIG_FILE", "SHARED_CREDENTIALS_FILE"]
        variables = {f"AWS_{name}": None for name in unset} | {"HOME": tmp_path} | variables
        return store.run("encode", "s3://bucket/a.txt", "-o", tmp_path / "out", code=code, **variables).stderr

    return run


def signer(store):
    """The key and the region of every request."""
    signatures = (request.headers["Authorization"] for request in store.requests)
    (only,) = {re.search(r"Credential=(\w+)/\d+/([\w-]+)/", signature).groups() for signature in signatures}
    return only


CREDENTIALS = f"[default]\n{keys('default')}\n# A comment\n[work]\n{keys('work')}"
CONFIG = f"""[default]
region = eu-north-1
[profile work]
s3 =
  region = nested-1
region = eu-west-1
{keys("outranked")}
[profile  other]
{keys("other")}
[profile sso]
sso_session = company
"""
OWN_KEYS = {"AWS_ACCESS_KEY_ID": "ownkey", "AWS_SECRET_ACCESS_KEY": "ownsecret"}


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, ("defaultkey", "eu-north-1")),
        ({"AWS_PROFILE": "", "AWS_ACCESS_KEY_ID": ""}, ("defaultkey", "eu-north-1")),
        ({"AWS_PROFILE": "work"}, ("workkey", "eu-west-1")),
        ({"AWS_PROFILE": "other"}, ("otherkey", "us-east-1")),
        ({"AWS_PROFILE": "work", "AWS_DEFAULT_REGION": "ap-south-1"}, ("workkey", "ap-south-1")),
        ({"AWS_PROFILE": "work", **OWN_KEYS}, ("ownkey", "eu-west-1")),
        ({"AWS_PROFILE": "sso", **OWN_KEYS}, ("ownkey", "us-east-1")),
    ],
)
def test_the_order_of_precedence(store, run, variables, expected):
    run(CREDENTIALS, CONFIG, **variables)
    assert signer(store) == expected


def test_the_files_may_lie_elsewhere(store, run, tmp_path):
    (tmp_path / "keys").write_text(f"[default]\n{keys('moved')}aws_session_token = movedtoken\n")
    (tmp_path / "settings").write_text("[default]\nregion = sa-east-1\n")
    run(CREDENTIALS, CONFIG, AWS_SHARED_CREDENTIALS_FILE="~/keys", AWS_CONFIG_FILE=tmp_path / "settings")
    assert signer(store) == ("movedkey", "sa-east-1")
    assert store.requests[0].headers["x-amz-security-token"] == "movedtoken"


@pytest.mark.parametrize(
    ("config", "variable"),
    [
        ("endpoint_url = {right}", None),
        ("endpoint_url = {right}/wrong\nservices = own\n[services own]\ns3 =\n  endpoint_url = {right}", None),
        ("endpoint_url = {right}/wrong", "{right}"),
    ],
)
def test_the_profiles_endpoint(store, run, config, variable):
    config = "[default]\n" + config.format(right=store.url)
    # Were the endpoint ignored, the proxy would keep the request on this machine.
    proxy = {"AWS_PROXY_URL": store.url, "AWS_PROXY_EXCLUDES": "127.0.0.1"}
    run(CREDENTIALS, config, AWS_ENDPOINT_URL=variable and store.url, **proxy)
    assert signer(store) == ("defaultkey", "us-east-1")


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ("[profile work]\nsso_session = company", "sso_session"),
        ("[profile work]\nsso_start_url = https://example.com", "sso_start_url"),
        (f"[profile work]\nrole_arn = arn:role\nsource_profile = default\n{keys('work')}", "role_arn"),
        ("[profile work]\ncredential_process = true", "credential_process"),
        ("[profile work]\naws_access_key_id = workkey", "aws_secret_access_key"),
        (f"[work]\n{keys('work')}", "AWS_PROFILE"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(store, run, settings, named):
    message = run(f"[default]\n{keys('default')}", settings, code=2, AWS_PROFILE="work", AWS_EC2_METADATA_DISABLED=None)
    assert "profile work" in message and named in message
    assert not store.requests


def test_a_profiles_secrets_are_not_shown(store, run):
    echo = error(403, "InvalidToken", "<Echo>workkey work#secret worktoken</Echo>")
    store.intercept = lambda request: echo if request.method == "GET" else None
    message = run(f"[default]\n{keys('work')}aws_session_token = worktoken\n", code=1)
    assert "<Echo>*** *** ***</Echo>" in message


def test_a_pods_identity_does_not_stand_in_for_a_profiles_role(store, run, tmp_path):
    (tmp_path / "token").write_text("dummy")
    pod = {
        "AWS_WEB_IDENTITY_TOKEN_FILE": tmp_path / "token",
        "AWS_ROLE_ARN": "arn:pod",
        "AWS_ENDPOINT_URL_STS": store.url,
    }
    assert "role_arn" in run("", "[profile work]\nrole_arn = arn:role\n", code=2, AWS_PROFILE="work", **pod)
    assert not store.requests
