"""Reading tables from files, folders, globs and S3, in the forms in which people save them."""

from fourfold.data.files.read import read_table
from fourfold.data.files.table import FileTable, ReadOptions

__all__ = ["FileTable", "ReadOptions", "read_table"]
