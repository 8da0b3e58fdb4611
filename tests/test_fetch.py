"""`fetch` against a server on loopback that answers as the hosts' own clients expect."""

import hashlib
import json
import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from neurolit.core.errors import InputError
from neurolit.datasets.download import fetch
from neurolit.datasets.releases import load_release, matches_any

EEG = "sub-01/ses-day1/eeg/sub-01_ses-day1_task-audio_eeg.eeg"


class Host(BaseHTTPRequestHandler):
    def do_POST(self):
        query = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["query"]
        if 'snapshot(datasetId: "ds008834", tag: "1.0.4")' not in query:
            return self.answer({"errors": [{"message": "No such snapshot"}], "data": None})
        files = [
            {"filename": name, "urls": [self.link(name)], "size": len(content)}
            for name, content in self.server.files.items()
        ]
        return self.answer({"data": {"snapshot": {"files": files}}})

    def do_GET(self):
        path, query = unquote(urlsplit(self.path).path), urlsplit(self.path).query
        if path == "/api/datasets/pnpl/LibriBrain/tree/main":
            first, *rest = [self.hub_entry(*item) for item in self.server.files.items()]
            if query == "recursive=true":
                return self.answer([first], Link=f'<{self.server.url}{path}?cursor=1>; rel="next"')
            return self.answer([{"type": "directory", "path": "Sherlock1"}, *rest])
        if path.startswith("/nodes/"):
            _, _, node, _, _, folder = path.split("/", 5)
            return self.osf_folder(node, folder, int(query[5:] if "page=" in query else 0))
        return self.send_file(path.removeprefix("/files/").split("/resolve/main/")[-1])

    do_HEAD = do_GET

    def link(self, name):
        return f"{self.server.url}/files/{name}"

    def hub_entry(self, name, content):
        blob = hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()
        entry = {"type": "file", "path": name, "size": len(content), "oid": blob}
        large = {"oid": hashlib.sha256(content).hexdigest(), "size": len(content), "pointerSize": 1}
        return entry | ({} if name.endswith(".tsv") else {"lfs": large})

    def osf_folder(self, node, folder, page):
        if node not in ("ag3kj", "u5327"):
            return self.send_error(404)
        self.server.opened.append(folder)
        held = [n for n in self.server.files if n.startswith("sub-") == (node == "u5327")]
        inside = [name.removeprefix(folder) for name in held if name.startswith(folder)]
        names = sorted({folder + "".join(name.partition("/")[:2]) for name in inside})
        base, name = f"{self.server.url}/nodes/{node}/files/osfstorage/", names[page]
        content = self.server.files.get(name, b"")
        facts = {"kind": "folder" if name.endswith("/") else "file", "size": len(content)}
        facts |= {"materialized_path": f"/{name}"}
        facts |= {"extra": {"hashes": {"md5": hashlib.md5(content).hexdigest()}}}
        entry = {"attributes": facts, "links": {"download": self.link(name)}}
        entry["relationships"] = {"files": {"links": {"related": {"href": base + name}}}}
        following = f"{base}{folder}?page={page + 1}" if page + 1 < len(names) else None
        return self.answer({"data": [entry], "links": {"next": following}})

    def send_file(self, name):
        server, wanted = self.server, self.headers.get("Range", "")
        server.asked.append((name, wanted))
        if name == EEG and server.troubles:
            return self.send_error(server.troubles.pop(0))
        if name in server.gone:
            return self.send_error(404)
        content, start = server.files[name], int(wanted[6:-1] or 0) if server.resumes else 0
        body = (content[::-1] if name in server.damaged else content)[start:]
        self.send_response(206 if start else 200)
        self.send_header("ETag", f'"{hashlib.md5(content).hexdigest()}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return self.wfile.write(body[: server.cuts.pop(0) if name == EEG and server.cuts else None])

    def answer(self, value, **headers):
        self.send_response(200)
        for name, text in headers.items():
            self.send_header(name, text)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode() * (self.command != "HEAD"))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    resolve, strangers = socket.getaddrinfo, []

    def only_loopback(host, *rest, **options):
        if host != "127.0.0.1":
            strangers.append(host)
            raise OSError("These tests reach no other machine.")
        return resolve(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    monkeypatch.setenv("no_proxy", "*")
    with ThreadingHTTPServer(("127.0.0.1", 0), Host) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.files = {
            "stimuli/audio/story-01.mp3": os.urandom(1000),
            "derivatives/preproc_8hz/sub-01/ses-day1/eeg/story01_eeg.npz": b"not needed",
            EEG: os.urandom(1_500_000),
            EEG.replace("sub-01", "sub-02"): os.urandom(2000),
        }
        server.asked, server.opened, server.cuts, server.damaged, server.gone = [], [], [], [], []
        server.resumes, server.troubles = True, []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
    assert not strangers


@pytest.fixture
def get(server, tmp_path):
    """Fetch a built-in release from the local server, and return the files that are then on disk."""

    def get(name="pkueeg2025", extra="", **options):
        manifest, root = tmp_path / "local.toml", tmp_path / "data"
        manifest.write_text(f'base = "{name}"\n[download]\nurl = "{server.url}"\n{extra}')
        server.asked.clear()
        assert fetch(manifest, root, **options) == root
        paths = [path for path in root.rglob("[!.]*") if path.is_file()]
        return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}

    return get


def needed(server):
    return {name: content for name, content in server.files.items() if "preproc" not in name}


