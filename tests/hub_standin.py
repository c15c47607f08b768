"""A stand-in for the Hugging Face Hub on loopback, with the routes that the real clients use to push and load.

    with standin(tmp_path) as hub:
        labelclean.push(run, "me/pets")     # in this process, huggingface_hub's API talks to the stand-in
        hub.python("import datasets; ...")  # `datasets` reads its settings at import, so it gets a process

Every other host is routed to the stand-in as a proxy, which refuses, and the block fails if a client tried one.
"""

import base64
import hashlib
import importlib
import json
import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import huggingface_hub
import pytest
import yaml
from huggingface_hub import constants

OWNER = "me"
TOKEN = "hf_standin_token"
LARGE = (".parquet", ".safetensors")
REPO = r"(?P<name>[^/]+/[^/]+?)"
API = rf"/api/(?P<kind>dataset|model)s/{REPO}"
WEB = rf"/(?:(?P<kind>dataset)s/)?{REPO}"


class Refusal(Exception):
    def __init__(self, status, message, code=None):
        self.reply = status, {"error": message}, {"X-Error-Message": message} | ({"X-Error-Code": code} if code else {})


@dataclass
class Repo:
    private: bool
    commits: dict = field(default_factory=dict)  # id -> {path: bytes}, oldest first

    @property
    def head(self):
        return next(reversed(self.commits))

    @property
    def files(self):
        return self.commits[self.head]

    def commit(self, files):
        self.commits[hashlib.sha1(repr((len(self.commits), files)).encode()).hexdigest()] = files


def git_id(data):
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()


def content_id(path, data):
    return hashlib.sha256(data).hexdigest() if path.endswith(LARGE) else git_id(data)


def describe(path, data):
    entry = {"type": "file", "path": path, "size": len(data), "oid": git_id(data)}
    if path.endswith(LARGE):  # git holds only a pointer
        large = {"oid": content_id(path, data), "size": len(data), "pointerSize": 130}
        entry |= {"oid": git_id(large["oid"].encode()), "lfs": large}
    return entry


class Handler(BaseHTTPRequestHandler):
    def serve(self):
        hub, url = self.server, urlsplit(self.path)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.query = parse_qs(url.query)
        hub.requests.append((self.command, self.path))
        if not self.path.startswith("/"):
            hub.strays.append(self.path)
            return self.reply(403, {})
        fault = next((fault for pattern, fault in hub.faults.items() if re.search(pattern, url.path)), None)
        if fault == "drop":
            return None
        try:
            if callable(fault):
                fault()
            elif isinstance(fault, int):
                raise Refusal(fault, "Refused by the stand-in")
            answer = self.route(unquote(url.path))
        except Refusal as refusal:
            answer = refusal.reply
        return None if fault == "drop the answer" else self.reply(*answer)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_CONNECT = serve

    def log_message(self, *_):
        pass

    def reply(self, status, content, headers=None):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), "Content-Type": "application/json", **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else data)

    def route(self, path):
        for methods, pattern, handler in (
            ("POST", "/api/repos/create", self.create),
            ("DELETE", "/api/repos/delete", self.delete),
            ("POST", "/api/validate-yaml", lambda: (200, {})),
            ("GET", rf"{API}(?:/revision/(?P<revision>[^/]+))?", self.info),
            ("GET", rf"{API}/tree/(?P<revision>[^/]+)/?(?P<folder>.*)", self.tree),
            ("POST", rf"{API}/paths-info/(?P<revision>[^/]+)", self.paths),
            ("POST", rf"{API}/preupload/main", self.preupload),
            ("POST", rf"{API}/commit/main", self.commit),
            ("POST", rf"{WEB}\.git/info/lfs/objects/batch", self.batch),
            ("PUT", r"/large/(?P<oid>\w+)", self.put),
            ("GET HEAD", rf"{WEB}/resolve/(?P<revision>[^/]+)/(?P<path>.+)", self.resolve),
        ):
            if self.command in methods.split() and (match := re.fullmatch(pattern, path)):
                return handler(**match.groupdict())
        raise Refusal(404, "No such route")

    def signed_in(self):
        sent = self.headers.get("Authorization")
        if sent not in (None, f"Bearer {TOKEN}"):
            raise Refusal(401, "Invalid credentials in Authorization header")
        return bool(sent)

    def may_write(self, name):
        if not self.signed_in() or not name.startswith(f"{OWNER}/"):
            raise Refusal(403, "You don't have the rights to write under this namespace")

    def find(self, kind, name, revision=None):
        signed_in, repo = self.signed_in(), self.server.repos.get((kind or "model", name))
        if repo is None or (repo.private and not signed_in):
            raise Refusal(404, "Repository not found", "RepoNotFound")
        commit = repo.head if revision in (None, "main") else revision
        if commit not in repo.commits:
            raise Refusal(404, "Invalid rev id", "RevisionNotFound")
        return repo, commit, repo.commits[commit]

    def named_repo(self):
        asked = json.loads(self.body)
        name = f"{asked['organization']}/{asked['name']}"
        self.may_write(name)
        return asked, asked.get("type", "model"), name

    def create(self):
        asked, kind, name = self.named_repo()
        if (kind, name) in self.server.repos:
            raise Refusal(409, "You already created this repo")
        self.server.add(name, {}, private=asked.get("visibility") == "private", kind=kind)
        return 200, {"url": self.server.page(kind, name)}

    def delete(self):
        del self.server.repos[self.named_repo()[1:]]
        return 200, {}

    def info(self, kind, name, revision):
        repo, commit, files = self.find(kind, name, revision)
        card = re.match(r"(?s)---\n(.*?)\n---", files.get("README.md", b"").decode())
        about = {"id": name, "sha": commit, "private": repo.private, "cardData": card and yaml.safe_load(card[1])}
        return 200, about | {"siblings": [{"rfilename": path} for path in files]}

    def entries(self, kind, name, revision):
        files = self.find(kind, name, revision)[2]
        folders = {path[: slash.start()] for path in files for slash in re.finditer("/", path)}
        listed = [{"type": "directory", "path": folder, "oid": git_id(b""), "size": 0} for folder in sorted(folders)]
        return listed + [describe(path, data) for path, data in files.items()]

    def tree(self, kind, name, revision, folder):
        prefix, deep = f"{folder}/" if folder else "", self.query.get("recursive", [""])[0].lower() == "true"
        below = [entry for entry in self.entries(kind, name, revision) if entry["path"].startswith(prefix)]
        if not below:
            raise Refusal(404, "Entry not found", "EntryNotFound")
        return 200, [entry for entry in below if deep or "/" not in entry["path"].removeprefix(prefix)]

    def paths(self, kind, name, revision):
        wanted = parse_qs(self.body.decode()).get("paths", [])
        return 200, [entry for entry in self.entries(kind, name, revision) if entry["path"] in wanted]

    def preupload(self, kind, name):
        self.may_write(name)
        files = self.find(kind, name)[2]
        answers = [
            {"path": path, "uploadMode": "lfs" if path.endswith(LARGE) else "regular", "shouldIgnore": False}
            | ({"oid": content_id(path, files[path])} if path in files else {})
            for path in (file["path"] for file in json.loads(self.body)["files"])
        ]
        return 200, {"files": answers}

    def batch(self, kind, name):
        self.may_write(name)
        objects = json.loads(self.body)["objects"]
        for entry in objects:
            if entry["oid"] not in self.server.large:
                entry["actions"] = {"upload": {"href": f"{self.server.url}/large/{entry['oid']}"}}
        return 200, {"transfer": "basic", "objects": objects}

    def put(self, oid):
        if hashlib.sha256(self.body).hexdigest() != oid:
            raise Refusal(400, "The content does not match its hash")
        self.server.large[oid] = self.body
        return 200, {}

    def commit(self, kind, name):
        self.may_write(name)
        repo, head, before = self.find(kind, name)
        files = dict(before)
        for line in map(json.loads, self.body.splitlines()):
            key, value = line["key"], line["value"]
            if key == "header" and value.get("parentCommit", head) != head:
                raise Refusal(412, "A commit has happened since")
            if key == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif key == "lfsFile":
                files[value["path"]] = self.server.large[value["oid"]]
            elif key == "deletedFile":
                del files[value["path"]]
        repo.commit(files)
        return 200, {"commitUrl": f"{self.server.page(kind, name)}/commit/{repo.head}", "commitOid": repo.head}

    def resolve(self, kind, name, revision, path):
        _, commit, files = self.find(kind, name, revision)
        if path not in files:
            raise Refusal(404, "Entry not found", "EntryNotFound")
        data, headers = files[path], {"ETag": f'"{content_id(path, files[path])}"', "X-Repo-Commit": commit}
        if part := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            return 206, data[int(part[1]) : int(part[2] or len(data)) + 1], headers
        return 200, data, headers


