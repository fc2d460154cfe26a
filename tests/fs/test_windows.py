"""What only Windows can show. CI runs it under Wine."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from systems import ON_WINDOWS

import lsmkv
from lsmkv.fs.host import system

pytestmark = pytest.mark.skipif(not ON_WINDOWS, reason="needs Windows")
COMMAND = [sys.executable, "-m", "lsmkv"]
ROOT = Path(lsmkv.__file__).parent.parent


def test_a_replace_waits_for_a_scanner_that_has_the_manifest_open(db, tmp_path):
    db[1] = 1
    with open(tmp_path / "db" / "MANIFEST", "rb") as scanned:
        threading.Timer(0.2, scanned.close).start()
        db.flush()
        assert scanned.closed


def test_a_replace_gives_up_in_the_end_and_loses_nothing(db, open_store, tmp_path, monkeypatch):
    db[1] = 1
    monkeypatch.setattr(system, "PATIENCE_SECONDS", 0.05)
    with open(tmp_path / "db" / "MANIFEST", "rb"), pytest.raises(PermissionError):
        db.flush()
    db.close()
    assert open_store()[1] == 1


@pytest.mark.parametrize("shared", [False, True])
def test_an_open_store_cannot_be_moved_and_a_closed_one_can_be_deleted(
    open_store, tmp_path, shared
):
    db = open_store(shared=shared)
    db[1] = 1
    db.flush()
    reader = open_store(readonly=True)
    assert reader[1] == 1
    db.close()
    with pytest.raises(PermissionError):
        os.rename(tmp_path / "db", tmp_path / "moved")
    reader.close()
    shutil.rmtree(tmp_path / "db")


def test_the_tables_of_a_reader_go_once_it_has_closed(db, open_store, tmp_path):
    db[1] = 1
    db.flush()
    with open_store(readonly=True) as reader:
        db[1] = 2
        db.compact()
        assert reader[1] == 1 and len(list(tmp_path.glob("db/*.sst"))) == 2
    db.close()
    assert len(list(tmp_path.glob("db/*.sst"))) == 1


def test_a_long_path_is_given_in_the_form_that_has_no_limit(tmp_path, monkeypatch):
    opened, real_open = [], os.open
    monkeypatch.setattr(os, "open", lambda p, *rest: opened.append(p) or real_open(p, *rest))
    with lsmkv.open(tmp_path.joinpath(*["long" * 20] * 4)) as db:
        db[1] = 1
    assert opened and all(path.startswith("\\\\?\\") for path in opened)
    assert system.native_path(r"\\server\share\db") == r"\\?\UNC\server\share\db"


def test_a_drive_with_two_slashes_is_no_url(tmp_path):
    with lsmkv.open(tmp_path.as_posix().replace(":/", "://")) as db:
        db[1] = 1
    assert (tmp_path / "MANIFEST").exists()


def test_a_pipe_gets_the_bytes_that_it_gets_on_any_system(db, tmp_path):
    db.update({"text": "Zoë →\n東京", "bytes": b"\n\r\n\x1a\xff"})
    for key, expected in [("text", "Zoë →\n東京\n".encode()), ("bytes", db["bytes"])]:
        assert (
            subprocess.check_output([*COMMAND, "get", tmp_path / "db", key], cwd=ROOT) == expected
        )