def test_only_needed_files_after_stating_the_size(server, get, capsys):
    assert get(dry_run=True) == {} and not server.asked
    assert "To download: 1.5 MB in 3 of 3 files" in capsys.readouterr().err
    assert set(get(subjects=["sub-02"])) == set(needed(server)) - {EEG}
    assert get() == needed(server) and server.asked == [(EEG, "")]
    assert get(subjects=["2"]) == needed(server)
    with pytest.raises(InputError, match="unknown listener '26'"):
        get(subjects=["26"])


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503, 504, 522, 524])
def test_a_passing_trouble_is_tried_again(server, get, status):
    server.troubles = [status]
    assert get() == needed(server) and not server.troubles


def test_a_cut_connection_is_taken_up_where_it_broke(server, get):
    server.cuts = [2**18, 2**18]
    assert get() == needed(server)
    ranges = [wanted for name, wanted in server.asked if name == EEG]
    assert ranges == ["", f"bytes={2**18}-", f"bytes={2**19}-"]


@pytest.mark.parametrize("resumes", [True, False])
def test_a_stopped_download_carries_on_next_time(server, get, tmp_path, resumes):
    server.cuts, server.resumes = [2**18, 0, 0], resumes
    with pytest.raises(InputError, match="Run fetch again to carry on"):
        get()
    assert not (tmp_path / "data" / EEG).exists()
    (tmp_path / f"data/{EEG}.part").write_bytes(server.files[EEG][:1000])
    assert get() == needed(server) and server.asked[0] == (EEG, "bytes=1000-")


def test_a_wrong_checksum_leaves_no_file_and_stops_no_other(server, get, tmp_path):
    server.damaged, server.gone = [EEG], ["stimuli/audio/story-01.mp3"]
    with pytest.raises(
        InputError, match=r"(?s)mp3: the host answered 404.*eeg: its size or checksum"
    ):
        get()
    assert [path.name[:6] for path in tmp_path.glob("data/*/*/eeg/*")] == ["sub-02"]


def test_a_file_that_is_there_is_checked_against_the_manifest(server, get, tmp_path):
    checksum = hashlib.sha256(server.files[EEG]).hexdigest()
    (tmp_path / "sums.tsv").write_text(f"path\tchecksum\n{EEG}\tsha256:{checksum}\n")
    extra = 'checksums = "sums.tsv"'
    assert get(extra=extra) == get(extra=extra) == needed(server) and not server.asked

    (tmp_path / "data" / EEG).write_bytes(edited := server.files[EEG][::-1])
    assert get(extra=extra) == needed(server) | {f"{EEG}.old": edited}

    (tmp_path / "data" / EEG).unlink()
    server.files[EEG] = edited  # the host's own ETag now agrees with the wrong content
    with pytest.raises(InputError, match="checksum is wrong"):
        get(extra=extra)


def test_a_listed_name_stays_inside_the_folder(server, get, tmp_path):
    server.files["stimuli/audio/../../../outside.mp3"] = b"sound"
    with pytest.raises(InputError, match="outside the folder"):
        get()
    assert [path.name for path in tmp_path.iterdir()] == ["local.toml"]


def test_a_hosts_refusal_is_reported(get):
    with pytest.raises(InputError, match="No such snapshot"):
        get(extra='version = "9"')


def test_osf_parts_merge_into_one_tree(server, get):
    wanted = [
        "stimuli/audio/lw1_0.wav",
        "stimuli/audio/lw1_1.wav",
        "sub-02/ses-0/meg/sub-02_meg.con",
    ]
    others = [
        "stimuli/audio/lw1.wav",
        "sub-01/ses-0/meg/sub-01_meg.con",
        "sub-02/ses-0/anat/T1w.nii",
    ]
    server.files = {name: name.encode() for name in wanted + others}
    assert get("meg-masc", subjects="02") == {name: name.encode() for name in wanted}
    assert not any("sub-01" in folder or "anat" in folder for folder in server.opened)


def test_hugging_face(server, get):
    stem = (
        "derivatives/serialised/sub-0_ses-8_task-Sherlock{}_run-1_proc-bads+headpos+sss+notch+bp+ds"
    )
    wanted = [f"Sherlock1/{stem.format(1)}_meg.h5", "Sherlock1/derivatives/events/sub-0_events.tsv"]
    others = [f"Sherlock4/{stem.format(4)}_meg.h5", "Sherlock1/sub-0/ses-8/meg/sub-0_meg.fif"]
    server.files, server.damaged = {name: name.encode() for name in wanted + others}, wanted
    with pytest.raises(InputError, match="2 problems"):
        get("libribrain")
    server.damaged = []
    assert get("libribrain") == {name: name.encode() for name in wanted}


def test_the_shipped_checksums_of_etard2019_are_enforced(server, get, real_data):
    source = load_release("etard2019").download
    real = {path.name: path for path in (real_data / "etard2019").rglob("*_clean_*")}
    lines = Path(source.checksums).read_text().splitlines()
    names = [line.split("\t")[0] for line in lines if "YH03_clean_3" in line]
    server.files = {name: real[name.split("/")[-1]].read_bytes() for name in names}
    extra = 'include = ["*YH03_clean_3*"]'
    server.url += "/files"
    assert get("etard2019", extra) == server.files and len(names) == 2


@pytest.mark.parametrize(
    ("name", "recordings", "gigabytes"), [("smn4lang", 715, 323), ("broderick2018", 380, 20)]
)
def test_what_is_needed_of_the_real_file_lists(real_data, name, recordings, gigabytes):
    source = load_release(name).download
    rows = [
        line.split("\t")
        for line in (real_data / f"layouts/{name}/files.tsv").read_text().splitlines()
    ]
    sizes = {
        path: int(size)
        for path, size, *_ in rows[1:]
        if matches_any(path, source.include) and not matches_any(path, source.skip)
    }
    assert sum(path.endswith((".fif", ".eeg")) for path in sizes) == recordings
    assert sum(sizes.values()) / 1e9 == pytest.approx(gigabytes, abs=1)
