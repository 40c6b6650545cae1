import pytest

from stream_app.errors import StreamAppError
from stream_app.files import ReadOptions
from stream_app.files.items import read_items
from stream_app.files.ratings import RatingsFile


@pytest.fixture(scope="session")
def save(tmp_path_factory):
    """Writes text or bytes to a file whose name says nothing of its format."""
    path = tmp_path_factory.mktemp("files") / "data"

    def write(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(scope="session")
def ratings(save):
    """The rows of a file with this content, as (user, item, rating, seconds)."""

    def read(content, scale=None, **options):
        file = RatingsFile(save(content), ReadOptions(**options), scale)
        return [row for rows in file for row in zip(*rows, strict=True)]

    return read


@pytest.fixture(scope="session")
def items(save):
    return lambda content, **options: read_items(save(content), ReadOptions(**options))


@pytest.fixture(scope="session")
def refusal():
    """The message that a reader gives for this content."""

    def message(read, content, **options):
        with pytest.raises(StreamAppError) as caught:
            read(content, **options)
        assert str(caught.value).isprintable()
        return str(caught.value)

    return message
