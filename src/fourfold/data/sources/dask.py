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
    """A Dask frame, which is computed again for each pass."""

    def __init__(self, frame: Any) -> None:
        super().__init__(Reading(name="a Dask frame"), column_names(frame.columns), "pandas")
        self._frame = frame
        self._labels = dict(zip(self.columns, frame.columns, strict=True))
        self._heads: dict[str, pl.Series] = {}
        descriptions = self._map_partitions(
            self.columns, _height_and_digests, dict.fromkeys(range(frame.npartitions), ())
        )
        self._heights = [rows for rows, _ in descriptions]
        self._digests = [digests for _, digests in descriptions]
        sha256 = hashlib.sha256(ascii(descriptions).encode()).hexdigest()
        self.reading = Reading(name="a Dask frame", sha256=sha256, how={"partitions": f"{frame.npartitions:,}"})
        self.fully_hashed = True

    def _height(self) -> int:
        return sum(self._heights)

    def summarise(self, columns: Sequence[str], summary: Summary) -> pl.DataFrame:
        def summarise_partitions(indices: Sequence[int]) -> list[pl.DataFrame]:
            return self._map_partitions(columns, _summarise, dict.fromkeys(indices, (summary,)))

        filled = [index for index, rows in enumerate(self._heights) if rows]
        return self._check_row_count(summarise_in_waves(summarise_partitions, filled, summary, columns))

    def head(self, column: str) -> pl.Series:
        if column not in self._heads:
            self._heads[column] = super().head(column)
        return self._heads[column]

    def take(self, rows: Ints, columns: Sequence[str]) -> pl.DataFrame:
        return _to_polars(self._take(rows, columns))

    def take_native(self, rows: Ints, columns: Sequence[str]) -> Any:
        return self._take(rows, columns)[list(columns)].set_axis([self._labels[name] for name in columns], axis=1)

    def _take(self, rows: Ints, columns: Sequence[str]) -> Any:
        import pandas as pd

        arguments_by_index = {
            index: (positions, self._digests[index])
            for index, positions in enumerate(split_rows(rows, self._heights))
            if len(positions)
        }
        taken = self._map_partitions(columns, _take, arguments_by_index or {0: (rows, self._digests[0])})
        # Partitions with different categories are joined as objects.
        categorical = [name for name, dtype in taken[0].dtypes.items() if dtype == "category"]
        return pd.concat(taken, ignore_index=True).astype(dict.fromkeys(categorical, "category"))

    def _map_partitions(
        self, columns: Sequence[str], work: Callable[..., Any], arguments_by_index: Mapping[int, tuple[Any, ...]]
    ) -> list[Any]:
        """Return the result of `work` on each of these partitions, called with the arguments for it."""
        import dask

        names = list(dict.fromkeys(columns))
        # A full optimisation would join partitions, and differently for each choice of columns.
        partitions = self._frame[[self._labels[name] for name in names]].simplify().to_delayed(optimize_graph=False)
        tasks = {
            index: dask.delayed(_PartitionCall(work, names, arguments), pure=False)(partitions[index])
            for index, arguments in arguments_by_index.items()
        }
        try:
            return list(dask.compute(*tasks.values()))
        except InputError:
            raise
        except Exception as error:
            raise _partition_error(list(tasks.items()), len(partitions), error) from error


class _PartitionCall:
    """A function of one partition that is opaque to Dask, which would otherwise take its arguments apart."""

    def __init__(self, work: Callable[..., Any], names: list[str], arguments: tuple[Any, ...]) -> None:
        self._work = work
        self._names = names
        self._arguments = arguments

    def __call__(self, partition: Any) -> Any:
        return self._work(partition.set_axis(self._names, axis=1), *self._arguments)


def _partition_error(tasks: list[tuple[int, Any]], total: int, error: Exception) -> InputError:
    """Return an error that names the first partition to fail. Dask does not say which, so it is found by bisection."""
    import dask

    while len(tasks) > 1:
        middle = len(tasks) // 2
        try:
            dask.compute(*(task for _, task in tasks[:middle]))
            tasks = tasks[middle:]
        except ClusterError:
            raise
        except Exception:
            tasks = tasks[:middle]
    [(index, task)] = tasks
    where = "the Dask frame"
    try:
        task.compute()
    except ClusterError:
        raise
    except Exception as task_error:
        where = f"partition {index} (from 0 to {total - 1}) of {where}"
        error = task_error
    return InputError(f"{where} cannot be computed ({brief(error)}); mend it, or the file that it is read from")


def _to_polars(partition: Any) -> pl.DataFrame:
    frame = pl.DataFrame([from_pandas(column).alias(name) for name, column in partition.items()])
    return frame.with_columns(pl.selectors.categorical().cast(pl.String))


def _digests(partition: Any) -> dict[str, str]:
    return {
        column.name: hashlib.sha256(plain(column).hash().to_numpy().tobytes()).hexdigest()
        for column in _to_polars(partition)
    }


def _height_and_digests(partition: Any) -> tuple[int, dict[str, str]]:
    return len(partition), _digests(partition)


def _summarise(partition: Any, summary: Summary) -> pl.DataFrame:
    return check_cell_count(collect(summary.of(_to_polars(partition))), partition.columns)


def _take(partition: Any, rows: Ints, digests: Mapping[str, str]) -> Any:
    """Return these rows of a partition. Raise an InputError if its columns have changed since they were hashed.

    Columns are fetched at different times, and would not belong together if the rows moved in between.
    """
    if not _digests(partition).items() <= digests.items():
        raise InputError(
            "the Dask frame gives other rows, or another order, each time it is computed; audit frame.persist()"
        )
    return partition.iloc[rows]
