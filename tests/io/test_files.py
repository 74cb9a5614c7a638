"""Saving and loading."""

import dataclasses
import datetime as dt
import io
import json
import os
import pickle
import re
import subprocess
import sys
import warnings
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from saved_kinds import FOLDER, KINDS, LATENT_WITH_ROWS, TABLE, WITH_ROWS, readings

import credibly as cr
from credibly.io import archive
from credibly.io.records import RECORDS

FIXTURES = sorted(FOLDER.glob("*/*.credibly"))
CURRENT = FOLDER / f"format-{archive.VERSION}"


@pytest.fixture(scope="module")
def results():
    with warnings.catch_warnings(action="ignore", category=cr.CrediblyWarning):
        return {kind: make() for kind, make in KINDS.items()}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.credibly"


def test_a_new_process_reads_the_same_bits(results, tmp_path):
    for kind, result in results.items():
        result.save(tmp_path / kind)
    code = """if True:
        import json, sys, credibly as cr
        from saved_kinds import KINDS, readings
        loaded = {kind: cr.load(f"{sys.argv[1]}/{kind}") for kind in KINDS}
        print(json.dumps([[readings(r), getattr(r, "summary", str)()] for r in loaded.values()]))
        assert "formulaic" not in sys.modules
    """
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path], cwd=FOLDER.parent)
    for found, result in zip(json.loads(printed), results.values(), strict=True):
        assert json.dumps(found) == json.dumps(
            [readings(result), getattr(result, "summary", str)()]
        )


@pytest.mark.parametrize("shape", [(200, 3), (200, 12), (60_000, 3), (60_000, 12)])
def test_an_exact_posterior_is_solved_again_to_the_same_bits(path, rng, shape):
    X = rng.normal(size=shape)
    post = cr.posterior(X, X.sum(axis=1) + rng.normal(size=len(X)))
    post.save(path)
    assert_array_equal(cr.load(path).mean, post.mean)


@pytest.mark.parametrize("kind", KINDS)
def test_results_pickle_to_the_same_bits(results, kind):
    result = results[kind]
    assert json.dumps(readings(pickle.loads(pickle.dumps(result)))) == json.dumps(readings(result))


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_files_of_every_released_format_open(fixture):
    names, expected = json.loads((fixture.parent / "expected.json").read_text())[fixture.stem]
    result = cr.load(fixture)
    found_names, found = readings(result)
    assert found_names == names
    for name, values in expected.items():
        assert_allclose(found[name], values, rtol=1e-8, atol=1e-12)
    if fixture.stem in WITH_ROWS:
        assert len(result.plot.residuals().collections[0].get_offsets()) == result.n_rows
    if fixture.stem in LATENT_WITH_ROWS:
        assert result.probabilities().sum() == pytest.approx(len(TABLE["y"]))


def documented_records():
    """From the manual's tables: each record, and its fields in order."""
    found, names, page = (
        {},
        [],
        (FOLDER.parents[1] / "docs" / "reference" / "files.md").read_text("utf-8"),
    )
    for line in page.partition("### Records")[2].partition("\n## ")[0].splitlines():
        if line.startswith(("| `", "| |")):
            records, fields = (re.findall("`(.*?)`", cell) for cell in line.split("|")[1:3])
            names = records or names
            for name in names:
                found.setdefault(name, set()).update(fields)
    return found


def test_the_manual_and_the_fixtures_have_every_record():
    text = "".join(
        zipfile.ZipFile(one).read("credibly.json").decode() for one in CURRENT.glob("*.credibly")
    )
    cr.load(CURRENT / "exact.credibly")
    assert documented_records() == {name: set(one.fields) for name, one in RECORDS.items()}
    assert [name for name in RECORDS if f'"type": "{name}"' not in text] == []


def test_renaming_a_class_changes_no_file(results, path):
    def documents():
        for result in results.values():
            result.save(path)
            yield zipfile.ZipFile(path).read("credibly.json")

    before = list(documents())
    kinds = [one.kind for one in RECORDS.values() if dataclasses.is_dataclass(one.kind)]
    names = {kind: kind.__name__ for kind in kinds if kind.__name__ not in dir(cr)}
    try:
        for kind in names:
            kind.__name__ = "Renamed"
        assert list(documents()) == before
    finally:
        for kind, name in names.items():
            kind.__name__ = name


