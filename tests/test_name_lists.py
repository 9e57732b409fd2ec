"""Lists of names as people save them."""

import pytest
from support import write

from lexmill.recipes.kalm.gazetteers import read_lists
from lexmill.runtime import tables
from lexmill.runtime.steps import Plan


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", '# Exported today\n"Acme Inc"\t3.0\nTotal\t2\nTotal\t5\n'),
        ("a.txt", "Acme\u00a0Inc;3\nTotal,2\n"),
        ("a.tsv", "Firms\n\nID\tName\tCount\n1\tAcme Inc\t3\n2\tTotal\t2\n"),
        ("a.csv", "name,count\nAcme Inc,3\nTotal,2\nTotal:,5\n"),
    ],
)
def test_names_and_counts_without_the_row_of_totals(tmp_path, name, content):
    plan = Plan(str(tmp_path / "out"))
    table = plan.add("lists", read_lists, {"ORG": [write(tmp_path / name, content)]}, ["name"])
    plan.run()
    found = [(row["id"], row["count"]) for row in tables.read_rows(table)]
    assert found == [("ORG Acme Inc", 3), ("ORG Total", 2)]
