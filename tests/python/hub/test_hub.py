"""Downloads, against a mock hub and beside the real huggingface_hub."""

import random
import shutil
import ssl
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hub_probe import HubProbe
from huggingface_hub import hf_hub_download, scan_cache_dir, snapshot_download
from huggingface_hub.utils import WeakFileLock, http_backoff
from mock_hub import NAME, MockHub, checksum

WEIGHTS = random.Random(0).randbytes(300_000)
FILES = {"config.json": b"{}", "empty": b"", "folder/é #1?.txt": b"odd", "weights": WEIGHTS}


@pytest.fixture
def hub():
    with MockHub(FILES) as hub:
        yield hub


@pytest.fixture
def client(bin_dir, hub, tmp_path):
    client = HubProbe(bin_dir / "hub_probe", hub, tmp_path)
    client.blob = client.folder / "blobs" / checksum(WEIGHTS)
    client.part = client.blob.with_suffix(".incomplete")
    return client


def wait_for_line(process, text):
    assert any(text in line for line in process.stderr)


def start_stalled(client, hub):
    hub.cut_at = 100_000
    hub.flowing.clear()
    process = client.start("weights")
    wait_for_line(process, "Downloading owner/model/weights 100000/300000")
    return process


def test_huggingface_hub_reads_what_we_download(client, hub):
    assert client.run() == sorted(FILES)
    paths = client.run(*FILES)
    assert [Path(path).read_bytes() for path in paths] == list(FILES.values())
    offline = {"cache_dir": client.cache, "local_files_only": True}
    assert [hf_hub_download(NAME, file, **offline) for file in FILES] == paths
    assert snapshot_download(NAME, **offline) == str(client.folder / "snapshots" / hub.commit)
    scan = scan_cache_dir(client.cache)
    assert (scan.warnings, scan.size_on_disk) == ([], sum(map(len, FILES.values())))


def test_we_read_what_huggingface_hub_downloads(client, hub):
    folder = snapshot_download(NAME, cache_dir=client.cache, endpoint=hub.url, token=False)
    hub.requests.clear()
    assert client.run(*FILES) == [f"{folder}/{file}" for file in FILES]
    assert hub.requests == []


def test_a_single_file_from_huggingface_hub_is_not_taken_for_the_whole_model(client, hub):
    hf_hub_download(NAME, "config.json", cache_dir=client.cache, endpoint=hub.url, token=False)
    assert client.run(HF_HUB_OFFLINE="1") == ["config.json"]
    hub.failures = [503]
    assert client.run() == ["config.json"]
    assert client.run() == sorted(FILES)


def test_a_cached_model_needs_no_hub(client, hub):
    client.run("weights")
    hub.requests.clear()
    assert client.read("weights") == WEIGHTS
    assert "HF_HUB_OFFLINE" in client.error("config.json", HF_HUB_OFFLINE="TRUE")
    assert "HF_HUB_OFFLINE" in client.error(name="other/model", HF_HUB_OFFLINE="1")
    assert hub.requests == []


def test_a_file_from_a_newer_commit_is_found_and_unchanged_blobs_are_reused(client, hub):
    client.run("weights")
    hub.commit, hub.files["new.gguf"] = "b" * 40, b"new"
    assert all(hub.commit in path for path in client.run("new.gguf", "weights"))
    assert (client.folder / "refs/main").read_text() == hub.commit
    assert len(hub.headers_seen("storage", "Range")) == 1


def test_a_damaged_cache_heals(client, hub):
    client.run("weights")
    client.blob.unlink()
    (client.folder / "trees" / f"{hub.commit}.json").write_text('{"format_version": 1, "fi')
    assert client.read("weights") == WEIGHTS
    (client.folder / "refs/main").unlink()
    assert client.run("weights") == client.run("weights", HF_HUB_OFFLINE="1")


@pytest.mark.parametrize(
    "variable, below",
    [("HF_HOME", "hub/"), ("HF_HUB_CACHE", ""), ("XDG_CACHE_HOME", "huggingface/hub/")],
)
def test_the_cache_follows_the_environment(client, variable, below):
    [path] = client.run("config.json", **{variable: "~/moved"})
    assert path.startswith(f"{client.home}/moved/{below}models--owner--model/snapshots/")


def test_a_killed_download_leaves_no_whole_file_and_resumes(client, hub):
    process = start_stalled(client, hub)
    process.kill()
    process.communicate()
    assert not client.blob.exists() and not list(client.folder.glob("snapshots/*/weights"))
    hub.cut_at = None
    hub.flowing.set()
    assert client.read("weights") == WEIGHTS
    assert hub.headers_seen("storage", "Range") == [None, "bytes=100000-"]
    assert not client.part.exists()


