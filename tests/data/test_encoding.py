import numpy as np
import pandas as pd
import pytest

from fourfold.data.encoding import Encoding

TABLE = pd.DataFrame(
    {
        "count": [1, 2, 3],
        "city": ["Oslo", "Lima", "Oslo"],
        "share": np.array([0.5, 0.25, np.nan], np.float32),
        "code": [7, 7, 9],
        "small": np.array([1, 0, 2], np.int8),
        "amount": [1.5, np.inf, -2.0],
        "optional": pd.array([1, None, 3], "Int64"),
        "other count": [4, 5, 6],
    }
)


@pytest.mark.parametrize("columns", [list(TABLE), ["count", "other count"], ["city"]])
def test_a_frame_comes_back_with_its_order_and_dtypes_and_shares_no_memory(columns):
    encoding = Encoding([TABLE[columns]], "pandas", [], ["code"])
    [x] = encoding.matrices
    decoded = encoding.decode(x)
    x[:] = 0
    pd.testing.assert_frame_equal(decoded, TABLE[columns])


def test_a_gap_is_refused_just_where_the_dtype_cannot_hold_one():
    encoding = Encoding([TABLE], "pandas", [], ["code"])
    refused = [name for index, name in enumerate(TABLE) if not encoding.can_be_missing(index)]
    assert refused == ["count", "code", "small", "other count"]
    with pytest.raises(ValueError, match="gap"):
        encoding.decode(np.where(np.arange(8) == 0, np.nan, encoding.matrices[0]))
