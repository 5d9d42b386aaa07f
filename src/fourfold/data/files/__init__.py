"""Tables from files, as people save them."""

from fourfold.data.files.read import read_table
from fourfold.data.files.table import FileTable, ReadOptions

__all__ = ["FileTable", "ReadOptions", "read_table"]