def test_broken_connections_and_server_errors_are_retried(client, hub):
    client.run("config.json")
    hub.cut_at, hub.failures = 50_000, [503, 429]
    assert client.read("weights") == WEIGHTS


@pytest.mark.parametrize(
    ("failures", "headers", "sleeps"),
    [
        ([503], {}, [1]),
        ([500, 502, 504, 408, 429], {}, [1, 2, 4, 8, 8]),
        ([429], {"Retry-After": "5"}, [6]),
        ([429], {"RateLimit": '"api"; r=0; t=55', "Retry-After": "5"}, [56]),
        ([429], {"RateLimit": '"api";r=10;t=55'}, [1]),
        ([503, 503], {"Retry-After": "soon"}, [1, 2]),
    ],
)
def test_waits_are_those_of_huggingface_hub(client, hub, monkeypatch, failures, headers, sleeps):
    hub.failure_headers = headers
    for step in ("the listing", "a download"):
        hub.failures = list(failures)
        client.run("config.json" if step == "the listing" else "weights")
        assert client.sleeps == sleeps
        assert client.notices[-1].endswith(f"; trying again in {sleeps[-1]} s")
    theirs, hub.failures = [], list(failures)
    monkeypatch.setattr("huggingface_hub.utils._http.time", SimpleNamespace(sleep=theirs.append))
    http_backoff("GET", f"{hub.url}/api/models/{NAME}/revision/main")
    assert theirs == sleeps


def test_retries_end(client, hub):
    hub.failures = [503] * 6
    assert "not answering requests now (HTTP 503" in client.error()
    assert len(hub.requests) == 6
    hub.failures, hub.failure_headers = [429], {"Retry-After": "3600"}
    assert "asks to wait 3600 s" in client.error() and client.sleeps == []
    client.error(name="other/model")
    assert client.sleeps == []


def test_a_download_that_keeps_moving_is_never_given_up(client, hub):
    hub.cut_at = 30_000
    assert client.read("weights") == WEIGHTS and client.sleeps == [1] * 9


def test_a_public_model_is_read_without_a_stale_token(client, hub):
    hub.stale_token = "stale"
    assert client.read("weights", HF_TOKEN="stale") == WEIGHTS
    assert client.notices == [f"the hub rejected your token, so {NAME} is read without it"]
    assert hub.headers_seen("hub", "Authorization").count("Bearer stale") == 1
    assert "check that your token is valid" in client.error(name="other/model", HF_TOKEN="stale")


@pytest.mark.parametrize("revision", ["v1.0", "refs/pr/7", "c" * 40])
def test_a_revision_is_pinned_and_cached_as_huggingface_hub_does_it(client, hub, revision):
    hub.revisions[revision] = ("c" * 40, {"config.json": b"old", "weights": WEIGHTS})
    name = f"{NAME}@{revision}"
    assert "HF_HUB_OFFLINE" in client.error("config.json", name=name, HF_HUB_OFFLINE="1")
    assert client.read("config.json", name=name) == b"old"
    assert client.read("config.json") == b"{}"
    client.run("weights")
    hub.requests.clear()
    [path] = client.run("config.json", name=name)
    offline = {"cache_dir": client.cache, "local_files_only": True, "revision": revision}
    assert hf_hub_download(NAME, "config.json", **offline) == path
    assert client.read("weights", name=name, HF_HUB_OFFLINE="1") == WEIGHTS
    assert hub.requests == [] and scan_cache_dir(client.cache).warnings == []


def test_a_wrong_revision_is_named(client, hub):
    for revision in ("v9", "d" * 40):
        assert "no such revision" in client.error(name=f"{NAME}@{revision}")
    assert "cannot be a revision" in client.error(name=f"{NAME}@../../x")


@pytest.mark.parametrize("honours_range", [True, False])
@pytest.mark.parametrize(
    "part", [WEIGHTS[:9], b"wrong", WEIGHTS, WEIGHTS + b"x"], ids=["start", "wrong", "all", "long"]
)
def test_any_leftover_part_ends_in_the_right_file(client, hub, part, honours_range):
    client.part.parent.mkdir(parents=True)
    client.part.write_bytes(part)
    hub.honours_range = honours_range
    assert client.read("weights") == WEIGHTS


@pytest.mark.parametrize(
    "damage, cause",
    [
        (lambda content: content[::-1], "does not match its checksum"),
        (lambda content: content + b"x", "more bytes than it had listed"),
        (lambda content: content[:-1], "ended early"),
    ],
)
def test_a_damaged_download_is_never_kept(client, hub, damage, cause):
    hub.damage = damage
    assert cause in client.error("weights")
    assert not client.blob.exists()


