from pathlib import Path

import pandas as pd
import pytest
from matplotlib.image import imread
from support import rows, run_file, tables, toy

import visualizer
from visualizer.rllib.checkpoints.training_log import logged_returns
from visualizer.storage.reward_table import read_reward_table

HEADERS = {
    "totals.csv": "episode,seed,steps,collective_return,mean_return,efficiency,equality,"
    "sustainability,peace,tagged,fired",
    "returns.csv": "episode,seed,agent,policy,return,steps,info_tagged,info_fired",
    "social_metrics.csv": "episode,steps,collective_return,mean_return,efficiency,equality,"
    "sustainability,peace",
    "rewards.csv": "episode,step,agent,reward",
    "actions.csv": "episode,step,agent,policy,action",
}


def test_the_command_and_python_write_the_same_tables(command):
    printed = command(
        "demo",
        2,
        "--episodes",
        3,
        "--horizon",
        20,
        "--seed",
        4,
        "--social-metrics",
        "--log-actions",
        "--save-dir",
        "out",
    )
    result = visualizer.load("demo", 2).rollout(
        3, 4, horizon=20, social_metrics=True, log_actions=True
    )
    assert tables("out") == tables(result.folder)
    assert {name: text.splitlines()[0] for name, text in tables("out").items()} == HEADERS
    pd.testing.assert_frame_equal(result.returns, pd.read_csv("out/returns.csv"), check_dtype=False)
    paid = pd.read_csv("out/rewards.csv").groupby(["episode", "agent"])["reward"].sum()
    assert paid.tolist() == result.returns["return"].tolist()
    assert imread("out/social_metrics.png").std() > 0

    info = run_file("out")
    assert info["complete"]
    assert info["mapping"]["agent-4"] == "shared"
    assert (info["checkpoint"]["number"], len(info["checkpoint"]["sha256"])) == (2, 64)
    for words in ("agent-4", "shared", "equality", f"{info['logged_return']:.1f}"):
        assert words in printed


def test_formulas_stay_text_and_numbers_stay_numbers(command):
    agents = ["=1+1", "+x", "-x", "@x", "'x", 'a,"b"\nc', "NA", "007"]
    game = toy("Counter", agents=agents, info={"cost": -2})
    command(*game, "--social-metrics", "--log-actions", "--save-dir", "out")
    for name in ("returns", "rewards", "actions"):
        assert not any(row["agent"].startswith(tuple("=+-@")) for row in rows(f"out/{name}.csv"))
    assert {float(row["info_cost"]) for row in rows("out/returns.csv")} == {-10}
    assert visualizer.open("out").returns["agent"].tolist() == agents


def test_peace_is_empty_where_the_env_reports_no_tags(command):
    command(*toy("Counter"), "--save-dir", "silent")
    command(*toy("Counter", info={"tagged": 0}), "--save-dir", "peaceful")
    assert rows("silent/social_metrics.csv")[0]["peace"] == ""
    assert float(rows("peaceful/social_metrics.csv")[0]["peace"]) == 3


def test_the_published_table_gives_the_published_metrics(paper, command):
    command("metrics", paper.parent / "rewards_8000.csv", "--save-dir", "out")
    found = pd.read_csv("out/social_metrics.csv")
    assert found["efficiency"].tolist() == [0.562, 0.537, 0.483, 0.540, 0.532]
    equality = [0.891103, 0.947858, 0.923810, 0.860741, 0.869173]
    assert found["equality"].tolist() == pytest.approx(equality, abs=1e-6)
    sustainability = [500.4660, 413.4547, 448.7028, 469.3198, 509.6791]
    assert found["sustainability"].tolist() == pytest.approx(sustainability, abs=1e-4)


@pytest.mark.parametrize("env", ["Gambler", "Traffic", "InTurns"])
def test_our_own_table_gives_the_rollouts_metrics(command, env):
    command(*toy(env), "--episodes", 3, "--social-metrics", "--save-dir", "played")
    command("metrics", "played/rewards.csv", "--save-dir", "read")
    played, read = (pd.read_csv(f"{name}/social_metrics.csv") for name in ("played", "read"))
    pd.testing.assert_frame_equal(played, read)


