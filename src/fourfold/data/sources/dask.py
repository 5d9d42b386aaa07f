"""A Dask frame. Polars summarises each partition where Dask computes it, so the counts are those of any frame."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl

from fourfold.data.sources.base import Source, check_cell_count, column_names, split_rows
from fourfold.data.sources.frames import from_pandas
from fourfold.data.sources.partitioned import summarise_in_waves
from fourfold.data.sources.summaries import Summary, collect
from fourfold.data.values import plain
from fourfold.errors import ClusterError, InputError, brief
from fourfold.record.reading import Reading
from fourfold.stats.arrays import Ints


class DaskSource(Source):
    def __init__(self, frame: Any) -> None:
        super().__init__(Reading(name="a Dask frame"), column_names(frame.columns), "pandas")
        self._frame, self._labels = frame, dict(zip(self.columns, frame.columns, strict=True))
        self._heads: dict[str, pl.Series] = {}
        surveys = self._each(self.columns, _survey, dict.fromkeys(range(frame.npartitions), ()))
        self._heights = [rows for rows, _ in surveys]
        self._digests = [digests for _, digests in surveys]
        sha256 = hashlib.sha256(ascii(surveys).encode()).hexdigest()
        self.reading = Reading(name="a Dask frame", sha256=sha256, how={"partitions": f"{frame.npartitions:,}"})
        self.fully_hashed = True

    def _height(self) -> int:
        return sum(self._heights)

    def summarise(self, columns: Sequence[str], summary: Summary) -> pl.DataFrame:
        def ask(parts: Sequence[int]) -> list[pl.DataFrame]:
            return self._each(columns, _summarise, dict.fromkeys(parts, (summary,)))

        filled = [part for part, rows in enumerate(self._heights) if rows]
        return self._check_row_count(summarise_in_waves(ask, filled, summary, columns))

    def head(self, column: str) -> pl.Series:
        if column not in self._heads:
            self._heads[column] = super().head(column)
        return self._heads[column]

    def take(self, rows: Ints, columns: Sequence[str]) -> pl.DataFrame:
        return _converted(self._take(rows, columns))

    def take_native(self, rows: Ints, columns: Sequence[str]) -> Any:
        return self._take(rows, columns)[list(columns)].set_axis([self._labels[name] for name in columns], axis=1)

    def _take(self, rows: Ints, columns: Sequence[str]) -> Any:
        import pandas as pd

        asked = {n: (own, self._digests[n]) for n, own in enumerate(split_rows(rows, self._heights)) if len(own)}
        taken = self._each(columns, _take, asked or {0: (rows, self._digests[0])})
        # Partitions with different categories are joined as objects.
        categorical = [name for name, dtype in taken[0].dtypes.items() if dtype == "category"]
        return pd.concat(taken, ignore_index=True).astype(dict.fromkeys(categorical, "category"))

    def _each(
        self, columns: Sequence[str], work: Callable[..., Any], asked: Mapping[int, tuple[Any, ...]]
    ) -> list[Any]:
        """Calls `work` with each of these partitions, and the arguments for it."""
        import dask

        names = list(dict.fromkeys(columns))
        # A full optimisation would join partitions, and differently for each choice of columns.
        parts = self._frame[[self._labels[name] for name in names]].simplify().to_delayed(optimize_graph=False)
        tasks = {n: dask.delayed(_Call(work, names, given), pure=False)(parts[n]) for n, given in asked.items()}
        try:
            return list(dask.compute(*tasks.values()))
        except InputError:
            raise
        except Exception as error:
            raise _damage(list(tasks.items()), len(parts), error) from error


class _Call:
    """Opaque to Dask, which would otherwise take its arguments apart."""

    def __init__(self, work: Callable[..., Any], names: list[str], arguments: tuple[Any, ...]) -> None:
        self._work, self._names, self._arguments = work, names, arguments

    def __call__(self, part: Any) -> Any:
        return self._work(part.set_axis(self._names, axis=1), *self._arguments)


def _damage(tasks: list[tuple[int, Any]], total: int, error: Exception) -> InputError:
    """Dask does not say which partition failed, so the first that does is found by halving."""
    import dask

    while len(tasks) > 1:
        first, second = tasks[: len(tasks) // 2], tasks[len(tasks) // 2 :]
        try:
            dask.compute(*(task for _, task in first))
            tasks = second
        except ClusterError:
            raise
        except Exception:
            tasks = first
    where = "the Dask frame"
    try:
        tasks[0][1].compute()
    except ClusterError:
        raise
    except Exception as own:
        where, error = f"partition {tasks[0][0]} (from 0 to {total - 1}) of {where}", own
    return InputError(f"{where} cannot be computed ({brief(error)}); mend it, or the file that it is read from")


def _converted(part: Any) -> pl.DataFrame:
    frame = pl.DataFrame([from_pandas(column).alias(name) for name, column in part.items()])
    return frame.with_columns(pl.selectors.categorical().cast(pl.String))


def _digests(part: Any) -> dict[str, str]:
    return {c.name: hashlib.sha256(plain(c).hash().to_numpy().tobytes()).hexdigest() for c in _converted(part)}


def _survey(part: Any) -> tuple[int, dict[str, str]]:
    return len(part), _digests(part)


def _summarise(part: Any, summary: Summary) -> pl.DataFrame:
    return check_cell_count(collect(summary.of(_converted(part))), part.columns)


def _take(part: Any, rows: Ints, digests: Mapping[str, str]) -> Any:
    """Columns are fetched at different times, and would not belong together if the rows moved in between."""
    if not _digests(part).items() <= digests.items():
        raise InputError(
            "the Dask frame gives other rows, or another order, each time it is computed; audit frame.persist()"
        )
    return part.iloc[rows]
