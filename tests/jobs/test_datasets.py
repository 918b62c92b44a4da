"""A job from its dataset, chosen or uploaded, to the corrected one."""

import io
import json
import shutil
import stat
import tarfile
import zipfile
from pathlib import Path

import httpx
import pytest
from typer.testing import CliRunner

from reground import Client, Run
from reground.cli import app
from reground.jobs import archives
from reground_core.datasets import open_dataset
from reground_core.errors import InputError, LimitError
from tests.datasets.samples import put
from tests.runs.scenes import CLASSES, coco, editing, labels, read, sam, sheet, striped
from tests.web.scenes import serving


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("server")
    coco(home / "data/stripes", 8, changes={0: {"category_id": 2}})
    sam(home / "data/masks", home / "data/photos")
    for name in ("empty", "../private"):
        (home / "data" / name).mkdir()
    (home / "data/link").symlink_to(home / "private")
    return home


@pytest.fixture(scope="module")
def url(home):
    with serving("serve", "--port", 0, cwd=home, REGROUND_DATA_DIR="data", REGROUND_CACHE_DIR=home / "cache") as url:
        yield url


@pytest.fixture
def client(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Client(url) as client:
        yield client


def reground(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def test_the_data_folder_is_listed_and_cannot_be_left(url):
    assert httpx.get(f"{url}/data").json()["folders"] == ["empty", "masks", "photos", "stripes"]
    listed = httpx.get(f"{url}/data?path=stripes").json()
    assert (listed["folders"], listed["files"]) == (["images"], ["annotations.json"])
    for path in ("..", "link", "upload:..", "stripes/annotations.json"):
        assert httpx.get(f"{url}/data", params={"path": path}).is_client_error


def test_a_preview_tells_what_is_there(client):
    seen = client.preview("audit", "stripes", classes="red, green", limit=2)
    assert (seen.refusal, seen.format, seen.images, seen.regions) == (None, "coco", 2, 8)
    assert seen.classes == {"green": 3, "blue": 2, "yellow": 2, "red": 1}
    assert seen.run_classes == "2 classes: red, green" and "outside the class list" in seen.caveats[1]


@pytest.mark.parametrize(
    ("kind", "dataset", "options", "refusal"),
    [
        ("audit", "nowhere", {}, "dataset: there is no file or folder nowhere"),
        ("audit", "stripes", {"images": "empty"}, "images: the folder empty holds none of the images"),
        ("audit", "stripes", {"method": "one-shot"}, "method: an audit needs the verifier"),
        ("audit", "stripes", {"classes": "cat, dog"}, "classes: none of the classes is a class of stripes"),
        ("audit", "stripes", {"split": "val"}, "split: "),
        ("audit", "masks", {"images": "photos"}, "kind: masks has no labels"),
        ("label", "stripes", {"examples": ["link"]}, "examples: link is outside the data folder"),
        ("label", "stripes", {"examples": ["stripes"], "classes": "cat"}, "examples: none of the classes"),
    ],
)
def test_a_job_that_cannot_work_is_refused_with_the_field_at_fault(client, kind, dataset, options, refusal):
    with pytest.raises(InputError, match=f"^{refusal}"):
        client.submit(kind, dataset, **options)


def test_from_an_upload_to_the_corrected_dataset(client, url, home):
    sam("mine/masks", "mine/images")
    path = client.upload(shutil.make_archive("my masks", "zip", ".", "mine"))
    options = {"images": f"{path}/mine/images", "examples": ["stripes"], "precision": 0.9, "name": "Monday"}
    job = client.wait(client.submit("label", f"{path}/mine/masks", **options).id)
    assert (job.state, job.name, job.resume, job.summary["proof"]["precision"]) == ("done", "Monday", None, 0.9)
    run = Run.open(home / "runs" / job.id)
    for line, name in zip(list(run.lines())[:4], CLASSES, strict=True):
        run.decide(line["image"], line["region_id"], name)
    assert client.job(job.id).summary["decided"] == 4 == sum("review" in line for line in client.results(job.id))

    with pytest.raises(InputError, match="still unnamed: 4 regions"):
        client.export(job.id, "train", format="yolo")
    said = reground("export", job.id, "--server", url, "--format", "yolo", "--unnamed", "skip-images", "--out", "train")
    assert "Wrote train: 4 decided by people" in said and len(sheet("train.changes.csv")) == 8
    [entry] = open_dataset("train").entries
    assert entry.path.read_bytes() == Path("mine/images/0.png").read_bytes() and len(entry.annotations) == 4
    client.export(job.id, "one.json", format="coco", unnamed="drop")
    assert labels("one.json") == CLASSES
    assert client.export(job.id, "lines.jsonl").regions["lines"] == 8
    with pytest.raises(InputError, match="exists already"):
        client.export(job.id, "one.json", format="coco", unnamed="drop")
    assert httpx.delete(f"{url}/uploads/{path.removeprefix('upload:')}").status_code == 409


def test_an_uploads_paths_stay_in_its_folder(client, url, home):
    coco("inside", 1)
    with editing("inside/annotations.json") as document:
        document["images"][0]["file_name"] = str(home / "data/stripes/images/1.png")
    path = client.upload(shutil.make_archive("inside", "gztar", "inside"))
    assert client.preview("audit", path).refusal.startswith("images: ")
    assert "outside" in client.preview("audit", f"{path}/../../../data/stripes").refusal
    assert httpx.delete(f"{url}/uploads/{path.removeprefix('upload:')}").status_code == 204
    assert path not in httpx.get(f"{url}/uploads").json()["paths"]


def test_an_upload_is_unpacked_only_when_it_is_whole(url, tmp_path):
    content = zip_of(tmp_path / "a.zip", "a").read_bytes()
    assert httpx.post(f"{url}/uploads", json={"name": "a.zip", "bytes": 10**11}).status_code == 413
    upload = f"{url}/uploads/" + httpx.post(f"{url}/uploads", json={"name": "../a", "bytes": len(content)}).json()["id"]

    def send(start, piece):
        return httpx.put(upload, params={"offset": start}, content=piece).status_code

    assert [send(9, content[9:]), send(0, content[:9]), send(0, content[:9]), send(9, content)] == [422, 204, 204, 413]
    assert "only 9 bytes" in httpx.post(f"{upload}/unpack").text
    assert send(9, content[9:]) == 204 and httpx.post(f"{upload}/unpack").is_success


def test_resume_is_offered_only_where_it_helps(client, home):
    dataset = coco(home / "data/stripes/.weekly", 3, changes={1: {"bbox": [900, 900, 5, 5]}})
    job = client.wait(client.submit("audit", "stripes/.weekly", limit=2).id)
    assert (job.failed, job.resume, job.limit, job.method) == (1, None, 2, "ranked")
    assert job.caveats[0].startswith("1 region failed") and "Limited to the first 2 images" in job.caveats[1]
    put(dataset.with_name("notes.md"), "nothing of the dataset")
    assert client.job(job.id).resume is None
    put(dataset.parent / "images/1.png", striped(77))
    assert client.job(job.id).resume == "changed"
    client.resume(job.id)
    assert client.wait(job.id).resume is None


def test_a_servers_results_replace_only_earlier_ones(client, url):
    for _ in range(2):
        said = reground("audit", "stripes", "--server", url, "--out", "audit")
    assert "1 looks wrong" in said and read("audit/summary.json")["suspects"] == 1
    for name in ("summary.json", "results.jsonl", "suspects.csv"):
        put(Path(f"own-{name}", name), json.dumps({"kind": "mine"}))
        with pytest.raises(InputError, match="choose another --out"):
            reground("follow", client.jobs()[0].id, "--server", url, "--out", f"own-{name}")
        assert read(Path(f"own-{name}", name)) == {"kind": "mine"}


def zip_of(file, *names, mode=0):
    with zipfile.ZipFile(file, "w") as archive:
        for name in names:
            info = zipfile.ZipInfo(name)
            info.external_attr = mode << 16
            archive.writestr(info, "text")
    return file


@pytest.mark.parametrize(
    ("names", "mode", "cause"),
    [
        (["../a"], 0, "outside its folder"),
        (["a\\..\\..\\b"], 0, "outside its folder"),
        (["/a"], 0, "outside its folder"),
        (["C:/a"], 0, "outside its folder"),
        (["a"], stat.S_IFLNK, "is a link"),
        (["a", "./a"], 0, "twice"),
        (["a/" * 40 + "b"], 0, "limit of 30 folders"),
    ],
)
def test_an_archive_that_would_leave_its_folder_is_refused(tmp_path, names, mode, cause):
    with pytest.raises(InputError, match=cause):
        archives.unpack(zip_of(tmp_path / "a.zip", *names, mode=mode), tmp_path / "out")
    assert {path.name for path in tmp_path.iterdir()} == {"a.zip", "out"}


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE])
def test_a_tar_archive_holds_only_files(tmp_path, kind):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        info = tarfile.TarInfo("a")
        info.type, info.linkname = kind, "../b"
        archive.addfile(info, io.BytesIO())
    with pytest.raises(InputError, match="is a link or a device"):
        archives.unpack(tmp_path / "a.tar", tmp_path / "out")


def test_archives_as_people_make_them_and_their_limits(tmp_path, monkeypatch):
    file = zip_of(tmp_path / "a.zip", "set\\images\\한.png", "__MACOSX/set/._a", "set/a..b")
    archives.unpack(file, out := tmp_path / "out")
    assert {str(path.relative_to(out)) for path in out.rglob("*.*")} == {"set/images/한.png", "set/a..b"}
    for limit in ("UNPACKED_BYTES", "MEMBERS"):
        with monkeypatch.context() as patched, pytest.raises(LimitError, match="over the limit"):
            patched.setattr(archives, limit, 2)
            archives.unpack(file, tmp_path / limit)
    file.write_bytes(file.read_bytes()[:-30])
    with pytest.raises(InputError, match="not a whole zip or tar archive"):
        archives.unpack(file, tmp_path / "cut")
