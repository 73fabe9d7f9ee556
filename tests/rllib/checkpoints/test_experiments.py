"""Runs as people keep them: several trials, their own folder names, archives and buckets."""

import io
import json
import shutil
import tarfile
import zipfile
from pathlib import Path
from unittest.mock import patch

import pytest
from support import rows, run_file

import visualizer
from visualizer.rllib.checkpoints import archive
from visualizer.rllib.checkpoints.locate import DEMO, find_trials

HEADER = "training_iteration,episode_reward_mean,policy_reward_mean/shared"


def add_trial(name, lr, returns, own=(0, 0, 0)):
    """The demo's checkpoints 0, 2 and 14 are of iterations 4, 12 and 60."""
    trial = Path(shutil.copytree(DEMO, f"experiment/{name}"))
    lines = [",".join(map(str, row)) for row in zip((4, 12, 60), returns, own, strict=True)]
    (trial / "progress.csv").write_text("\n".join([HEADER, *lines]))
    (trial / "params.json").write_text(json.dumps({"lr": lr, "gamma": 0.9}))


@pytest.fixture
def experiment():
    add_trial("PPO_1", 0.001, (1, 5, 2), own=(7, 0, 0))
    add_trial("PPO_10", 0.02, (3, 9, 4))
    return Path("experiment").absolute()


def chosen(result, **keywords):
    path = Path(visualizer.load(result, **keywords)._loaded.policies.checkpoint.location.path)
    return path.parent.name, int(path.name[-2:])


def demo_returns(result="demo", checkpoint="last"):
    return visualizer.load(result, checkpoint).rollout(horizon=20).returns["return"].tolist()


def test_choosing_a_trial(experiment, command):
    assert chosen(experiment, trial="PPO_1") == ("PPO_1", 14)
    assert chosen(experiment, trial="*0", checkpoint=0) == ("PPO_10", 0)
    assert chosen(experiment, trial="best") == ("PPO_10", 14)
    assert chosen(experiment, checkpoint="best") == ("PPO_10", 2)
    assert chosen(experiment, checkpoint="best", metric="policy:shared") == ("PPO_1", 0)
    command.refuses(experiment, "--trial", "PPO", saying=["2 trials", "PPO_10"])
    command.refuses(experiment, "--trial", "DQN", saying=["matches no trial", "PPO_1, PPO_10"])
    command.refuses(experiment, "best", "--metric", "policy:x", saying="those of: shared")
    command.refuses(experiment, "best", "--metric", "peace", saying="policy:NAME")
    assert "policy:shared" in command("demo", "--metric", "policy:shared", "--horizon", 2)


def test_a_sweep_stays_in_its_trial(experiment, command):
    shutil.rmtree(experiment / "PPO_10/checkpoint_000000")
    command("sweep", experiment, "--trial", "best", "--horizon", 3, "--save-dir", "out")
    assert {row["checkpoint"] for row in rows("out/sweep.csv")} == {"2", "14"}


def test_inspect_compares_the_trials(experiment, command):
    lines = [line.split() for line in command("inspect", experiment).splitlines()]
    assert ["trial", "lr", "best", "return", "at", "checkpoint"] in lines
    assert ["PPO_1", "0.001", "5", "2"] in lines
    assert ["PPO_10", "0.02", "9", "2"] in lines
    assert "Checkpoints" in command("inspect", experiment, "--trial", "best")


def test_best_says_when_all_tie():
    add_trial("zero_sum", 0.1, (0, 1e-12, 0))
    with pytest.warns(UserWarning, match="All 3 checkpoints logged the same.*policy:NAME"):
        assert visualizer.load("experiment", "best").checkpoint == 14


@pytest.mark.parametrize(
    ("names", "numbers"),
    [
        (["iter_3", "iter_20"], [[3, 20]]),
        (["episode_100", "episode_99"], [[99, 100]]),
        (["seed_1", "seed_2"], [[None], [None]]),
        (["dqn_iter_3", "ppo_iter_3"], [[3], [3]]),
    ],
)
def test_folders_of_an_own_training_loop(names, numbers):
    for name in names:
        shutil.copytree(DEMO / "checkpoint_000002", Path("saves", name))
    assert [[each.number for each in t.checkpoints] for t in find_trials("saves")] == numbers


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_plays_as_its_folder_does(kind):
    packed = shutil.make_archive("run", kind, DEMO.parent, DEMO.name)
    assert demo_returns(packed, 2) == demo_returns(checkpoint=2) != demo_returns()
    assert demo_returns(Path(packed).as_uri()) == demo_returns()
    assert [path.name for path in Path().iterdir()] == [Path(packed).name]


