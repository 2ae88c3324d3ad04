"""A Hugging Face hub on loopback, with a second host for large files as the real one has."""

import hashlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

NAME = "owner/model"
PAGE_SIZE = 2


def git_sha1(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def is_large(content):
    return len(content) > 1000


def checksum(content):
    return hashlib.sha256(content).hexdigest() if is_large(content) else git_sha1(content)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def reply(self, status, body=b"", headers=(), cut_at=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:cut_at])

    def do_GET(self):
        hub = self.server.hub
        url = urlsplit(self.path)
        path = unquote(url.path)
        hub.requests.append((self.server.role, self.path, self.headers))
        if hub.failures:
            self.reply(hub.failures.pop(), headers=hub.failure_headers)
        elif hub.stale_token and self.headers["Authorization"] == f"Bearer {hub.stale_token}":
            self.reply(401, headers={"X-Error-Message": "Invalid credentials"})
        elif self.server.role == "storage":
            _, commit, name = path.split("/", 2)
            if self.find_revision(commit):
                self.send_content(self.files[name])
        elif path.startswith(f"/api/models/{NAME}/revision/"):
            if self.find_revision(url.path.split("/")[6]):
                self.reply(200, json.dumps({"id": NAME, "sha": self.commit}).encode())
        elif path.startswith(f"/api/models/{NAME}/tree/"):
            if self.find_revision(url.path.split("/")[6]):
                self.send_page(url.path, int(parse_qs(url.query).get("cursor", [0])[0]))
        elif path.startswith(f"/{NAME}/resolve/"):
            if self.find_revision(url.path.split("/")[4]):
                self.resolve(unquote(url.path.split("/", 5)[5]))
        else:
            self.reply(401, headers={"X-Error-Code": "RepoNotFound"})

    do_HEAD = do_GET

    def find_revision(self, escaped):
        hub = self.server.hub
        for name, (commit, files) in (hub.revisions | {"main": (hub.commit, hub.files)}).items():
            if unquote(escaped) in (name, commit):
                self.commit, self.files = commit, files
                return True
        self.reply(404, headers={"X-Error-Code": "RevisionNotFound"})
        return False

    def has_access(self):
        token = self.server.hub.gate_token
        return token is None or self.headers["Authorization"] == f"Bearer {token}"

    def send_page(self, path, cursor):
        hub = self.server.hub
        entries = [{"type": "directory", "path": "folder", "oid": "0" * 40, "size": 0}]
        for name, content in self.files.items():
            entry = {"type": "file", "path": name, "size": len(content), "oid": git_sha1(content)}
            if is_large(content):
                oid = checksum(content) if self.has_access() else "*" * 64
                entry["lfs"] = {"oid": oid, "size": len(content), "pointerSize": 134}
            entries.append(entry | hub.listed_as.get(name, {}))
        end = cursor + PAGE_SIZE
        link = {"Link": f'<{hub.link_url}{path}?recursive=true&cursor={end}>; rel="next"'}
        self.reply(200, json.dumps(entries[cursor:end]).encode(), link if entries[end:] else {})

    def resolve(self, name):
        hub = self.server.hub
        if not self.has_access():
            return self.reply(401, headers={"X-Error-Code": "GatedRepo"})
        content = self.files[name]
        facts = {"X-Repo-Commit": self.commit, "X-Linked-Size": len(content)}
        facts["X-Linked-Etag"] = facts["ETag"] = f'"{checksum(content)}"'
        if is_large(content):
            location = f"{hub.storage_url}/{self.commit}/{quote(name)}"
            return self.reply(302, headers={"Location": location} | facts)
        return self.reply(200, content, facts)

    def send_content(self, content):
        hub = self.server.hub
        content = hub.damage(content)
        resumes = self.headers["Range"] and hub.honours_range
        start = int(self.headers["Range"][6:-1]) if resumes else 0
        stalls = not hub.flowing.is_set()
        headers = {"Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}"}
        self.reply(206 if resumes else 200, content[start:], headers if resumes else {}, hub.cut_at)
        if stalls:
            hub.flowing.wait()
            self.wfile.write(content[start + hub.cut_at :])


class MockHub:
    def __init__(self, files, tls=None):
        self.files = dict(files)
        self.commit = "a" * 40
        self.revisions = {}  # Other branches and tags: name -> (commit, files).
        self.stale_token = None  # It gets 401, even for a public model.
        self.requests = []  # (role, path, headers)
        self.gate_token = None
        self.listed_as = {}  # Overrides of a file's entry in the listing.
        self.failures = []  # Statuses for the next requests.
        self.failure_headers = {}
        self.damage = lambda content: content
        self.honours_range = True
        self.cut_at = None  # A large file's connection breaks after this many bytes,
        self.flowing = threading.Event()  # or while this is clear, it stalls there.
        self.flowing.set()
        self.servers = []
        self.url = self.link_url = self.start("hub", "127.0.0.1", tls)
        self.storage_url = self.start("storage", "localhost", None)

    def start(self, role, host, tls):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.hub, server.role = self, role
        server.handle_error = lambda *args: None  # Clients are killed on purpose.
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.servers.append(server)
        return f"{'https' if tls else 'http'}://{host}:{server.server_port}"

    def headers_seen(self, role, name):
        return [headers[name] for seen_by, _, headers in self.requests if seen_by == role]

    def environment(self, home):
        """Holds nothing of the user's own cache, token, proxy or certificates."""
        return {"PATH": os.environ["PATH"], "HOME": str(home), "HF_ENDPOINT": self.url}

    def close(self):
        self.flowing.set()
        while self.servers:
            server = self.servers.pop()
            server.shutdown()
            server.server_close()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()
