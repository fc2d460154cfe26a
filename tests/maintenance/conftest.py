"""What the tests of backups share."""

import pytest


@pytest.fixture(params=["folder", "url"])
def place(request, tmp_path):
    if request.param == "folder":
        yield str(tmp_path / "place")
        return
    memory = pytest.importorskip("fsspec").filesystem("memory")
    yield f"memory://{tmp_path.name}/place"
    if memory.exists(tmp_path.name):
        memory.rm(tmp_path.name, recursive=True)
