"""Step 2: the files, and how to read them."""

import re
from collections.abc import Sequence
from typing import Any

from fourfold.core.options import split
from fourfold.inputs.image.kind import IMAGE_SUFFIXES
from fourfold.web.pages.form import Form, Option
from fourfold.web.vetting import MAIN_UPLOADS
from fourfold.web.workspace import Role

_NO_PICKLE = "A pickle is refused, because it can run code."
ROLES: dict[Role, tuple[str, str]] = {
    "data": (
        "Data",
        "CSV, Excel, Parquet, JSON, Feather, Stata, SPSS or SAS; COCO annotations; or a zip "
        "with a folder of images for each class.",
    ),
    "images": ("Images (optional)", "A zip of the images and masks that a column of the data names."),
    "model": (
        "Model (optional)",
        f"ONNX, skops, XGBoost, LightGBM, or a zip of a Hugging Face folder. {_NO_PICKLE} "
        "With no model, the decisions or scores in the data are audited.",
    ),
    "train": (
        "Training data (optional)",
        "The rows that the model learnt from, for the privacy checks. The data is compared with them for drift and "
        "copies, so with no model they may be any earlier rows.",
    ),
}
_MODEL_FILE = re.compile(r".*\.(onnx|skops|ubj|bst|joblib|pkl|pickle|pt|pth|keras|safetensors)", re.IGNORECASE)
_TABLE_FILE = re.compile(r".*\.(csv|tsv|jsonl|parquet|xls[xmb]?|ods|feather|dta|sas7bdat)(\.gz)?", re.IGNORECASE)
_SEPARATORS = {"": "Detect it", ",": "Comma", ";": "Semicolon", "\t": "Tab", "|": "Bar", " ": "Space"}
_DECIMALS = {"": "Detect it", ".": "Point, as in 1.5", ",": "Comma, as in 1,5"}


def ask_files(form: Form, models: Sequence[str], trust_pickle: bool) -> str | None:
    """Ask for the files, and return the operator's model if one was chosen."""
    form.section("files", "Your files")
    for role, (label, hint) in ROLES.items():
        if role == "model":
            form.line("model")
            hint = hint.replace(_NO_PICKLE, "This server also takes joblib and pickle files.") if trust_pickle else hint
        form.upload(role, label, hint, settings=[MAIN_UPLOADS[role], role])
    if "data" not in form.files.held:
        form.fields[0].error = "Choose the file of rows to audit."
    if not models:
        return None
    form.line("offered")
    options = [Option("", "None"), *(Option(name, name) for name in models)]
    model = form.choose("offered", "Or a model that this server offers", options, settings=["model"])
    if model and "model" in form.files.held:
        form.refuse("offered", "A model has been uploaded too. Remove that one, or choose None here.")
    return model or None


def misplaced(role: Role, filename: str) -> str | None:
    """Return where a file belongs, if its name shows that it was put in the wrong field."""
    if role in ROLES and role != "model" and _MODEL_FILE.fullmatch(filename):
        return f"“{filename}” is a model. Choose it under “Model” instead."
    if role in ("model", "images") and _TABLE_FILE.fullmatch(filename):
        return f"“{filename}” is a table. Choose it under “Data” or “Training data” instead."
    if role in ROLES and filename.lower().endswith(IMAGE_SUFFIXES):
        return f"“{filename}” is one image. Put all the images in a zip, and choose that under “Images”."
    return None


def ask_reading(form: Form) -> dict[str, Any]:
    """Ask how the data should be read, and return those settings."""
    form.section("reading", "If the file is read wrongly", folded=True)
    reading: dict[str, Any] = {
        "separator": form.choose("separator", "Separator", [Option(*pair) for pair in _SEPARATORS.items()]),
        "decimal": form.choose("decimal", "Decimal mark", [Option(*pair) for pair in _DECIMALS.items()]),
        "encoding": form.write("encoding", "Encoding", "Such as utf-8 or cp1252."),
    }
    form.line("names")
    reading |= {
        "sheet": form.write("sheet", "Sheet", "Of an Excel workbook."),
        "header_row": form.write("header_row", "Header row", "The row that names the columns, counted from 1."),
        "columns": split(form.write("columns", "Column names", "For a file with no header, with commas between.")),
        "missing": split(form.write("missing", "Words for a missing cell", "With commas between.")),
    }
    return {name: value for name, value in reading.items() if value}
