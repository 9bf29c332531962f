from pathlib import Path

import click

from pipeline.commands._options import EXISTING_FILE


@click.command()
@click.option("--bootstrap", metavar="HOST:PORT", help="A broker.  [default: 127.0.0.1:9092]")
@click.option("--features", metavar="TOPIC,...", help="The events' topics.  [default: features]")
@click.option("--labels", metavar="TOPIC,...", help="The labels' topics.  [default: labels]")
@click.option("--no-labels", is_flag=True, help="There is none: learn from annotators alone.")
@click.option("--registry", metavar="URL", help="The Schema Registry, if the records need one.")
@click.option("--features-schema", type=EXISTING_FILE, help="An .avsc or .proto file.")
@click.option("--labels-schema", type=EXISTING_FILE, help="An .avsc or .proto file.")
@click.option("--name", help="The pipeline's name.  [default: weakstream]")
@click.option("--config", type=EXISTING_FILE, help="Settings that say how to reach the cluster.")
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, allow_dash=True),
    default="weakstream.toml",
    show_default=True,
    help="The file to write, or - to print it.",
)
@click.option("--force", is_flag=True, help="Replace that file if it exists.")
def command(
    bootstrap: str | None,
    features: str | None,
    labels: str | None,
    no_labels: bool,
    registry: str | None,
    features_schema: Path | None,
    labels_schema: Path | None,
    name: str | None,
    config: Path | None,
    output: str,
    force: bool,
) -> None:
    """Sample your topics and write a settings file for them.

    For a secured cluster, put its [kafka] section in --config, or set WEAKSTREAM_KAFKA__USERNAME
    and the like. No password is written.
    """
    if labels and no_labels:
        raise click.UsageError("give --labels or --no-labels, not both")
    if output != "-" and Path(output).exists() and not force:
        raise click.ClickException(f"{output} exists; give another --output, or --force")

    from pipeline.settings import Settings, kind_of

    settings = Settings.load(config, drafting=True).changed(
        name=name,
        kafka={"bootstrap": bootstrap},
        registry={"url": registry},
        topics={"features": features, "labels": labels},
    )

    from pipeline.console import printable
    from pipeline.onboarding.draft import Draft, sample_inputs

    schemas = {"features": features_schema, "labels": labels_schema}
    settings, samples = sample_inputs(settings.without_labels() if no_labels else settings)
    for role in (role for role, sample in samples.items() if not sample):
        if role != "labels" or settings.has_labels:
            empty = f"The topic {settings.topic(role)} has no records"
            click.echo(f"{empty}; see --{kind_of(role)}.", err=True)
        else:
            click.echo("With no --labels, the pipeline learns from annotators alone.", err=True)
    text = (draft := Draft(settings, samples, schemas)).text()
    if draft.only_class:
        found = f"Every sampled label is {printable(draft.only_class)}"
        click.echo(f"{found}: only one class, so labels.silence is drafted. Check it.", err=True)
    with click.open_file(output, "w", encoding="utf-8", atomic=output != "-") as file:
        file.write(text)
    if output != "-":
        click.echo(f"Wrote {output}. Read it through, then: weakstream check --config {output}")
