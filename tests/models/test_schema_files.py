import pytest

from optikit import InputError
from optikit.models.options import ServerOptions


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_schema_is_read_in_any_encoding_of_json(tmp_path, encoding):
    (file := tmp_path / "schema.json").write_text('{"title": "Café"}', encoding=encoding)
    assert ServerOptions(schema=file).schema == {"title": "Café"}


def test_a_schema_that_is_too_large_is_refused_by_its_name(tmp_path):
    (file := tmp_path / "schema.json").write_text("{}".ljust(1_000_001))
    with pytest.raises(InputError, match=r"schema\.json': that file is over the limit of 1 MB"):
        ServerOptions(schema=str(file))
