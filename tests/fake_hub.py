"""A fake Hugging Face Hub on the loopback address, with enough of its API for the real client to push and download."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import PurePosixPath
from urllib.parse import parse_qs, unquote, urlsplit

ROUTE = re.compile(r"/(?:api/(?:models|datasets)/|datasets/)?([^/]+/[^/]+)(?:/(\w+)/([^/]+)/?(.*))?")


def sha(content):
    return hashlib.sha1(content).hexdigest()


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def git_id(content):
    return sha(b"blob %d\0" % len(content) + content)


def is_large(name):
    """The Hub takes weights through LFS, whatever their size."""
    return name.endswith((".safetensors", ".pt", ".pth", ".bin"))


class FakeHub(ThreadingHTTPServer):
    """`repos` maps each repository to its files, and `uploaded` lists the name and content of every file received."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reset()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self):
        self.repos, self.public, self.requests, self.uploaded = {}, set(), [], []
        self.bytes_sent = 0
        self.storage, self.storage_names = {}, {}  # LFS objects by digest; they outlive the files that point at them
        self.fault = lambda path, body: None  # an HTTP status to answer with instead, or (content, status, headers)
        self.ignored = set()  # the files that a repository's .gitignore names, which the client leaves out

    def branch(self, repo, revision):
        """A branch other than main is kept as the repository `repo@branch`, and is found by name or by commit."""
        branches = [name for name in self.repos if name.startswith(f"{repo}@")]
        return next((name for name in branches if revision in (name.partition("@")[2], self.revision(name))), repo)

    def revision(self, repo):
        return sha(repr(sorted((name, sha(content)) for name, content in self.repos[repo].items())).encode())


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, content, status=200, **headers):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.server.bytes_sent += len(body)
            self.wfile.write(body)

    def answer(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hub.requests.append(path)
        if fault := hub.fault(path, body):
            content, status, headers = fault if isinstance(fault, tuple) else ({"error": "as arranged"}, fault, {})
            return self.reply(content, status, **headers)
        if "lfs" in path:
            return self.answer_lfs_request(path, body)
        if path.endswith("/refs"):
            repo = path.removeprefix("/api/models/").removesuffix("/refs")
            names = ["main", *(name.partition("@")[2] for name in hub.repos if name.startswith(f"{repo}@"))]
            branches = [{"name": name, "ref": f"refs/heads/{name}", "targetCommit": name} for name in names]
            return self.reply({"branches": branches, "tags": [], "converts": [], "pullRequests": []})
        if path == "/api/validate-yaml":
            return self.reply({"errors": [], "warnings": []})
        if path == "/api/repos/create":
            request = json.loads(body)
            repo = f"{request.get('organization') or 'user'}/{request['name']}"
            status = 409 if repo in hub.repos else 200
            if status == 200 and not (request.get("private") or request.get("visibility") == "private"):
                hub.public.add(repo)
            hub.repos.setdefault(repo, {})
            return self.reply({"url": f"{hub.url}/{repo}"}, status)
        route = ROUTE.fullmatch(urlsplit(self.path).path)
        repo, action, revision, name = map(unquote, route.groups("")) if route else [None] * 4
        if repo not in hub.repos:
            return self.reply({}, 404, X_Error_Code="RepoNotFound")
        return self.answer_repo_request(hub.branch(repo, revision), action, name, body)

    def answer_lfs_request(self, path, body):
        hub = self.server
        if path.endswith("/info/lfs/objects/batch"):
            objects = json.loads(body)["objects"]
            for wanted in objects:
                if wanted["oid"] not in hub.storage:
                    wanted["actions"] = {"upload": {"href": f"{hub.url}/lfs/{wanted['oid']}"}}
            return self.reply({"objects": objects})
        if self.command == "PUT":
            hub.storage[sha256(body)] = body
            return self.reply({})
        if path.endswith("/lfs-files/batch"):
            for digest in json.loads(body)["deletions"]["sha"]:
                del hub.storage[digest], hub.storage_names[digest]
            return self.reply({})
        same = {"oid": "0", "pushedAt": "2026-01-01T00:00:00.000Z", "size": 1}
        return self.reply([same | {"fileOid": oid, "filename": name} for oid, name in hub.storage_names.items()])

    def listing(self, files):
        folders = {str(parent) for name in files for parent in PurePosixPath(name).parents} - {"."}
        found = [{"type": "directory", "path": name, "size": 0, "oid": sha(name.encode())} for name in sorted(folders)]
        for name, content in files.items():
            found.append({"type": "file", "path": name, "size": len(content), "oid": git_id(content)})
            if is_large(name):
                found[-1]["lfs"] = {"oid": sha256(content), "size": len(content), "pointerSize": 130}
        return found

    def send_file(self, content, commit):
        headers = {"ETag": f'"{sha(content)}"', "X_Repo_Commit": commit}
        if not (byte_range := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))):
            return self.reply(content, **headers)
        first, last = byte_range.groups()
        part = content[int(first) : int(last) + 1]
        return self.reply(part, 206, Content_Range=f"bytes {first}-{last}/{len(content)}", **headers)

    def answer_repo_request(self, repo, action, name, body):
        hub, files = self.server, self.server.repos[repo]
        if action == "preupload":
            offered = json.loads(body)["files"]
            for file in offered:
                file["uploadMode"] = "lfs" if is_large(file["path"]) else "regular"
                file["shouldIgnore"] = file["path"] in hub.ignored
            return self.reply({"files": offered})
        if action == "commit":
            for line in map(json.loads, body.splitlines()):
                value = line["value"]
                if line["key"] == "header" and value.get("parentCommit") not in (None, hub.revision(repo)):
                    return self.reply({"error": "A commit has happened since"}, 412)
                if line["key"] in ("file", "lfsFile"):
                    large = line["key"] == "lfsFile"
                    files[value["path"]] = hub.storage[value["oid"]] if large else base64.b64decode(value["content"])
                    hub.uploaded.append((value["path"], files[value["path"]]))
                    if large:
                        hub.storage_names.setdefault(value["oid"], value["path"])
                elif line["key"] == "deletedFile":
                    del files[value["path"]]
            return self.reply(
                {"commitOid": hub.revision(repo), "commitUrl": f"{hub.url}/{repo}/commit/{hub.revision(repo)}"}
            )
        if action == "tree":
            prefix, deep = f"{name}/".lstrip("/"), "recursive=true" in self.path.lower()
            below = [entry for entry in self.listing(files) if entry["path"].startswith(prefix)]
            if name and not below:
                return self.reply({}, 404, X_Error_Code="EntryNotFound")
            return self.reply([entry for entry in below if deep or "/" not in entry["path"][len(prefix) :]])
        if action == "paths-info":
            return self.reply(
                [entry for entry in self.listing(files) if entry["path"] in parse_qs(body.decode())["paths"]]
            )
        if action == "resolve" and name not in files:
            return self.reply({}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=hub.revision(repo))
        if action == "resolve":
            return self.send_file(files[name], hub.revision(repo))
        siblings = [{"rfilename": name} for name in files]
        return self.reply(
            {"id": repo, "sha": hub.revision(repo), "private": repo not in hub.public, "siblings": siblings}
        )

    do_GET = do_HEAD = do_POST = do_PUT = answer
