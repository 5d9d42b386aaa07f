"""The declaration of tables as a kind of input."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from fourfold.core.language_options import LanguageModelOptions
from fourfold.core.options import GROUPS_PANEL, MODEL_PANEL, Flag, FormField, Text, Texts
from fourfold.core.task import Card, InputKind

_LENDING_PANEL = "Lending and hiring"
_FEATURES_FIELD = FormField(
    "The model's inputs", "Column names in the model's order, with commas between, if it does not name them itself."
)
_REASONS_FIELD = FormField("List the reasons", "Up to four for each adverse decision, as a download.", needs_model=True)
_LOSS_FIELD = FormField("Most AUC to lose", "For an alternative: how much less well it may rank. Usually 0.015.")
_SURNAME_FIELD = FormField("Surnames", "With the areas and both census tables, race is estimated from these.")
_SURNAMES_FIELD = FormField("Census table of surnames", "The Census Bureau's list, such as Names_2010Census.csv.")
_AREAS_FIELD = FormField("Census table of areas", "The people of each ZIP code, tract or block group, by race.")
_REPORTED_FIELD = FormField("Self-reported group", "Where some people gave it, the estimates are tested on them.")
_CENSUS_FLAG = Flag("FILE", GROUPS_PANEL, holds="path", by_request="upload")


class TableOptions(LanguageModelOptions):
    features: Annotated[Texts, Flag("COLS", MODEL_PANEL, "list", holds="value"), _FEATURES_FIELD] = []
    """The model's inputs, where it does not name them; by default all but label, decision, score and weight."""
    reasons: Annotated[bool, Flag("", _LENDING_PANEL, "switch", holds="value"), _REASONS_FIELD] = False
    """Write reasons.csv, with up to four reasons for each adverse decision of the model."""
    max_auc_loss: Annotated[float, Field(ge=0, le=0.5), Flag("X", _LENDING_PANEL, holds="value"), _LOSS_FIELD] = 0.015
    """For `fourfold mitigate`, the most AUC that a less discriminatory alternative may lose; by default 0.015."""
    surname: Annotated[Text | None, Flag("COL", GROUPS_PANEL, holds="value"), _SURNAME_FIELD] = None
    """The surnames from which, with --place, to work out the probabilities of race and ethnicity by BISG."""
    surname_table: Annotated[Path | None, _CENSUS_FLAG, _SURNAMES_FIELD] = None
    """The Census Bureau's list of surnames, such as Names_2010Census.csv."""
    area_table: Annotated[Path | None, _CENSUS_FLAG, _AREAS_FIELD] = None
    """The people of each ZIP code, tract or block group by race, from the Census Bureau or the CFPB."""
    self_reported: Annotated[Text | None, Flag("COL", GROUPS_PANEL, holds="value"), _REPORTED_FIELD] = None
    """The group of those who reported it, on whom the probabilities of groups are tested."""


INPUT_KIND = InputKind(
    name="table",
    title="tables",
    reader="fourfold.inputs.table.reader:TableReader",
    options=TableOptions,
    card=Card("A row of a table", "Numbers and categories"),
    is_implied=lambda options, data: True,
    rank=0,
)
