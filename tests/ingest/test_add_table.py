"""Adding the rows of a spreadsheet, however it was saved."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from attnindex import Error
from attnindex.cli import main
from tests.support.toy import save

CLEAN = """sku,photo,name,price,code,sale
007,img/0.png,"Café, large",9.5,012,TRUE
8,img/1.png,Mug,1200,34,false
"""
EXPECTED = {
    "007": {"name": "Café, large", "price": 9.5, "code": "012", "sale": True},
    "8": {"name": "Mug", "price": 1200, "code": "34", "sale": False},
}
SEMICOLONS = (
    "sku;photo;name;price;code;sale\n007;img/0.png;Café, large;9,50;012;TRUE\n8;img/1.png;Mug;1.200;34;false"
)


@pytest.fixture
def load(toy_index, tmp_path):
    for seed in range(4):
        save(tmp_path / "shop" / "img" / f"{seed}.png", seed)

    def load(content, **options):
        (table := tmp_path / "shop" / "table.csv").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return toy_index.add_table(table, **{"image": "photo", "key": "sku", "workers": 1} | options)

    return load


def stored(index):
    return {key: index.get(key).metadata for key in index}


def test_the_field_to_group_by_is_spelt_as_the_caller_gave_it(toy_index, load):
    load("SKU,photo\n1,img/0.png\n1,img/1.png")
    assert stored(toy_index) == {"1": {"sku": "1"}, "1#2": {"sku": "1"}}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        SEMICOLONS,
        CLEAN.replace("9.5", '"9,5"'),
        "sep=;\n" + SEMICOLONS,
        SEMICOLONS.replace(";", "\t").encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        '"Spring" list; by sku,,,,,\n\n,,,,,\n' + CLEAN.replace("\n", "\n,,,,,\n\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("sku,photo,", " SKU , Photo, ").replace(',"', ', "').replace("img/", "img\\"),
        CLEAN.replace("1200", '"1,200"') + CLEAN.splitlines()[0],
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(toy_index, load, content):
    report = load(content)
    assert report.failed == [] and repr(stored(toy_index)) == repr(EXPECTED)
    assert load(CLEAN).unchanged == ["007", "8"]


@pytest.mark.parametrize(
    ("content", "cause", "remedy"),
    [
        (CLEAN.encode("cp1252"), "line 2 is not text in utf-8", {"encoding": "cp1252"}),
        (
            "sku;photo;kg\n1;img/0.png;2\n2;img/1.png;1.250",
            "line 3: '1.250' .* 1.25 or 1250",
            {"decimal": ","},
        ),
        (CLEAN.replace("photo", "picture"), "named 'photo'; .* 'sku', 'picture'", {"image": "picture"}),
        (CLEAN.replace("code", "name"), "two columns named 'name'", None),
        (CLEAN.replace("Mug", '"Mug'), "line 3 cannot be read", None),
        ("", "the table is empty", None),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(toy_index, load, content, cause, remedy):
    with pytest.raises(Error, match=cause):
        load(content)
    assert len(toy_index) == 0 and (remedy is None or len(load(content, **remedy).added) == 2)


def test_a_missing_number_or_a_row_of_units_leaves_the_others_numbers(toy_index, load):
    load("sku,photo,kg,title\n,,in 1 kg,\n1,img/0.png,n/a,1984\n2,img/1.png,2,Emma\n3,img/2.png,3,Ulysses")
    assert toy_index.keys(where={"kg": {"$gte": 2}}) == ["2", "3"]
    assert stored(toy_index)["1"] == {"kg": "n/a", "title": "1984"}


def test_bad_rows_are_reported_and_the_others_stored(toy_index, load):
    report = load("sku,photo,name\n1,img/0.png\n2,,x\n,img/1.png,x\n4,img/2.png,a,b\n5,img/no.png,x\n")
    assert [Path(source).name for source, _ in report.failed] == [
        "no.png",
        *(f"table.csv, line {line}" for line in (3, 4, 5)),
    ]
    assert stored(toy_index) == {"1": {}}


@pytest.mark.parametrize(
    ("content", "image"),
    [
        ("sku,photo,n\na,img/0.png,1\nb,img/2.png,2\na,img/1.png,", "photo"),
        ('sku,photo,n\na,"img/0.png, img/1.png",1\nb,img/2.png,2', "photo"),
        ("sku,front,back,n\na,img/0.png,img/1.png,1\nb,img/2.png,,2", ["front", "back"]),
    ],
)
def test_a_product_may_have_several_photos(toy_index, load, content, image):
    assert load(content, image=image).failed == [] and toy_index.get("a#2").path.endswith("1.png")
    first = {"sku": "a", "n": 1}
    assert stored(toy_index) == {"a": first, "a#2": first, "b": {"sku": "b", "n": 2}}


def test_without_a_key_column_the_keys_are_the_paths(toy_index, load, tmp_path):
    load("sku,photo\n007,img/0.png\n007,img/1.png", key=None)
    assert stored(toy_index) == {str(tmp_path / "shop" / "img" / f"{n}.png"): {"sku": "007"} for n in (0, 1)}


def test_the_command_adds_a_table_and_creates_no_index_for_a_bad_one(toy_index, load, tmp_path):
    def run(index, *arguments):
        return CliRunner().invoke(main, ["add", str(index), "--table", str(table), *arguments])

    (table := tmp_path / "shop" / "table.csv").write_bytes(SEMICOLONS.encode())
    result = run(toy_index.info()["path"], "--image-column", "photo", "--key-column", "sku")
    assert result.stdout == "2 added\n" and stored(toy_index) == EXPECTED
    assert [run(tmp_path / "new", *more).exit_code for more in ([], ["--image-column", "x"])] == [2, 1]
    assert not (tmp_path / "new").exists()
