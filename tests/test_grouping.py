from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from lexmill.recipes.argctrl import aspects
from lexmill.recipes.argctrl.documents import aspect_key, aspect_name, group
from lexmill.recipes.argctrl.novelty import TrainingText
from lexmill.recipes.argctrl.settings import Grouping
from lexmill.runtime.tables import Rejected


def arguments(*specs):
    pairs = [(stance, aspect) for stance, aspect, count in specs for _ in range(count)]
    return [
        {"id": f"{n:03d}", "key": n, "text": f"t{n}", "score": n, "stance": s, "aspects": [a]}
        for n, (s, a) in enumerate(pairs)
    ]


def grouped(rows, reserved=(), **bounds):
    outcomes = list(group(rows, set(reserved), Grouping(**bounds)))
    kept = [row for row in outcomes if not isinstance(row, Rejected)]
    return kept, Counter(row.reason for row in outcomes if isinstance(row, Rejected))


def test_names_and_keys():
    assert aspect_name("The Costs of") == "costs"
    assert aspect_key("right to life") == aspect_key("Rights of life") != aspect_key("right")


def test_a_group_takes_its_commonest_form_and_best_documents():
    rows = arguments(
        ("PRO", "cost", 2), ("PRO", "the Costs", 3), ("PRO", "ax", 4), ("CON", "cost", 1)
    )
    kept, reasons = grouped(rows, reserved=[4], min_arguments=2, max_arguments=3)
    assert [(row["aspect"], row["score"]) for row in kept] == [
        ("cost", 3),
        ("cost", 2),
        ("cost", 1),
    ]
    assert sorted(reasons.values()) == [1, 1, 1, 4]
    assert {row["aspect"] for row in grouped(rows, min_arguments=5)[0]} == {"costs"}


def test_a_stance_takes_over_unused_quota():
    rows = arguments(
        ("PRO", "jobs", 9), ("PRO", "price", 8), ("PRO", "risk", 7), ("CON", "jobs", 4)
    )
    kept, _ = grouped(rows, min_arguments=2, quota=10)
    sizes = Counter((row["stance"], row["aspect"]) for row in kept)
    assert sizes == {("PRO", "jobs"): 9, ("PRO", "price"): 7, ("CON", "jobs"): 4}


specs = st.tuples(
    st.sampled_from(["PRO", "CON"]),
    st.sampled_from(["job", "jobs", "tax", "the"]),
    st.integers(1, 9),
)


@given(st.lists(specs, max_size=8), st.integers(1, 4), st.integers(4, 8), st.integers(4, 15))
def test_bounds_hold_and_every_argument_is_accounted_for(given_specs, least, most, quota):
    rows = arguments(*given_specs)
    kept, reasons = grouped(rows, min_arguments=least, max_arguments=most, quota=quota)
    assert len(kept) + reasons.total() == len(rows)
    assert len(kept) <= 2 * quota
    assert all(
        least <= n <= most for n in Counter((r["stance"], r["aspect"]) for r in kept).values()
    )
    assert kept == grouped(rows[::-1], min_arguments=least, max_arguments=most, quota=quota)[0]


def test_candidates_follow_the_papers_filter():
    text = "The right to life, in 2020, isn't cheap"
    assert [text[a:b] for a, b in aspects.candidates(text)] == [
        "right",
        "right to life",
        "life",
        "cheap",
    ]


def test_a_changed_word_does_not_hide_a_copy():
    sentence = (
        "Nuclear plants take so long to build that the same money "
        "would cut more emissions if it went to wind and sun."
    )
    known = TrainingText.of([sentence, "Too short by far."])
    assert known.holds(sentence.upper())
    assert known.holds(sentence.replace("money", "sum"))
    assert known.holds("too short, by far")
    assert not known.holds(
        "Nuclear plants take so long to build, and wind farms are ready within two years."
    )


@given(st.integers(6, 40), st.data())
def test_no_one_edit_hides_a_copy_of_any_length(size, data):
    parts = [f"w{n}" for n in range(size)]
    known, at = TrainingText.of([" ".join(parts)]), data.draw(st.integers(0, size - 1))
    for new in ([], ["other"], ["other", parts[at]]):
        assert known.holds(" ".join([*parts[:at], *new, *parts[at + 1 :]]))
