"""The commands of the manual run, and print the text that it quotes."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
from support.cli import run_command
from support.paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
END_OF_STUDY = "Collect nothing more"


def list_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def list_commands(block):
    lines = re.findall(r"(?:^|bin/)dagbai (.*)", block, re.M)
    return [shlex.split(line) for line in lines]


class FieldTeam:
    """Fills in the files that commands write for people, from the NHEFS table."""

    def __init__(self):
        self._table = pd.read_csv(ROOT / "examples" / "nhefs" / "data.csv")
        self._unused_rows = self._table.sample(frac=1, random_state=0)
        self._table.drop(columns="wt71").to_csv("cohort.csv", index=False)

    def fill_files(self, arguments, output):
        if "--sheet" in arguments and END_OF_STUDY not in output:
            path = arguments[arguments.index("--sheet") + 1]
            count = int(re.search(r"measure ([\d,]+) new", output)[1].replace(",", ""))
            rows, self._unused_rows = self._unused_rows[:count], self._unused_rows[count:]
            columns = pd.read_excel(path, engine="openpyxl").columns
            rows.assign(subject=rows.index)[columns].to_excel(path, index=False)
        elif arguments[0] == "sample":
            path = arguments[arguments.index("--output") + 1]
            frame = pd.read_csv(path)
            frame["wt71"] = self._table.wt71.where(frame.is_sampled == 1)
            frame.to_csv(path, index=False)


def run_block(commands, team):
    """Yield the outputs. A block that both asks and tells is repeated to the end of its study."""
    while True:
        for arguments in commands:
            result = run_command(*arguments)
            assert result.exit_code == 0, (arguments, result.output)
            yield result.stdout
            if END_OF_STUDY in result.stdout:
                return
            team.fill_files(arguments, result.stdout)
        if not {"ask", "tell"} <= {arguments[1] for arguments in commands}:
            return
        for sheet in Path().glob("*.xlsx"):
            sheet.unlink()


@pytest.mark.parametrize(
    "page", [page for page in PAGES if list_blocks(page, "sh")], ids=lambda page: page.name
)
def test_commands_print_the_quoted_text(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    directory = re.search(r"Run the commands in `(.*?)`", page.read_text("utf-8"))
    monkeypatch.chdir(tmp_path / (directory[1] if directory else ""))
    team, blocks = FieldTeam(), filter(None, map(list_commands, list_blocks(page, "sh")))

    output = "\n".join(text for commands in blocks for text in run_block(commands, team))

    print(output)
    assert output
    for block in list_blocks(page, "text"):
        for paragraph in block.split("\n\n"):
            assert " ".join(paragraph.split()) in " ".join(output.split())


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in slugs
