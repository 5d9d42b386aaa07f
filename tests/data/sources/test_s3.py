"""Against an S3-compatible server on loopback."""

import socket
from uuid import uuid4

import narwhals as nw
import numpy as np
import pytest
from planted import groups, values

import fourfold
from fourfold.data.files import ReadOptions
from fourfold.data.source import open_source
from fourfold.errors import InputError


@pytest.fixture(scope="module", autouse=True)
def store(tmp_path_factory):
    """Every setting is given, so that the SDK looks nowhere else for one."""
    nowhere = str(tmp_path_factory.mktemp("aws") / "none")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3"):
            patch.delenv(name, raising=False)
        for name, value in {
            "AWS_ACCESS_KEY_ID": "made-up",
            "AWS_SECRET_ACCESS_KEY": "made-up",
            "AWS_REGION": "us-east-1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": nowhere,
            "AWS_SHARED_CREDENTIALS_FILE": nowhere,
        }.items():
            patch.setenv(name, value)
        import boto3
        from moto.server import ThreadedMotoServer

        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        patch.setenv("AWS_ENDPOINT_URL", endpoint)
        yield boto3.client("s3", endpoint_url=endpoint)
        server.stop()


@pytest.fixture
def upload(store):
    bucket = uuid4().hex
    store.create_bucket(Bucket=bucket)

    def upload(root):
        for path in filter(lambda path: path.is_file(), root.rglob("*")):
            store.put_object(Bucket=bucket, Key=path.relative_to(root.parent).as_posix(), Body=path.read_bytes())
        store.put_object(Bucket=bucket, Key=f"{root.name}/", Body=b"")
        store.put_object(Bucket=bucket, Key=f"{root.name}-old/part-0.csv", Body=b"other\n1\n")
        return f"s3://{bucket}/{root.name}"

    return upload


def opened(address, map_parts=None):
    return open_source(address, ReadOptions(), map_parts=map_parts)


@pytest.mark.parametrize("suffix", ["parquet", "csv.gz"])
def test_workers_read_the_rows_of_one_frame(saved, upload, workers, same_rows, suffix):
    same_rows(opened(upload(saved(suffix)), workers))
    assert workers.most_pieces > 1


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_an_address_in_a_config_gives_the_findings_of_one_frame(log, saved, upload, tmp_path, suffix):
    (tmp_path / "audit.toml").write_text(f'data = "{upload(saved(suffix))}/"')
    roles = {"label": "repaid", "decision": "approved", "protected": ["sex", "year"], "only": "fairness.groups"}
    assert values(fourfold.audit(config=tmp_path / "audit.toml", **roles)) == values(groups(log, **roles))


@pytest.mark.parametrize(
    ("rest", "years"),
    [
        ("/year=202[45]", [2024, 2025]),
        ("/**/*.parquet", [2021, 2022, 2024, 2025]),
        ("/*2/part-?.parquet", [2022]),
    ],
)
def test_globs_match_as_on_disk(saved, upload, rest, years):
    root = saved("parquet")
    for source in (opened(upload(root) + rest), opened(f"{root}{rest}")):
        assert source.count(["year"], {"year": nw.col("year")}, {})["year"].to_list() == years


def test_one_object(log, saved, upload):
    source = opened(upload(saved("parquet")) + "/year=2025/part-0.parquet")
    assert source.take(np.array([0]), ["debt"]).item() == log["debt"][610]


def test_damage_is_named_and_changes_the_hash(saved, upload, damage):
    root = saved("parquet")
    before, path = opened(upload(root)).reading.sha256, root / "year=2024/part-0.parquet"
    assert opened(upload(root)).reading.sha256 == before
    damage(path, "sex")
    source = opened(upload(root))
    assert source.reading.sha256 != before
    with pytest.raises(InputError, match=r'"year=2024/part-0\.parquet" is damaged'):
        source.count(["sex"], {"sex": nw.col("sex")}, {})
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=r'"year=2024/part-0\.parquet" is damaged'):
        opened(upload(root))


def test_wrong_addresses(saved, upload):
    address = upload(saved("csv"))
    for wrong, words in {
        "s3://no-such-bucket/log": "bucket that does not exist",
        f"{address}s": "no table found",
        f"{address}/*.parquet": "no table found",
        "s3://": "an S3 address is s3://BUCKET/PATH",
        "s3://me:hunter2@bucket/log": "^(?!.*hunter2).*put credentials in the environment",
    }.items():
        with pytest.raises(InputError, match=words):
            opened(wrong)


def test_refused_credentials(saved, upload, monkeypatch):
    address = upload(saved("csv"))
    monkeypatch.setattr("moto.settings.INITIAL_NO_AUTH_ACTION_COUNT", 0)
    with pytest.raises(InputError, match="may not be read with these credentials"):
        opened(address)


def test_an_endpoint_that_does_not_answer(monkeypatch):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{held.getsockname()[1]}")
        with pytest.raises(InputError, match=r'"s3://bucket/log" cannot be reached'):
            opened("s3://bucket/log")
