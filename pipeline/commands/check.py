import json
from pathlib import Path

import click

from pipeline.commands._options import config_option

COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@click.command()
@config_option
@click.option("--json", "as_json", is_flag=True, help="Print the findings as one JSON document.")
def command(config: Path | None, as_json: bool) -> None:
    """Test the settings against the cluster and its records.

    It says how to mend each failure, and exits with 1 if there is one. It writes to no topic.
    """
    from pipeline.settings import Settings

    settings = Settings.load(config)

    from pipeline.console import printable
    from pipeline.onboarding.checkup import findings

    found = []
    for finding in findings(settings):
        found.append(finding)
        if not as_json:
            status = click.style(f"{finding.status:8}", COLOURS[finding.status])
            click.echo(f"{status}{finding.check:11}{printable(finding.found)}")
            for name, reading in (finding.columns or {}).items():
                click.echo(f"{'':19}{printable(name)}: {printable(reading)}")
            if finding.mend:
                click.echo(f"{'':19}To mend it: {printable(finding.mend)}")
    failures = sum(finding.status == "failed" for finding in found)
    if as_json:
        report = [finding._asdict() for finding in found]
        columns = {name: how for f in report for name, how in (f.pop("columns") or {}).items()}
        click.echo(json.dumps({"ok": not failures, "findings": report, "columns": columns}))
    if failures:
        raise click.ClickException(f"{failures} of the checks failed")
