"""Writes the reference pages and the record's schema from the code. `make docs` runs it."""

import ast
import inspect
import json
import re
import textwrap
from collections import defaultdict
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import typer

import fourfold
from fourfold import mitigated
from fourfold.cli.main import app
from fourfold.core.modality import modality_titles
from fourfold.core.registry import variants
from fourfold.core.subject import NEEDS
from fourfold.policy.load import PRESETS, load_policy, preset_fields
from fourfold.record.storage import json_schema

DOCS = Path(__file__).parent
OTHER_EFFORTS = ("quick", "thorough", "exhaustive")
NOTICE = "<!-- Written from the code by `make docs`. Change the help text or docstring, not this page. -->"


def table(headings, rows):
    """Without the columns that no row fills."""
    rows = [[" ".join(str(cell or "").split()).replace("|", "\\|") for cell in row] for row in rows]
    used = [place for place in range(len(headings)) if any(row[place] for row in rows)]
    lines = [[row[place] for place in used] for row in (headings, ["---"] * len(headings), *rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def codes(names):
    return ", ".join(f"`{name}`" for name in names)


def written(value):
    """As it would be typed after `--set`."""
    if isinstance(value, list):
        return ",".join(map(written, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value).lower() if isinstance(value, bool) else str(value)


def commands():
    group = typer.main.get_command(app)
    yield "# Commands"
    yield group.help
    yield "[Configuration](../configuration.md) says how to write lists, and how to keep the options in a file."
    shared = {param.opts[0]: param.help for param in group.commands["audit"].params}
    for name, command in group.commands.items():
        arguments = [param for param in command.params if param.param_type_name == "argument"]
        yield f"## {name}"
        yield f"`{' '.join(['fourfold', name, *(param.metavar or param.name.upper() for param in arguments)])}`"
        yield inspect.cleandoc(command.help)
        panels, borrowed = defaultdict(list), []
        for param in command.params:
            if name != "audit" and param not in arguments and shared.get(param.opts[0]) == param.help:
                borrowed.append(param.opts[0])
            elif not param.hidden:
                panels[param.rich_help_panel or "option"].append(_flag(param, typer.Context(command)))
        for panel, rows in panels.items():
            yield table([panel.lower(), "default", "meaning"], rows)
        if borrowed:
            every = len(borrowed) > len(shared) / 2
            lacking = [flag for flag in shared if flag[0] == "-" and all(flag not in p.opts for p in command.params)]
            which = f"the options of `audit`{f' but {codes(lacking)}' * bool(lacking)}" if every else codes(borrowed)
            yield f"It also takes {which}" + ("." if every else ", as [audit](#audit) does.")


def _flag(param, context):
    typed = param.metavar
    if param.param_type_name == "option":
        # Typer's releases put different brackets round a choice or a type.
        value = param.metavar or param.get_help_record(context)[0].rpartition(" ")[2].strip("[<>]")
        typed = param.opts[0] if param.is_flag else f"{param.opts[0]} {value}"
    meaning = f"{param.help} Or set `{param.envvar}`." if param.envvar else param.help
    return f"`{typed}`", param.default and f"`{written(param.default)}`", meaning


def library():
    yield "# Library"
    yield (
        "All that `import fourfold` offers. The keywords of an audit are [its flags](commands.md#audit), "
        "[written for Python](../configuration.md#library)."
    )
    public = {name: getattr(fourfold, name) for name in fourfold.__all__ if not name.startswith("_")}
    public |= {"mitigated.load": mitigated.load}
    homes = ("fourfold.core", "fourfold.record", "fourfold.tasks")
    for heading, extending in (("Auditing", False), ("Extending", True)):
        yield f"## {heading}"
        own = {name: thing for name, thing in public.items() if thing.__module__.startswith(homes) == extending}
        for name, thing in sorted(own.items(), key=lambda pair: inspect.isclass(pair[1])):
            yield f"### {name}"
            if not inspect.isclass(thing):
                yield f"`fourfold.{name}{_signature(thing)}`"
            yield _prose(thing.__doc__ if ast.get_docstring(_source(thing)) else "")
            if inspect.isclass(thing):
                members = dict(_members(thing))
                yield table(["member", "meaning"], [(f"`{name}`", text) for name, text in members.items() if text])
                plain = [name for name, text in members.items() if not text]
                yield plain and f"It {'also ' * (len(plain) < len(members))}has {codes(plain)}."


def _source(thing):
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def _signature(function):
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    return str(inspect.Signature([p for p in parameters if p.name != "self"]))


def _prose(docstring):
    """An indented example is a sketch, and is shown as one."""
    return re.sub(r"(?m)(^ {4}.*\n?)+", lambda found: _sketch(found[0]), inspect.cleandoc(docstring))


def _sketch(lines):
    return f"```text\n{textwrap.dedent(lines).rstrip()}\n```\n"


def _members(kind):
    """Attributes have their docstrings only in the source."""
    body = _source(kind).body
    made = [line for node in body if getattr(node, "name", None) == "__init__" for line in node.body]
    for node, after in pairwise([*body, *made, None]):
        if isinstance(node, ast.FunctionDef):
            if any(node.name in vars(base) for base in kind.__mro__[1:] if base.__module__.startswith("fourfold")):
                continue
            name, meaning, member = node.name, ast.get_docstring(node), getattr(kind, node.name)
            name += "" if isinstance(member, property | cached_property) else _signature(member)
        elif isinstance(node, ast.AnnAssign | ast.Assign):
            name = ast.unparse(getattr(node, "target", None) or node.targets[0]).removeprefix("self.")
            meaning = after.value.value if isinstance(after, ast.Expr) and hasattr(after.value, "value") else None
        else:
            continue
        if re.match(r"[a-z]", name) and name not in ("model_config", "kind"):
            yield name, meaning


def checks():
    by_id = defaultdict(list)
    for check in sorted(variants(), key=lambda check: list(modality_titles()).index(check.modalities[0])):
        by_id[check.id].append(check)
    order = dict.fromkeys(check.id for check in variants())
    yield "# Checks"
    yield "Each check's name leads to its page, which says how to read it. Each tick leads to its options and metrics."
    yield table(["check", "question", *modality_titles()], [_served(by_id[name]) for name in order])
    yield (
        "Set an option with `--set CHECK.OPTION=VALUE`. Defaults are those of standard effort; the other efforts' "
        "columns give those that differ, and exhaustive starts from thorough. For a costly network, budgets that you "
        "did not set shrink further."
    )
    for check in (check for name in order for check in by_id[name]):
        yield f"## {_heading(check)}"
        yield f"{check.question} It needs {'; '.join(NEEDS[need] for need in check.needs) or 'only the data'}."
        yield table(["option", "default", *OTHER_EFFORTS, "meaning"], _options(check))
        yield table(["metric", "title", "meaning"], _metrics(check.metrics))


def _heading(check):
    inputs = f" ({', '.join(check.inputs)})" if check.inputs else ""
    return f"{check.id}: {', '.join(check.modalities)}{inputs}"


def _served(own):
    anchors = {m: re.sub(r"[^\w ]", "", _heading(c)).replace(" ", "-") for c in own for m in c.modalities}
    ticks = [f"[✓](#{anchors[modality]})" if modality in anchors else "" for modality in modality_titles()]
    return f"[{own[0].id}](../checks/{own[0].id}.md)", own[0].question, *ticks


def _options(check):
    for name, default in check.options().model_dump(mode="json").items():
        values = [default, *(check.efforts.get(effort, {}).get(name) for effort in OTHER_EFFORTS)]
        shown = ["" if value in (None, [], {}) else written(value) for value in values]
        yield f"`{name}`", *shown, check.options.model_fields[name].description


def _metrics(metrics):
    """A plain ratio or difference shares its measure's row."""
    kin = {name: [end for end in ("_ratio", "_difference") if name + end in metrics] for name in metrics}
    kin = {name: ends for name, ends in kin.items() if len(ends) == 2}
    for name, metric in metrics.items():
        if not any(name == stem + end for stem, ends in kin.items() for end in ends):
            yield codes([name, *kin.get(name, [])]), metric.title, metric.meaning


def policies():
    yield "# Policy presets"
    yield (
        "The first rule that matches a finding decides, and a preset's own rules come before those that it extends. "
        "A band with no gate only colours its findings. An optional gate lets an audit pass where it has nothing to "
        "judge. [Policies](../policies.md) helps to choose one, and explains the keys."
    )
    for name in sorted(PRESETS, key=lambda name: name != "default"):
        policy, own = load_policy(name), preset_fields(name)
        yield f"## {name}"
        yield policy.why
        keys = [key for key in own if key not in ("why", "rules", "criteria")]
        yield "\n".join(f"- `{key}`: {_setting(own[key])}" for key in keys)
        rules = [_rule(rule) for rule in policy.rules[: len(own.get("rules", []))]]
        yield table(["check", "metrics", "only", "band", "use", "why"], rules)
        criteria = [(each["name"], codes(each["metrics"])) for each in own.get("criteria", [])]
        yield table(["criterion, which informs and never gates", "metrics"], criteria)


def _setting(value):
    if isinstance(value, dict):
        return ", ".join(f"{key} {written(each)}" for key, each in value.items())
    return codes(value) if isinstance(value, list) else written(value)


def _rule(rule):
    only = [
        *rule.modalities,
        rule.positive and f"a positive class that is {' or '.join(rule.positive)}",
        *(f"{key} = {written(value)}" for key, value in rule.where.items()),
        *(f"{key} nearest {written(value)}" for key, value in rule.nearest.items()),
        {True: "overall", False: "groups"}.get(rule.overall),
        {True: "the unknown group", False: "known groups"}.get(rule.unknown),
        rule.unless and f"unless {' or '.join(rule.yields_to)} ran",
    ]
    gate = rule.gate and ("**optional gate**" if rule.optional else "**gate**")
    use = [gate, rule.fail_only and "for gross cases", {True: "scored", False: "not scored"}.get(rule.score)]
    band = rule.band and " to ".join(map(written, rule.band))
    return rule.check, codes(rule.metrics), ", ".join(filter(None, only)), band, ", ".join(filter(None, use)), rule.why


def files():
    """What each generated file should hold."""
    pages = {
        DOCS / "reference" / f"{page.__name__}.md": "\n\n".join(part.strip() for part in (NOTICE, *page()) if part)
        for page in (commands, library, checks, policies)
    }
    pages[DOCS / "audit.schema.json"] = json.dumps(json_schema(), indent=1)
    return {path: text + "\n" for path, text in pages.items()}


if __name__ == "__main__":
    for path, text in files().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
