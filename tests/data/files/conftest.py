import pytest

from fourfold.data.files import ReadOptions, read_table
from fourfold.errors import InputError


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as a file, and read it."""

    def read(content, name="people.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, ReadOptions(**options))

    return read


@pytest.fixture
def cells(read):
    """The same, as a dict of lists."""
    return lambda *args, **options: read(*args, **options).frame.collect().to_dict(as_series=False)


@pytest.fixture
def refusal(read):
    """The message with which the file is refused."""

    def refusal(*args, **options):
        with pytest.raises(InputError) as caught:
            read(*args, **options)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return refusal
