"""Turns a step of advice into links to where it is carried out on this site."""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple
from urllib.parse import quote, urlencode

from fourfold.report.advice import Step

_OPTION = re.compile(r"--set (?P<of_check>[\w.]+)=|--(?P<flag>[a-z-]+)")
_POLICY = re.compile(r"--policy (\w+)")


class Link(NamedTuple):
    label: str
    address: str


def links_for(step: Step, audit: str, link: Callable[[str], str], lists: Collection[str]) -> list[Link]:
    """Return a step's links. `link` gives the address of a tab or a download, and `lists` are the audit's CSV files."""
    links = [Link(f"Download {name}", link(name)) for name in lists if name in step.text]
    if step.evidence:
        links.append(Link("See the evidence", f"{link(step.evidence.partition('.')[0])}#{quote(step.evidence)}"))
    again = f"/again/{audit}"
    match step.command.split():
        case []:
            pass
        case ["fourfold", "mitigate", *_]:
            links.append(Link("Try remedies", link("mitigation")))
        case ["fourfold", "compare", *_]:
            links.append(Link("Compare in History", "/audits"))
        case ["fourfold", "replay", *_]:
            links.append(Link("Audit the next model", f"{again}?setting=model"))
        case ["fourfold", "report", *_] if policy := _POLICY.search(step.command):
            links.append(Link(f"Judge by the {policy[1]} policy", f"/audits/{audit}/overall?policy={policy[1]}"))
        case _:
            option = _OPTION.match(step.command)
            setting = (option["of_check"] or option["flag"].replace("-", "_")) if option else ""
            links.append(Link("Change the audit", f"{again}?{urlencode({'setting': setting})}"))
    return links
