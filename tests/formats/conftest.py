import pytest


@pytest.fixture
def saved(tmp_path):
    """Saves text or bytes under a name, and returns the path."""

    def save(content, name="t.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save
