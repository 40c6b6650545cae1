import tempfile

import pytest

from stream_app.errors import StreamAppError
from stream_app.files.spool import Spool

MORE_THAN_MEMORY_HOLDS = [bytes([number]) * 1_000_000 for number in range(40)]


def test_values_come_back_in_order_and_no_file_is_visible(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with Spool() as spool:
        for value in MORE_THAN_MEMORY_HOLDS:
            spool.add(value)
        assert list(spool.read(bytes)) == MORE_THAN_MEMORY_HOLDS
        assert not list(tmp_path.iterdir())


def test_a_folder_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with Spool() as spool, pytest.raises(StreamAppError, match="TMPDIR"):
        for value in MORE_THAN_MEMORY_HOLDS:
            spool.add(value)
