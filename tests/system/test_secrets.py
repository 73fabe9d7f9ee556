"""No password, key or user name reaches run.json, a table, a page or the terminal."""

import json
import re
import shutil
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import interrupted_after, rows, run_file, toy

import visualizer
from visualizer.options.references import set_secrets_aside, with_secrets, without_folders
from visualizer.system.secrets import Cleaner

SECRETS = {
    "api_key": "S3CRET",
    "wandbApiKey": "S3CRET",
    "AWS_SECRET_ACCESS_KEY": "S3CRET/x+y",
    "nested": {"db": [{"password": "S3CRET with spaces"}]},
    "credentials": {"user": "alice", "pin": 735173},
    "auth": ["alice", "S3CRET"],
    "headers": [["Authorization", "Bearer S3CRET"]],
    "command": ["sim", "--token", "S3CRET"],
    "line": "sim --api-key S3CRET --fast",
    "url": "postgres://alice:S3CRET@localhost:5432/x",
    "slash": "redis://alice:S3/CRET@localhost/0",
    "at": "amqp://alice:S3@CRET@localhost",
    "feed": "https://example.org/a?page=2&access_token=S3CRET#top",
    "maps": "https://example.org/a?key=S3CRET",
    "dsn": "host=db password='S3CRET x' port=1",
    "object": "Settings(name='a', client_secret='S3CRET')",
    "json": '{"password": "S3CRET"}',
    "tracker": "0123456789abcdefS3CRET0123456789abcdef01",
    "llm": "sk-S3CRET-abcdef",
    "data": "file:///home/alice/d.csv",
    "home": "/Users/alice",
    "windows": "C:\\Users\\alice smith\\x.csv",
    "forward": "C:/Users/alice/x.csv",
}
LEAK = re.compile("S3|(?<!SE)CRET|alice|735173")
HARMLESS = {
    "num_tokens": 5000,
    "token": 3,
    "obs_key": "action_mask",
    "key": "red",
    "secret_door": True,
    "token_reward": 0.25,
    "passengers": "many",
    "map": "maps/home/large_2018-01-01_12-00-00.txt",
    "server": "http://localhost:8000/run@120",
    "reference": "s3://bucket@120::main",
}


def leaks(folder):
    files = (each for each in Path(folder).iterdir() if each.suffix not in (".png", ".npz"))
    # The pictures in a page are base64, which holds any short text.
    texts = {each.name: re.sub(r"[\w+/]{200,}", "", each.read_text()) for each in files}
    return [name for name, text in texts.items() if re.search("S3CRET|alice|735173", text)]


@pytest.mark.parametrize("key", SECRETS)
def test_a_secret_is_hidden_once_and_for_all(key):
    clean = Cleaner().setting({key: SECRETS[key]})
    assert not LEAK.search(json.dumps(clean))
    assert Cleaner().setting(clean) == clean


def test_the_settings_of_a_game_stay():
    assert Cleaner().setting(HARMLESS) == HARMLESS


@settings(max_examples=100, derandomize=True, database=None)
@given(st.text("abzAZ09%+=_.!$*-@:/", min_size=1).filter(lambda text: not text[0].isdigit()))
def test_any_password_is_set_aside_and_found_again(password):
    address = f"s3://KEY:x{password.replace('::', '').replace('/', '%2F')}y@bucket/run?region=a"
    assert set_secrets_aside(f"{address}@3::main") == "s3://bucket/run?region=a@3::main"
    assert with_secrets("s3://bucket/run?region=a") == address


@pytest.mark.parametrize(
    "path",
    ["file:///srv/alice/d.csv", "D:/alice/d.csv", "\\\\host\\alice\\d.csv", "/home/alice/a/d.csv"],
)
def test_a_shared_text_keeps_only_the_last_part_of_a_path(path):
    assert without_folders(f"data = {json.dumps(path)}") == 'data = "d.csv"'


def test_no_file_of_a_rollout_has_a_secret_and_a_resume_notices_a_new_one(command):
    def play(**changes):
        game = toy("Attentive", **SECRETS | changes)
        return [*game, "--episodes", 2, "--batch-size", 1, "--html", "--save-dir", "out"]

    with interrupted_after(1):
        command(*play(), status=130)
    printed = command(*play(api_key="S3CRET2"), "--resume", status=2)
    assert "a hidden value in its env config has changed" in printed
    command(*play(), "--resume")
    command("report", "out")
    assert not leaks("out")
    assert run_file("out")["env_config"]["url"] == "postgres://localhost:5432/x"


def test_a_grid_of_secrets_and_a_functions_keywords_keep_their_rows_apart():
    def bot(observation, api_key):
        return 1

    entrants, grid = [partial(bot, api_key="S3CRET"), "random"], {"token": ["S3CRET1", "S3CRET2"]}
    with pytest.warns(UserWarning, match="changed nothing"):
        visualizer.evaluate(entrants, 2, env="toy_envs:Attentive", env_grid=grid, save_dir="out")
    visualizer.report("out")
    assert not leaks("out")
    conditions = {row["condition"] for row in rows("out/scores.csv")}
    assert conditions == {"token=[hidden]", "token=[hidden 2]"}


def test_a_report_cleans_a_folder_that_holds_secrets_and_leaves_it_as_it_is(command):
    command("evaluate", "idle", "random", *toy("Attentive", db="DB")[1:], "--save-dir", "out")
    command("report", "out", "--save-dir", "plain")
    shutil.copytree("out", "old")  # as a release wrote it that hid nothing
    for file in [*Path("old").glob("*.csv"), Path("old/run.json")]:
        text = file.read_text().replace("DB", "postgres://alice:S3CRET@host/x")
        file.write_text(text.replace("random", "s3://alice:S3CRET@bucket/run"))
    before = {each: each.read_bytes() for each in Path("old").iterdir()}
    command("report", "old", "--save-dir", "sent")
    visualizer.report(visualizer.open("old"), save_dir="sent_too")
    assert not leaks("sent") and not leaks("sent_too")
    assert "bucket/run earns" in Path("sent/report.html").read_text()
    assert {each: each.read_bytes() for each in Path("old").iterdir()} == before


def test_the_terminal_repeats_no_password(command):
    printed = command("demo", "--nonsense=s3://KEY:S3CRET@bucket/run", status=2)
    assert "S3CRET" not in printed + command("inspect", "tape://KEY:S3CRET@runs/a", status=2)
