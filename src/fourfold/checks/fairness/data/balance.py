"""How common is each true outcome?"""

from fourfold.core.job import Result
from fourfold.data.dataset import Dataset
from fourfold.data.tally import UNKNOWN
from fourfold.record.basis import Undefined
from fourfold.record.evidence import Bar, Bars
from fourfold.stats.intervals import ALPHA

_MAX_BARS = 12


def measure_balance(result: Result, data: Dataset, fold: str) -> None:
    everyone, truth, bars = data.tally.split(), data.tally.truth, []
    for index in data.classes_seen():
        [(share, rows)] = everyone.shares(truth == index, truth != UNKNOWN, "no true outcome is known")
        result.add("class_share", share, rows, params={"class": data.target.classes[index]})
        if not isinstance(share, Undefined):
            value, low, high = share.interval(ALPHA)
            bars.append(Bar(label=data.target.name(index), value=value, low=low, high=high))
    caption = f"The share of each class of {data.roles.label}."
    if len(bars) > _MAX_BARS:
        caption += f" These are the {_MAX_BARS} commonest of {len(bars):,}."
    bars = sorted(bars, key=lambda bar: -bar.value)[:_MAX_BARS]
    result.evidence.append(Bars(title="Class balance", caption=caption, unit="percent", bars=bars, fold=fold))