@pytest.mark.parametrize("kind", ["exact", "sampled"])
def test_a_format_1_posterior_is_whole(results, kind):
    old, new = cr.load(FOLDER / "format-1" / f"{kind}.credibly"), results[kind]
    again = KINDS[kind](prior=old.prior, draws=2000)
    assert (
        old.summary()
        == zipfile.ZipFile(FOLDER / "format-1" / f"{kind}.credibly")
        .read("summary.txt")
        .decode()
        .strip()
    )
    assert_allclose(old.map, again.map, rtol=1e-6)
    assert old.update(TABLE).n_rows == 2 * new.n_rows
    assert old.simulate(seed=0).shape == (200, new.n_rows)


def test_an_exact_posterior_updates_and_draws_after_loading(results, path):
    post = results["exact"]
    post.save(path)
    loaded = cr.load(path)
    assert_array_equal(loaded.draws, post.draws)
    assert_array_equal(loaded.update(TABLE).interval(), post.update(TABLE).interval())
    assert loaded.prior == post.prior


@pytest.mark.parametrize(
    ("kind", "use"),
    [
        ("least_squares", lambda fit: fit.cooks_distance),
        ("logistic", lambda fit: fit.plot.calibration().lines[1].get_xydata()),
        ("exact", lambda post: post.loo().pointwise),
        ("sampled", lambda post: post.update(TABLE).mean),
        ("sampled", lambda post: post.map),
        ("laplace", lambda post: post.simulate(seed=0)),
    ],
)
def test_rows_are_stored_only_on_request(results, kind, use, path):
    results[kind].save(path)
    # A typical value of each column is kept, as the origin of its sums.
    assert sum(np.float64(v).tobytes() in path.read_bytes() for v in TABLE["<b>$x$"][1:]) <= 1
    with pytest.raises(cr.UndefinedError, match="rows=True"):
        use(cr.load(path))
    with pytest.raises(cr.UndefinedError, match="does not hold"):
        cr.load(path).save(path, rows=True)
    results[kind].save(path, rows=True)
    assert_array_equal(use(cr.load(path)), use(results[kind]))


def test_rows_of_a_large_frame_and_of_updates(rng, path):
    frame, y = pl.DataFrame(rng.normal(size=(50_000, 3))), rng.normal(size=50_000)
    y[3] = np.nan
    post = cr.posterior(frame, y, missing="drop").update(frame[:2], y[:2])
    post.save(path, rows=True)
    assert_allclose(cr.load(path).loo().pointwise, post.loo().pointwise, rtol=1e-13)


@pytest.mark.parametrize(
    "classes",
    [
        (False, True), (-1, 1), ("\ud800", "\uffff"), (Decimal(2), Decimal(3)),
        (dt.date(2020, 1, 1), dt.date(2021, 1, 1)),
        (dt.datetime(2020, 1, 1, 5), dt.datetime(2021, 1, 1)),
        (dt.timedelta(1), dt.timedelta(2, 3)),
    ],
    ids=ascii,
)  # fmt: skip
def test_classes_keep_their_type(classes, path):
    cr.fit(range(5), [classes[k] for k in (0, 1, 0, 1, 1)], family="binomial").save(path)
    assert ascii(cr.load(path).classes) == ascii(classes)


def test_a_class_that_is_a_time_in_nanoseconds_stays_a_time():
    y = np.array(["2020-01-01", "2021-01-01"], "M8[ns]")[[0, 1, 0, 1, 1]]
    classes = cr.fit(range(5), y, family="binomial").classes
    assert classes == (dt.datetime(2020, 1, 1), dt.datetime(2021, 1, 1))


def test_classes_of_another_type_are_saved_as_text(rng, path):
    x = rng.normal(size=40)
    frame = pd.DataFrame({"x": x, "y": pd.cut(x + rng.logistic(size=40), [-99, 0, 99])})
    post = cr.posterior("y ~ x", frame, family="binomial", method="laplace", seed=0)
    with pytest.warns(cr.CrediblyWarning, match="saved as the text"):
        post.save(path, rows=True)
    loaded = cr.load(path)
    assert loaded.classes == ("(-99, 0]", "(0, 99]")
    assert_array_equal(loaded.predict(frame), post.predict(frame))
    assert_array_equal(loaded.update(frame).mean, post.update(frame).mean)