PLAIN = "0,0,1.5,0\n0,1,0,0\n0,2,1,0\n0,3,1,0.5\n"
OURS = "episode,step,agent,reward\n0,0,a,1.5\n0,1,a,1\n"
SAVED = {
    "BOM and CRLF": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "semicolons and decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "tabs": PLAIN.replace(",", "\t"),
    "a title": "Harvest rewards\n" + PLAIN,
    "a header": "episode,step,one,two\n" + PLAIN,
    "a header with numbers for names": "episode,step,0,1\n" + PLAIN,
    "blank rows": "\n" + PLAIN.replace("\n", "\n,,,\n\n"),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_tables_as_people_save_them(command, text, encoding):
    Path("saved.csv").write_bytes(text.encode(encoding))
    command("metrics", "saved.csv", "--save-dir", "out")
    (row,) = rows("out/social_metrics.csv")
    found = [float(row[name]) for name in ("efficiency", "equality", "sustainability")]
    assert found == pytest.approx([1, 0.625, 7 / 3])


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        (PLAIN + PLAIN, "two runs appended"),
        (PLAIN + "0,4,1", "cut short"),
        (PLAIN + "0,9,1,1", "lacks step 4"),
        (PLAIN + "0,4,1,#REF!", "where a number belongs"),
        ("0;0;1.000;0\n", "thousands"),
        (",0,0,0\n0,1,0,0\n", "Is a cell empty"),
        (OURS.replace("1.5", "n/a"), "line 2, has 'n/a'"),
        (OURS.replace("1.5", ""), "line 2, has nothing in column 'reward'"),
        (OURS.replace("0,0,a", "#N/A,0,a"), "line 2, has '#N/A'"),
        ("0,0\n0,1\n", "has no reward"),
        ("", "has no rows"),
        ("episode,step,reward\n0,0,1\n0,0,2\n", "a column missing"),
        ("0,0,0,0\n0,1,0,0\n0,0,0,1\n", "a column missing"),
        ("step,agent,reward\n0,0,1\n0,1,1\n", "has no episode column"),
        (PLAIN + "0,4,1\n0,5,1,1\n", "Is a cell empty or missing"),
        (OURS + "0,2,<b>**a**</b>,1\n", "spelled another way"),
        (OURS + '0,2,"\x1b[31ma\x1b[0m\nmore",1\n', "spelled another way"),
        (OURS + "0,2,A,1\n", "line 4, has the agent 'A', which looks like 'a'"),
        (OURS.replace(",a,", ",car_1,") + "1,0,car-01,1\n", "spelled another way"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(command, text, saying):
    Path("saved.csv").write_text(text)
    command.refuses("metrics", "saved.csv", saying=saying)


def test_similar_ids_that_share_a_step_are_two_agents(command):
    Path("saved.csv").write_text(OURS + "0,1,A,2.5\n")
    command("metrics", "saved.csv", "--save-dir", "out")
    assert float(rows("out/social_metrics.csv")[0]["mean_return"]) == 2.5


def test_an_empty_last_column_is_not_dropped_in_silence(command):
    Path("saved.csv").write_text(PLAIN.replace("\n", ",\n"))
    assert "read as having 2 agents" in command("metrics", "saved.csv")


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        ("", "utf-8"),
        ("\ufeff", "utf-8"),
        ("\ufeff", "utf-16-le"),
        ("\ufeff", "utf-16-be"),
        ("", "cp1252"),
    ],
)
def test_ids_keep_their_letters_in_any_encoding(mark, encoding):
    text = f'{mark}"episode",step,agent,reward\n0,0,Jürgen,1\n0,0,café €,2\n'
    Path("saved.csv").write_bytes(text.encode(encoding))
    (episode,) = read_reward_table(Path("saved.csv"))
    assert episode.returns == {"Jürgen": 1, "café €": 2}


@pytest.mark.parametrize(
    ("delimiter", "decimal", "encoding"),
    [(";", ",", "cp1252"), ("\t", ".", "utf-16"), (",", ".", "utf-8-sig"), (";", ".", "utf-8")],
)
def test_our_tables_and_trainings_log_are_read_alike_after_a_spreadsheet_has_saved_them(
    command, delimiter, decimal, encoding
):
    def save_again(path, table):
        table.to_csv(path, sep=delimiter, decimal=decimal, encoding=encoding, index=False)

    command(*toy("Gambler", agents=["größe", "b.1"]), "--episodes", 2, "--save-dir", "out")
    save_again("out/returns.csv", returns := visualizer.open("out").returns)
    pd.testing.assert_frame_equal(visualizer.open("out").returns, returns)
    log = pd.DataFrame({"training_iteration": [1, 2], "episode_reward_mean": [0.5, -1.25]})
    save_again("progress.csv", log)
    assert logged_returns(Path()) == {1: 0.5, 2: -1.25}
