"""A table's rows as the records that `send` writes."""

import pytest

from pipeline.records import formats
from pipeline.sending.table import TableFeed
from pipeline.settings import Settings
from pipeline.simulation.labelling import Labelling
from pipeline.tables import open_table
from pipeline.tables.names import in_named_order, with_listed_values

TABLE = """heat,shift,count,note,day,marks
1,late,1700000001,it rattles a bit,1970-01-02,a|b
2,early,5,,,c
"""


@pytest.fixture
def sent(tmp_path):
    def send(**sections):
        (tmp_path / "t.csv").write_text(TABLE)
        table, settings = open_table(tmp_path / "t.csv"), Settings.of(**sections)
        table.layout = with_listed_values(table.layout, settings)
        chunks = in_named_order(table, table.features, settings)
        codec = formats.codec(settings, "features")
        records = TableFeed(2, Labelling()).records(part for c in chunks for part in (c[:1], c[1:]))
        values = [v for role, batch in records if role == "features" for v in codec.encode(batch)]
        return codec.decode(values).batch.to_pylist(maps_as_pydicts="strict")

    return send


@pytest.mark.parametrize("form", ["avro", "json"])
def test_every_kind_of_column_is_sent(sent, form):
    first, second = sent(topics={"format": form})
    assert (first["categories"], second["categories"]) == ({"shift": "late"}, {"shift": "early"})
    assert (first["texts"], first["times"]) == ({"note": "it rattles a bit"}, {"day": 86_400_000})
    assert (first["tags"], second["tags"]) == ({"marks": ["a", "b"]}, {"marks": ["c"]})
    assert (first["numbers"], second["features"]) == ({"features[1]": 1700000001}, [2, 5])


def test_the_settings_names_order_the_features_and_may_list_a_categorys_values(sent):
    first, second = sent(features={"names": ["Count", "shift=late", "heat", "shift=early"]})
    assert second["features"] == [5, 0, 2, 1]
    assert (first["numbers"], first["categories"]) == ({"features[0]": 1700000001}, None)
