import json

import pytest
from fake_run import make_verdicts

from labelclean.reviewing.board import EXAMPLES, PAGE, Board, Query

CLASSES = ["bird", "cat", "dog"]


@pytest.fixture
def rows():
    given = [CLASSES[row % 3] if row % 50 else "" for row in range(600)]
    splits = ["test" if row % 7 == 0 else "train" for row in range(600)]
    rows = make_verdicts([f"id{row}" for row in range(600)], given, CLASSES, splits)
    return rows.assign(reviewed=rows.index % 4 == 0, machine_decision=rows.decision, machine_label=rows.refined_label)


def everything(board, **filters):
    found, start = [], 0
    while start is not None:
        page = board.page(Query(**filters, start=start))
        assert page["before"] == len(found)
        found += [item["row"] for item in page["rows"]]
        start = page["next"]
    assert page["total"] == len(found)
    return found


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, "decision != 'keep'"),
        ({"show": "all"}, "index >= 0"),
        ({"show": "drop", "unreviewed": True}, "decision == 'drop' and not reviewed"),
        ({"show": "keep", "split": "test"}, "split == 'test'"),
        ({"show": "all", "reason": "unlabelled"}, "given_label == ''"),
        ({"label": "cat"}, "decision != 'keep' and (given_label == 'cat' or refined_label == 'cat')"),
        ({"pair": json.dumps(["cat", "dog"])}, "given_label == 'cat' and refined_label == 'dog'"),
        ({"show": "all", "label": "fish"}, "index < 0"),
        ({"show": "all", "split": "other"}, "index < 0"),
    ],
)
def test_pages_hold_each_matching_row_once(rows, filters, expected):
    assert sorted(everything(Board(rows, CLASSES), **filters)) == rows.query(expected).index.tolist()


def test_the_most_suspicious_come_first(rows):
    assert rows.clean_prob[everything(Board(rows, CLASSES))].is_monotonic_increasing


def test_reviewing_a_page_does_not_make_the_next_one_skip_rows(rows):
    board = Board(rows, CLASSES)
    waiting = everything(board, unreviewed=True)
    following = board.page(Query(unreviewed=True))["next"]
    rows.loc[waiting[:PAGE], "reviewed"] = True
    board.take_states(rows, waiting[:PAGE])
    assert board.page(Query(unreviewed=True, start=following))["rows"][0]["row"] == waiting[PAGE]


def test_the_pairs_on_offer_are_counted_as_their_filter_finds_them(rows):
    board = Board(rows, CLASSES)
    pairs = board.choices()["pairs"]
    assert len(pairs) == 6
    for pair in pairs:
        assert len(everything(board, show="all", pair=json.dumps([pair["given"], pair["to"]]))) == pair["rows"]


def test_examples_are_the_most_trusted_and_never_the_image_its_duplicates_or_an_overruled_one(rows):
    best = rows.query("reason == 'clean' and given_label == 'cat'").clean_prob.nlargest(4 + EXAMPLES).index.tolist()
    image, original, sibling, dropped, *others = best
    rows.loc[[image, sibling], "duplicate_of"] = rows.id[original]
    rows.loc[dropped, ["decision", "reviewed"]] = "drop", True
    board = Board(rows, CLASSES)
    evidence = board.evidence(image, ["cat"])
    assert evidence["examples"] == [others]
    assert {item["row"] for item in evidence["duplicates"]} == {original, sibling}
    assert {item["row"] for item in board.evidence(original, [])["duplicates"]} == {image, sibling}


def test_an_unlabelled_row_is_valid_json_with_a_suggestion(rows):
    [item] = json.loads(json.dumps(Board(rows, CLASSES).describe([0]), allow_nan=False))
    assert (item["given"], item["clean_prob"], item["suggested"]) == ("", None, rows.top1_label[0])
