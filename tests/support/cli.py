from click.testing import CliRunner

from dagbai.cli import main


def run_command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
