"""The manual's examples run. Blocks marked `text` are those that cannot."""

import json
import re
import shlex
from pathlib import Path

import pytest
from support import FIXTURES, MIXER, ROOT, assert_same_actions

import visualizer
from visualizer.user_code.registrations import BUILDERS

WORKED_EXAMPLE = ROOT / "docs/evaluating.md"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    """Long episodes are cut short."""
    text = re.sub(r"(horizon[ =])\d{3,}", r"\g<1>30", page.read_text())
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language) and page != WORKED_EXAMPLE]
    return [pytest.param(page, id=page.name) for page in pages]


@pytest.fixture(autouse=True)
def forget_registered_models():
    yield
    BUILDERS.pop("two_layers", None)


@pytest.mark.parametrize("page", pages_with("sh"))
def test_commands(page, command):
    for line in "".join(blocks(page, "sh")).splitlines():
        program, *arguments = shlex.split(line, comments=True)
        assert program == "visualize-rllib"
        assert command(*arguments)


@pytest.mark.parametrize("page", [each for each in pages_with("python") if each.id != "models.md"])
def test_programs(page, capsys):
    exec("".join(blocks(page, "python")), {})
    assert capsys.readouterr().out


@pytest.mark.slow
def test_from_training_seeds_to_the_report(command, ray_instance):
    exec("".join(blocks(WORKED_EXAMPLE, "python")), {})
    test_commands(WORKED_EXAMPLE, command)
    assert visualizer.open("scores").scores["trials"].tolist() == [2, 2, 1]
    assert "lr=0.0001" in Path("to_send/report.html").read_text()


def test_the_registered_model_takes_rllibs_actions(command):
    Path("twin.py").write_text(blocks(ROOT / "docs/models.md", "python")[0])
    run = FIXTURES / "runs/ray_1.13.0_tf_free_std"
    arguments = [run, *MIXER, "--deterministic"]
    arguments += ["--config", '{"model": {"custom_model": "two_layers"}}', "--log-actions"]
    command.refuses(*arguments, saying="register_model")
    command(*arguments, "--import", "twin", "--save-dir", "out")
    assert_same_actions("out", json.loads((run / "actions.json").read_text()))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert all(
        (page.parent / file).exists() for file in re.findall(r'src="(.*?)"', page.read_text())
    )
    for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if heading:
            assert f"#-{heading}\n" in target.read_text().lower().replace(" ", "-")
