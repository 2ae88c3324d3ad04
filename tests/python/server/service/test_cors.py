"""--cors-origins, beside the site guard and the key. test_playground.py tries it in a browser."""

import json

import pytest

PATH = "/v1/completions"
HELLO = {"prompt": "hello<say>"}
PAGE = "http://page.test:3000"
ALLOW = "Access-Control-Allow-Origin"


def preflight(server, origin, path=PATH, **more):
    headers = {"Origin": origin, "Authorization": "", "Access-Control-Request-Method": "POST"}
    headers["Access-Control-Request-Headers"] = "authorization,x-stainless-os"
    return server.request("OPTIONS", path, None, headers | more)


def test_it_is_off_by_default(scripted):
    for reply in (preflight(scripted, PAGE), scripted.post(PATH, HELLO, {"Origin": PAGE})):
        assert reply.status == 403 and "--cors-origins" in reply.json()["error"]["message"]
        assert ALLOW not in reply.headers and "Vary" not in reply.headers


@pytest.mark.parametrize("listed", [PAGE, "*"])
def test_a_listed_page_reads_every_reply_and_still_needs_the_key(start_scripted, listed):
    server = start_scripted(api_key="sesame", cors_origin=listed)
    page = {"Origin": PAGE}
    asked = preflight(server, PAGE)
    assert asked.headers["Access-Control-Allow-Headers"] == "authorization,x-stainless-os"
    assert "POST" in asked.headers["Access-Control-Allow-Methods"]
    for status, reply in [
        (200, asked),
        (200, preflight(server, PAGE, "/nothing")),
        (200, server.post(PATH, HELLO, page)),
        (200, server.post(PATH, HELLO | {"stream": True}, page)),
        (200, server.post("/invocations", {"inputs": "a"}, page)),
        (200, server.get("/v2/models/ensemble", page)),
        (400, server.post(PATH, {}, page)),
        (401, server.post(PATH, HELLO, page | {"Authorization": ""})),
        (401, server.request("OPTIONS", PATH, None, page | {"Authorization": ""})),
        (403, server.post(PATH, HELLO, page | {"Host": "page.test:3000"})),
        (403, preflight(server, PAGE, Host="page.test:3000")),
        (404, server.get("/nothing", page)),
    ]:
        assert (reply.status, reply.headers.get_all(ALLOW)) == (status, [PAGE])
        assert reply.headers["Vary"] == "Origin"
    plain = server.post(PATH, HELLO)
    assert (plain.status, plain.headers["Vary"], plain.headers[ALLOW]) == (200, "Origin", None)


def test_other_pages_stay_out(start_scripted):
    server = start_scripted(cors_origin=PAGE)
    for origin in ("http://page.test", "https://page.test:3000", PAGE + "0", PAGE + ".a", "null"):
        for reply in (preflight(server, origin), server.post(PATH, HELLO, {"Origin": origin})):
            assert (reply.status, reply.headers[ALLOW]) == (403, None)


def test_origins_are_read_as_browsers_write_them(program, tmp_path):
    def read(*flags):
        out, _ = program.run("serve", "--print-settings", "public", *flags)
        return json.loads(out)["cors_origins"]

    assert read() is None
    written = "HTTPS://A.test:443/, http://[::1]:8080,tauri://localhost"
    assert read("--cors-origins", written) == "https://a.test,http://[::1]:8080,tauri://localhost"
    (tmp_path / "server.yaml").write_text("cors_origins: [http://a.test:80, '*']")
    assert read("--config", tmp_path / "server.yaml") == "http://a.test,*"
    for wrong in ("a.test", "null", "http://a.test/chat", "https://*.a.test", "http://"):
        error = program.refusal("serve", "--cors-origins", wrong)
        assert "such as http://localhost:3000" in error