class Hub(ThreadingHTTPServer):
    def __init__(self, home):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos = {}  # (kind, name) -> Repo
        self.large = {}
        self.requests = []
        self.strays = []
        self.faults = {}  # path pattern -> a status, "drop", "drop the answer", or a function to call first
        self.env = {
            "HF_ENDPOINT": self.url,
            "HF_TOKEN": TOKEN,
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_DATASETS_CACHE": str(home / "datasets"),
            "HF_HUB_OFFLINE": "0",
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
        }
        for name, value in {"http": self.url, "https": self.url, "all": self.url, "no": "127.0.0.1"}.items():
            self.env |= {f"{name}_proxy": value, f"{name.upper()}_PROXY": value}

    def page(self, kind, name):
        return f"{self.url}/{'datasets/' if kind == 'dataset' else ''}{name}"

    def add(self, name, files, private=True, kind="dataset"):
        """Make a repo that holds these files."""
        repo = self.repos[kind, name] = Repo(private)
        repo.commit({".gitattributes": b"*.parquet filter=lfs\n"} | files)
        return repo

    def python(self, code):
        """Run code in a process whose clients know only this Hub, and return what it prints."""
        prelude = "import datasets.config\ndatasets.config.USE_PARQUET_EXPORT = False\n"
        env = os.environ | self.env | {"PYTHONUTF8": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
        done = subprocess.run([sys.executable, "-c", prelude + code], env=env, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stderr
        return done.stdout


@contextmanager
def standin(folder):
    """Serve a Hub, with its clients' caches under `folder`. This process's settings are restored afterwards."""
    importlib.import_module("huggingface_hub.hf_api")  # its shared client keeps the endpoint that it sees at import
    hub = Hub(folder / "hf-home")
    threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
    settings = {
        "ENDPOINT": hub.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": hub.url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_TOKEN_PATH": str(folder / "hf-home" / "token"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_XET": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
    }
    try:
        with pytest.MonkeyPatch.context() as patch:
            # Not the paths or the endpoint: a library first imported inside the block would keep them for good.
            for name in (name for name in hub.env if name == "HF_TOKEN" or name.lower().endswith("_proxy")):
                patch.setenv(name, hub.env[name])
            patch.delenv("HUGGING_FACE_HUB_TOKEN", raising=False)
            for name, value in settings.items():
                patch.setattr(constants, name, value)
            huggingface_hub.close_session()
            yield hub
        assert not hub.strays, "a client tried to leave loopback"
    finally:
        huggingface_hub.close_session()
        hub.shutdown()
        hub.server_close()
