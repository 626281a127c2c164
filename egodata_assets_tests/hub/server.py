"""A small Hugging Face Hub on loopback, with the requests that `huggingface_hub` makes for dataset repositories.

Large files go by Git LFS. It has no Xet storage, so its environment turns that off in the client.
"""

import base64
import hashlib
import json
import re
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock, Thread
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
import yaml

TOKEN = "hf_local"
LARGE_SUFFIXES = (".mp4", ".parquet", ".png", ".jpg", ".wav", ".zip", ".tar", ".h5", ".hdf5")
LICENSES = ("apache-2.0", "mit", "cc-by-4.0", "cc-by-nc-4.0", "other")  # some of those that a card may name
PAGE_SIZE = 20


class Refusal(Exception):
    def __init__(self, status, message, code=None):
        self.status, self.message, self.code = status, message, code


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def git_id(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def is_large(path, size):
    return size > 0 and path.endswith(LARGE_SUFFIXES)


def pointer(data):
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{sha256(data)}\nsize {len(data)}\n".encode()


@dataclass
class Repository:
    name: str
    is_private: bool = False
    is_gated: bool = False  # only TOKEN's owner has accepted its terms
    commits: dict = field(default_factory=dict)  # each one's title and files, oldest first
    tags: dict = field(default_factory=dict)

    @property
    def head(self):
        return next(reversed(self.commits))

    @property
    def files(self):
        return self.commits[self.head][1]

    def commit(self, files, title="Upload"):
        ids = {path: git_id(data) for path, data in files.items()}
        self.commits[git_id(repr((list(self.commits), ids)).encode())] = title, files
        return self.head

    def resolve(self, revision):
        commits = [commit for commit in self.commits if len(revision) >= 7 and commit.startswith(revision)]
        if not (commit := self.head if revision == "main" else self.tags.get(revision) or "".join(commits)):
            raise Refusal(404, f"Invalid rev id: {revision}", "RevisionNotFound")
        return commit


class Hub:
    """The repositories, and what clients did with them."""

    def __init__(self, url):
        self.url, self.repositories, self.objects = url, {}, {}
        self.downloads, self.uploads = [], []  # paths; hashes of large files
        self.refuses = lambda method, path: False  # a test's way to interrupt a transfer

    @property
    def environment(self):
        """The variables that point another process at it, logged in."""
        return {"HF_ENDPOINT": self.url, "HF_TOKEN": TOKEN, "HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_XET": "1"}

    def create(self, name, **options):
        self.repositories[name.lower()] = repository = Repository(name, **options)
        repository.commit({".gitattributes": b"*.mp4 filter=lfs diff=lfs merge=lfs -text\n"}, "initial commit")
        return repository

    def add(self, name, folder, license="apache-2.0", **options):
        """Make a folder the next commit of a repository, with a card that names this licence, and return the commit."""
        repository = self.repositories.get(name.lower()) or self.create(name, **options)
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        card = {"README.md": f"---\n{yaml.safe_dump({'license': license})}---\n".encode()} if license else {}
        return repository.commit({".gitattributes": repository.files[".gitattributes"]} | files | card)

    @contextmanager
    def reached_here(self):
        """Point this process at it too. The client read its environment when it was imported."""
        from huggingface_hub import constants, hf_api

        template = self.url + "/{repo_id}/resolve/{revision}/{filename}"
        settings = {"ENDPOINT": self.url, "HUGGINGFACE_CO_URL_TEMPLATE": template}
        with pytest.MonkeyPatch.context() as patch:
            for name, value in (settings | {"HF_HUB_OFFLINE": False, "HF_HUB_DISABLE_XET": True}).items():
                patch.setattr(constants, name, value)
            patch.setattr(constants, "HF_TOKEN_PATH", "/nonexistent")
            patch.setattr(hf_api.api, "endpoint", self.url)
            for name, value in self.environment.items():
                patch.setenv(name, value)
            yield self


ROUTES = []
API = r"/api/datasets/([^/]+/[^/]+)"


def route(method, pattern):
    def register(function):
        ROUTES.append((method, re.compile(pattern), function))
        return function

    return register


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, lock = "HTTP/1.1", True, Lock()

    def log_message(self, *_):
        pass

    def answer(self):
        url, self.hub = urlsplit(self.path), self.server.hub
        self.query = {key: values[0] for key, values in parse_qs(url.query).items()}
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.status, self.extra = 200, {}
        try:
            if self.hub.refuses(self.command, url.path):
                raise Refusal(507, "Out of service")
            for method, pattern, function in ROUTES:
                if method == self.command.replace("HEAD", "GET") and (match := pattern.fullmatch(url.path)):
                    with self.lock:
                        result = function(self, *(part and unquote(part) for part in match.groups()))
                    break
            else:
                raise Refusal(404, f"No route for {self.command} {url.path}")
        except Refusal as refusal:
            self.status, result = refusal.status, {"error": refusal.message, "errors": [{"message": refusal.message}]}
            self.extra = {"X-Error-Message": refusal.message} | ({"X-Error-Code": refusal.code} if refusal.code else {})
        data = result if isinstance(result, bytes) else json.dumps(result or {}).encode()
        kind = "application/octet-stream" if isinstance(result, bytes) else "application/json"
        self.send_response(self.status)
        for name, value in ({"Content-Type": kind, "Content-Length": len(data)} | self.extra).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data * (self.command != "HEAD"))

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer

    @property
    def is_logged_in(self):
        return self.headers.get("Authorization") == f"Bearer {TOKEN}"

    def repository(self, name):
        repository = self.hub.repositories.get(name.lower())
        if not repository or (repository.is_private and not self.is_logged_in):
            raise Refusal(404 if self.is_logged_in else 401, "Repository not found", "RepoNotFound")
        if self.command not in ("GET", "HEAD") and not self.is_logged_in:
            raise Refusal(401, "Invalid username or password.")
        return repository

    def page_of(self, items):
        first = int(self.query.get("cursor", 0))
        if items[first + PAGE_SIZE :]:
            query = "&".join(f"{key}={value}" for key, value in (self.query | {"cursor": first + PAGE_SIZE}).items())
            self.extra["Link"] = f'<{self.hub.url}{urlsplit(self.path).path}?{query}>; rel="next"'
        return json.dumps(items[first : first + PAGE_SIZE]).encode()

    @route("GET", API + "(?:/revision/([^/]+))?")
    def info(self, name, revision):
        repository = self.repository(name)
        commit = repository.resolve(revision or "main")
        siblings = [{"rfilename": path} for path in repository.commits[commit][1]]
        access = {"private": repository.is_private, "gated": repository.is_gated and "auto"}
        return {"id": repository.name, "sha": commit, "siblings": siblings} | access

    @route("GET", API + "/tree/([^/]+)(?:/(.+))?")
    def tree(self, name, revision, folder):
        repository, prefix, entries = self.repository(name), f"{folder}/" * bool(folder), {}
        for path, data in sorted(repository.commits[repository.resolve(revision)][1].items()):
            if not path.startswith(prefix):
                continue
            first, slash, _ = path.removeprefix(prefix).partition("/")
            if slash:
                entries[prefix + first] = {"type": "directory", "oid": git_id(first.encode()), "size": 0}
            if not slash or self.query.get("recursive", "").lower() == "true":
                entries[path] = {"type": "file", "oid": git_id(data), "size": len(data)}
                if is_large(path, len(data)):
                    lfs = {"oid": sha256(data), "size": len(data), "pointerSize": len(pointer(data))}
                    entries[path] |= {"oid": git_id(pointer(data)), "lfs": lfs}
        if not entries:
            raise Refusal(404, f"{folder} does not exist on {revision}", "EntryNotFound")
        return self.page_of([entry | {"path": path} for path, entry in entries.items()])

    @route("GET", API + "/refs")
    def refs(self, name):
        repository = self.repository(name)
        # As on the Hub, a tag is an object with an id of its own.
        tags = [
            {"name": tag, "ref": f"refs/tags/{tag}", "targetCommit": git_id(f"{tag} {commit}".encode())}
            for tag, commit in repository.tags.items()
        ]
        main = {"name": "main", "ref": "refs/heads/main", "targetCommit": repository.head}
        return {"branches": [main], "converts": [], "tags": tags, "pullRequests": []}

    @route("GET", API + "/commits/main")
    def commits(self, name):
        common = {"authors": [], "date": "2026-01-01T00:00:00.000Z", "message": ""}
        commits = reversed(self.repository(name).commits.items())
        return self.page_of([{"id": commit, "title": title} | common for commit, (title, _) in commits])

    @route("GET", r"/datasets/([^/]+/[^/]+)/resolve/([^/]+)/(.+)")
    def download(self, name, revision, path):
        repository = self.repository(name)
        if repository.is_gated and not self.is_logged_in and path != "README.md":
            raise Refusal(401, f"Access to dataset {name} is restricted.", "GatedRepo")
        commit = repository.resolve(revision)
        if (data := repository.commits[commit][1].get(path)) is None:
            raise Refusal(404, "Entry not found", "EntryNotFound")
        self.extra = {"X-Repo-Commit": commit, "ETag": f'"{git_id(data)}"'}
        if is_large(path, len(data)):
            self.extra |= {"X-Linked-Etag": f'"{sha256(data)}"', "X-Linked-Size": len(data)}
        self.hub.downloads += [path] * (self.command == "GET")
        return data

    @route("POST", "/api/repos/create")
    def create(self):
        asked = json.loads(self.body)
        name = f"{asked['organization']}/{asked['name']}"
        if not self.is_logged_in:
            raise Refusal(401, "Invalid username or password.")
        if name.lower() in self.hub.repositories:
            raise Refusal(409, "You already created this dataset repo")
        self.hub.create(name, is_private=asked.get("visibility") == "private" or bool(asked.get("private")))
        return {"url": f"{self.hub.url}/datasets/{name}"}

    @route("PUT", API + "/settings")
    def settings(self, name):
        self.repository(name).is_private = json.loads(self.body)["visibility"] == "private"

    @route("POST", "/api/validate-yaml")
    def validate_card(self):
        front = re.match(r"---\n(.*?)\n---\n", json.loads(self.body)["content"], re.DOTALL)
        keys = yaml.safe_load(front[1]) if front else {}
        if keys.get("license", "other") not in LICENSES or not re.fullmatch(
            "[a-z0-9.-]+", keys.get("license_name", "a")
        ):
            raise Refusal(400, "The licence is not one that a card may name")

    @route("POST", API + "/preupload/main")
    def upload_modes(self, name):
        self.repository(name)
        files = json.loads(self.body)["files"]
        modes = {file["path"]: "lfs" if is_large(file["path"], file["size"]) else "regular" for file in files}
        return {"files": [{"path": path, "uploadMode": mode, "shouldIgnore": False} for path, mode in modes.items()]}

    @route("POST", r"/datasets/([^/]+/[^/]+)\.git/info/lfs/objects/batch")
    def large_files(self, name):
        self.repository(name)
        objects = json.loads(self.body)["objects"]
        for wanted in (each for each in objects if each["oid"] not in self.hub.objects):
            wanted["actions"] = {"upload": {"href": f"{self.hub.url}/storage/{wanted['oid']}"}}
        return {"transfer": "basic", "objects": objects}

    @route("PUT", "/storage/([0-9a-f]{64})")
    def store(self, digest):
        if sha256(self.body) != digest:
            raise Refusal(400, "The file does not have its hash")
        self.hub.objects[digest] = self.body
        self.hub.uploads.append(digest)

    @route("POST", API + "/commit/main")
    def commit(self, name):
        repository = self.repository(name)
        (_, header), *changes = ((line["key"], line["value"]) for line in map(json.loads, self.body.splitlines()))
        if header.get("parentCommit", repository.head) != repository.head:
            raise Refusal(412, "A commit has happened since. Please refresh and try again.")
        files = dict(repository.files)
        for kind, change in changes:
            if kind == "deletedFile":
                del files[change["path"]]
            else:
                is_stored = kind == "lfsFile"
                files[change["path"]] = (
                    self.hub.objects[change["oid"]] if is_stored else base64.b64decode(change["content"])
                )
        commit = repository.commit(files, header["summary"])
        return {"commitOid": commit, "commitUrl": f"{self.hub.url}/datasets/{name}/commit/{commit}"}

    @route("POST", API + "/tag/([^/]+)")
    def add_tag(self, name, revision):
        repository, tag = self.repository(name), json.loads(self.body)["tag"]
        if tag in repository.tags:
            raise Refusal(409, "Tag reference exists already")
        repository.tags[tag] = repository.resolve(revision)

    @route("DELETE", API + "/tag/([^/]+)")
    def delete_tag(self, name, tag):
        (repository := self.repository(name)).resolve(tag)
        del repository.tags[tag]


@contextmanager
def local_hub():
    """Serve an empty Hub, with this process and those that it starts pointed at it and logged in."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.hub = Hub(f"http://127.0.0.1:{server.server_port}")
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            with server.hub.reached_here():
                yield server.hub
        finally:
            server.shutdown()
