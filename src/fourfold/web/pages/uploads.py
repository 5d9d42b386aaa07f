"""Step 2: the files, and how to read them."""

from collections.abc import Mapping, Sequence
from typing import Any

from fourfold.core.options import split
from fourfold.web.pages.form import Field, Form, Option
from fourfold.web.workspace import Role, Upload

_NO_PICKLE = "A pickle is refused, because it can run code."
ROLES: dict[Role, tuple[str, str]] = {
    "data": (
        "Data",
        "CSV, Excel, Parquet, JSON, Feather, Stata, SPSS or SAS; or a zip with a folder of images for each class.",
    ),
    "images": ("Images (optional)", "A zip of the images and masks that a column of the data names."),
    "model": (
        "Model (optional)",
        f"ONNX, skops, XGBoost, LightGBM, or a zip of a Hugging Face folder. {_NO_PICKLE} "
        "With no model, the decisions or scores in the data are audited.",
    ),
    "train": ("Training data (optional)", "The rows that the model learnt from. The privacy checks need them."),
}
_SEPARATORS = {"": "Detect it", ",": "Comma", ";": "Semicolon", "\t": "Tab", "|": "Bar", " ": "Space"}
_DECIMALS = {"": "Detect it", ".": "Point, as in 1.5", ",": "Comma, as in 1,5"}


def ask_files(
    form: Form, uploads: Mapping[Role, Upload], models: Sequence[str], trust_pickle: bool = False
) -> tuple[dict[str, Any], str | None]:
    """Ask step 2's questions. Return the settings for reading, and the operator's model if one was chosen."""
    form.section("files", "Your files")
    for role, (label, hint) in ROLES.items():
        if role == "model":
            form.line("model")
            hint = hint.replace(_NO_PICKLE, "This server also takes joblib and pickle files.") if trust_pickle else hint
        filenames = [uploads[role].name] if role in uploads else []
        form.add(
            Field(role, label, "file", filenames, hint, settings=["image_root" if role == "images" else role, role])
        )
    if "data" not in uploads:
        form.refuse("data", "Choose the file of rows to audit.")
    model = None
    if models:
        form.line("offered")
        options = [Option("", "None"), *(Option(name, name) for name in models)]
        model = form.choose("offered", "Or a model that this server offers", options, settings=["model"]) or None
        if model and "model" in uploads:
            form.refuse("offered", "A model has been uploaded too. Remove that one, or choose None here.")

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
    return {name: value for name, value in reading.items() if value}, model