def test_small_files_are_checked_too(client, hub):
    hub.listed_as["config.json"] = {"oid": "1" * 40}
    assert "does not match its checksum" in client.error("config.json")


def test_concurrent_downloads_fetch_the_file_once(client, hub):
    first = start_stalled(client, hub)
    second = client.start("weights")
    wait_for_line(second, "Waiting for another download")
    hub.flowing.set()
    assert client.finish(first) == client.finish(second)
    assert client.blob.read_bytes() == WEIGHTS
    assert len(hub.headers_seen("storage", "Range")) == 1


def test_locks_are_shared_with_huggingface_hub(client, hub):
    lock = client.cache / ".locks" / client.folder.name / f"{client.blob.name}.lock"
    lock.parent.mkdir(parents=True)
    hub.cut_at = 100_000
    hub.flowing.clear()
    with WeakFileLock(lock):
        process = client.start("weights")
        wait_for_line(process, "Waiting for another download")
    wait_for_line(process, "Downloading")
    with pytest.raises(TimeoutError), WeakFileLock(lock, timeout=0.1):
        pass
    hub.flowing.set()
    client.finish(process)


@pytest.mark.parametrize("storage_host", ["localhost", "127.0.0.1"])
def test_the_token_goes_to_the_hub_alone(client, hub, storage_host):
    hub.gate_token = "secret"
    hub.link_url = hub.storage_url = hub.storage_url.replace("localhost", storage_host)
    assert client.read("weights", HF_TOKEN="secret") == WEIGHTS
    assert set(hub.headers_seen("hub", "Authorization")) == {"Bearer secret"}
    assert hub.headers_seen("storage", "Authorization") == [None]


def test_a_gated_model_says_so_and_opens_with_the_saved_token(client, hub):
    hub.gate_token = "secret"
    assert "gated; accept its terms on the hub, and set HF_TOKEN" in client.error("weights")
    error = client.error("config.json", HF_TOKEN="expired")
    assert "check that your token" in error and "expired" not in error
    client.cache.mkdir(parents=True, exist_ok=True)
    (client.cache.parent / "token").write_text("\ufeffsecret\r\n", encoding="utf-8")
    assert client.read("weights") == WEIGHTS


def test_missing_things_are_named(client, hub):
    assert "other/model: not found; check the name" in client.error(name="other/model")
    assert not client.cache.exists()
    assert "owner/model has no file named x.gguf" in client.error("x.gguf")
    hub.failures = [200]
    assert "did not answer as a hub does" in client.error()


@pytest.mark.parametrize("name", ["", "../x", "a/..", "a/b/c", "/a", "a--b", "a/b?c", "a b"])
def test_malformed_names_are_refused_without_a_request(client, hub, name):
    assert "not a file, a folder or a Hugging Face name" in client.error(name=name)
    assert hub.requests == []


def test_names_from_the_hub_stay_in_the_cache(client, hub):
    outside = ["../../../../escaped", "a/../../../../../escaped", f"{client.home}/escaped"]
    hub.files |= dict.fromkeys(outside, b"x")
    hub.listed_as["config.json"] = {"oid": "../../../escaped"}
    assert client.run() == sorted(FILES)
    for name in outside:
        assert "has no file named" in client.error(name)
    assert "no valid checksum" in client.error("config.json")
    hub.commit = "../../../escaped"
    assert "commit id is malformed" in client.error()
    assert not list(client.home.rglob("escaped*"))


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY", "ALL_PROXY"])
def test_proxy_variables(client, hub, variable):
    with MockHub(FILES) as proxy:
        assert client.read("config.json", **{variable: proxy.url}) == b"{}"
        assert hub.requests == []
        assert all(path.startswith(hub.url) for _, path, _ in proxy.requests)
        proxy.requests.clear()
        client.run("weights", NO_PROXY="127.0.0.1,localhost", **{variable: proxy.url})
        assert proxy.requests == []


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
def test_certificate_variables(client, tmp_path, variable):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    openssl = shutil.which("openssl", path=Path(sys.executable).parent) or "openssl"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=hub -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([openssl, *request.split(), "-keyout", key, "-out", cert], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cert, key)
    with MockHub(FILES, tls) as secure:
        client.env["HF_ENDPOINT"] = secure.url + "/"
        assert "SSL_CERT_FILE" in client.error("config.json")
        assert client.read("config.json", **{variable: str(cert)}) == b"{}"
