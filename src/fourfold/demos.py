"""The demos of all tasks: complete audits with nothing to prepare or download."""

from importlib.util import find_spec
from typing import Any

from fourfold.core.modality import Modality, input_kinds, resolve, tasks
from fourfold.core.task import Demo
from fourfold.errors import InputError, quote, suggest
from fourfold.models.extras import EXTRAS


def demos() -> dict[str, Demo]:
    return {name: demo for task in tasks().values() for name, demo in task.demos.items()}


def demo_options(name: str) -> dict[str, Any]:
    """Return the keywords of a demo's audit, which trains its model."""
    if name not in demos():
        raise InputError(f"there is no demo {quote(name)}; {suggest(name, demos())}")
    options: dict[str, Any] = resolve(demos()[name].options)()
    return options


def demo_modality(name: str) -> Modality:
    task = next(task for task in tasks().values() if name in task.demos)
    return Modality(input_kinds()[task.demos[name].input_kind], task)


def missing_extra(demo: Demo) -> str | None:
    """Return the extra that must be installed before the demo can run, if there is one."""
    return next((EXTRAS.get(module, module) for module in demo.needs if not find_spec(module)), None)
