import os
from pathlib import Path

import pytest

SHARED = Path(os.environ.get("FOURFOLD_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED.is_dir():
        reason = f"the real data is not at {SHARED}; set FOURFOLD_DATA to its folder"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    return SHARED