def test_archives_that_are_refused(command, monkeypatch):
    with zipfile.ZipFile("outside.zip", "w") as file:
        file.writestr("run/../../note", "text")
    command.refuses("outside.zip", saying="outside its folder")
    with tarfile.open("absolute.tar.gz", "w:gz") as file:
        file.addfile(tarfile.TarInfo(str(Path("note").absolute())), io.BytesIO())
    command.refuses("absolute.tar.gz", saying="outside its folder")
    assert not Path("note").exists()
    packed = Path(shutil.make_archive("run", "gztar", DEMO))
    Path("half.tar.gz").write_bytes(packed.read_bytes()[:5000])
    command.refuses("half.tar.gz", saying="cannot be unpacked")
    monkeypatch.setattr(archive, "MAX_BYTES", 1000)
    command.refuses(packed, saying="which is the limit")


@pytest.fixture
def bucket(monkeypatch):
    """Give a client of an S3 server on loopback, and the query that leads pyarrow to it."""
    import boto3
    from moto.server import ThreadedMotoServer

    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    address = f"127.0.0.1:{server.get_host_and_port()[1]}"
    client = boto3.client("s3", endpoint_url=f"http://{address}", region_name="us-east-1")
    client.create_bucket(Bucket="runs")
    yield client, f"?endpoint_override={address}&scheme=http&region=us-east-1"
    server.stop()


@pytest.mark.slow
def test_only_the_chosen_checkpoint_is_fetched_from_s3(experiment, bucket, command, caplog):
    client, query = bucket
    for file in filter(Path.is_file, Path("experiment").rglob("*")):
        client.upload_file(str(file), "runs", file.as_posix())
    caplog.set_level("INFO", "werkzeug")
    uri = f"s3://dummy:hidden@runs/experiment{query}"
    assert demo_returns(uri, "best") == demo_returns(checkpoint=2)
    weights = [line for line in caplog.messages if "GET" in line and "module_state" in line]
    assert weights
    assert all("PPO_10/checkpoint_000002/" in line for line in weights)
    one = f"s3://dummy:hidden@runs/experiment/PPO_1/checkpoint_000002{query}"
    command(one, "--horizon", 2, "--save-dir", "out")
    assert run_file("out")["checkpoint"]["path"] == "s3://runs/experiment/PPO_1/checkpoint_000002"
    assert run_file("out")["logged_return"] == 5
    command.refuses(f"s3://runs/nothing{query}", saying="s3://runs/nothing does not exist")
    command.refuses("tape://runs/a", saying="cannot be read")


@pytest.mark.slow
def test_a_bucket_may_allow_only_the_runs_prefix_and_no_file_gets_its_password(bucket, command):
    from moto.s3.exceptions import S3AccessDeniedError
    from moto.s3.responses import S3Response

    client, query = bucket
    for file in filter(Path.is_file, DEMO.rglob("*")):
        client.upload_file(str(file), "runs", f"team/me/run/{file.relative_to(DEMO).as_posix()}")
    answer = S3Response._key_response

    def only_in_prefix(response, request, *arguments):
        if "/team/me/run/" not in request.url:
            raise S3AccessDeniedError
        return answer(response, request, *arguments)

    uri = f"s3://dummy:S3CRET@runs/team/me/run{query}"
    with patch.object(S3Response, "_key_response", only_in_prefix):
        seat = ["--policy-map", f"agent-0={uri}@2"]
        printed = command(uri, *seat, "--horizon", 2, "--html", "--save-dir", "out")
    assert "s3://runs/team/me/run" in rows("out/returns.csv")[0]["policy"]
    assert "S3CRET" not in printed
    assert not any(b"S3CRET" in each.read_bytes() for each in Path("out").iterdir())