def test_other_tools_can_read_the_names_and_the_arrays(results, path):
    results["least_squares"].save(path)
    with np.load(path, allow_pickle=False) as file:
        result = json.loads(file["credibly.json"])["result"]
        assert "<b>$x$" in result["model"]["statistics"]["schema"]["expansion"]["inputs"]
        assert "z`\"é'" in result["model"]["statistics"]["schema"]["expansion"]["inputs"]
        assert file["summary.txt"].decode().strip() == results["least_squares"].summary()
        line = file[result["solution"]["coefficients"]["value"]]
    assert_array_equal(line[:, 0], results["least_squares"].params)


@pytest.mark.skipif(os.name == "nt", reason="uses a POSIX limit on the size of files")
@pytest.mark.parametrize("room", [0, 100, 9000])
def test_a_save_that_runs_out_of_room_leaves_the_earlier_file(results, path, room):
    import resource

    results["exact"].save(path)
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(OSError, match=r"too large.*model\.credibly"):
            results["sampled"].save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


@pytest.mark.skipif(os.name == "nt", reason="uses POSIX permissions and links")
def test_saving_keeps_permissions_and_links(results, path):
    path.touch(0o600)
    (link := path.with_name("latest")).symlink_to(path)
    results["exact"].save(link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)
    assert cr.load(path).names == results["exact"].names
    with pytest.raises(cr.InputError, match="not a file"):
        results["exact"].save(path.parent)


def test_truncated_and_damaged_files(path):
    whole = (CURRENT / "exact.credibly").read_bytes()
    middle = whole.index(b"NUMPY") + 130
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    for data in flipped, whole[:-1], *(whole[:size] for size in range(2, len(whole), 499)):
        path.write_bytes(data)
        with pytest.raises(cr.FileError, match="cut short or damaged"):
            cr.load(path)


def test_foreign_files(results, path):
    np.savez(buffer := io.BytesIO(), a=[1])
    for data in pickle.dumps(results["exact"]), b"x,y\n1,2\n", buffer.getvalue():
        path.write_bytes(data)
        with pytest.raises(cr.FileError, match="not saved by credibly"):
            cr.load(path)
    path.write_bytes(b"")
    with pytest.raises(cr.FileError, match="is empty"):
        cr.load(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"version": 2', b'"version": 99', "format 99.*Upgrade"),
        (b'"text": "log(y)"', b"\"text\": \"open('marker', 'w')\"", r"cannot call open\("),
        (b'"text": "day"', b'"text": "day - day.mean()"', "cannot call"),
        (b'"text": "day"', b'"text": "other"', "damaged"),
        (b'"type": "sandwich"', b'"type": "os.system"', "damaged"),
        (b"'descr': '<f8'", b"'descr': '|O8'", "damaged"),
        (b"'shape': (", b"'shape': (99999999999, ", "damaged"),
        (b"", b"", "compresses"),
    ],
)
def test_edited_files(old, new, message, path, monkeypatch):
    monkeypatch.chdir(path.parent)
    method = zipfile.ZIP_STORED if old else zipfile.ZIP_DEFLATED
    with (
        zipfile.ZipFile(CURRENT / "least_squares.credibly") as source,
        zipfile.ZipFile(path, "w", method) as edited,
    ):
        for name in source.namelist():
            edited.writestr(name, source.read(name).replace(old, new))
    with pytest.raises(cr.FileError, match=message):
        cr.load(path)
    assert not Path("marker").exists()


def test_a_read_only_file_stays(results, path):
    path.write_bytes(b"mine")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        results["huber"].save(path)
    assert [one.read_bytes() for one in path.parent.iterdir()] == [b"mine"]


@pytest.mark.skipif(os.name != "posix" or os.geteuid(), reason="only root can give a file away")
def test_a_file_keeps_its_owner_and_its_folder_is_flushed(results, path, monkeypatch):
    path.touch()
    os.chown(path, 1234, 5678)
    flushed = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.append(os.fstat(descriptor).st_ino))
    results["huber"].save(path)
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)
    assert flushed == [path.stat().st_ino, path.parent.stat().st_ino]
