"""Opening tables of texts, with groups from what the texts mention where --protected names no column."""

from dataclasses import replace

from fourfold.core.reader import Tables
from fourfold.core.settings import Settings
from fourfold.data.files import ReadOptions
from fourfold.data.one_hot import suggest_sets
from fourfold.data.source import Source, open_source
from fourfold.data.values import key
from fourfold.errors import quote
from fourfold.inputs.opening import open_tables
from fourfold.inputs.text.identity_groups import WithGroups, mentioned_groups, need_mentions, reference_among
from fourfold.inputs.text.identity_terms import NONE, SEVERAL, Identity, load_identities
from fourfold.inputs.text.kind import TextInputOptions


def open_with_mentions(settings: Settings) -> Tables:
    """Return the tables. The data decides which columns are derived, and the training data follows it."""
    derived: list[Identity] | None = None
    references: dict[str, str] = {}

    def opener(data: object, reading: ReadOptions, role: str) -> Source:
        nonlocal derived
        source = open_source(data, reading, role)
        is_data = derived is None
        derived = _lacking(source, settings) if derived is None else derived
        if not derived:
            return source
        column = source.find(str(settings.of(TextInputOptions).text), "--text")
        groups = mentioned_groups(source, column, derived)
        if not is_data:
            return WithGroups(source, groups, [], [name for name in source.columns if key(name) in groups.columns])
        need_mentions(source, column, groups)
        notes = []
        for mentioned in groups:
            reference, why = (
                (None, "") if mentioned.name in map(key, settings.reference) else reference_among(mentioned)
            )
            references.update({mentioned.name: reference} if reference else {})
            notes.append(
                f"There is no column {quote(mentioned.name)}, so texts were grouped by the English terms for it "
                f"that they mention, with {quote(NONE)} and {quote(SEVERAL)} as groups of their own. That is "
                f"whom a text is about, not who wrote it. {why}".strip()
            )
        return WithGroups(source, groups, notes)

    tables = open_tables(settings, opener)
    return tables._replace(roles=replace(tables.roles, reference={**references, **tables.roles.reference}))


def _lacking(source: Source, settings: Settings) -> list[Identity]:
    present = {key(name) for name in [*source.columns, *settings.one_hot]}
    absent = [key(name) for name in settings.protected if key(name) not in present]
    if settings.of(TextInputOptions).text is None or not absent:
        return []
    # Indicator columns such as race_black are better than mentions, and the error that follows says how to use them.
    spread = {key(name) for name, _ in suggest_sets(source, skip=[])}
    identities = load_identities(settings.options.get("fairness.individual", {}).get("terms"))
    return [identities[name] for name in dict.fromkeys(absent) if name in identities and name not in spread]
