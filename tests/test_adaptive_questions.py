import json

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from support import DATA, needs_data, write

import lexmill
from lexmill import UserError
from lexmill.inference.predictor import Predictor
from lexmill.recipes.adaptive_questions import baselines, logs, scoring
from lexmill.recipes.adaptive_questions.generator import Generating
from lexmill.recipes.adaptive_questions.tracing import Chances, Histories, chances
from lexmill.recipes.adaptive_questions.tutor import read_open_rows
from lexmill.runtime import reading, tables
from lexmill.runtime.models import find_model
from lexmill.runtime.steps import Plan

EXACT = {f"{key}.precision": "fp32" for key in ("train", "generator")}
LEARNER = {"questions": ["yes", "a dog", "yes", "yes"], "answers": [False, True, True, True]}
SLAM = """# prompt:She EATS.
# user:a/b+c  countries:DE  days:{days}  client:web  session:lesson  format:{form}  time:null
{id}01  Ella  PRON  Case=Nom  nsubj  2{labels[0]}
{id}02  come  VERB  Mood=Ind  ROOT   0{labels[1]}

"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("questions")
    keys = EXACT | {
        "preset": "tiny",
        "data": {"learners": 96, "responses": 30},
        "train.learning_rate": 0.01,
    }
    keys |= {
        "generate": {"states": 500, "samples": 8},
        "generator": {"epochs": 3, "learning_rate": 0.02},
    }
    return out, lexmill.run("adaptive-questions", keys, out=out).metrics


def read(tmp_path, *files):
    plan = Plan(str(tmp_path / "out"))
    table = plan.add("logs", logs.read_logs, files)
    plan.run()
    return table


def test_slam_takes_labels_from_its_key_and_one_mistake_is_wrong(tmp_path):
    blocks = [
        ("x", 2.5, "reverse_translate", ["  0", "  1"]),
        ("y", 0.1, "listen", ["  0", "  0"]),
        ("z", 10, "reverse_translate", ["", ""]),
        ("w", 1, "reverse_translate", ["  0", "  0"]),
    ]
    text = "".join(SLAM.format(id=a, days=b, form=c, labels=d) for a, b, c, d in blocks)
    file, key = (
        write(tmp_path / "es.slam.dev", text),
        write(tmp_path / "es.slam.dev.key", "z01 0\nz02 0\n"),
    )
    table = read(tmp_path, file, key)
    assert [*tables.read_rows(table)] == [
        {"id": "a/b+c", "questions": ["she eats."] * 3, "answers": [True, False, True]}
    ]
    assert table.facts()["rejected"] == {"another format than reverse_translate": 1}
    with pytest.raises(UserError, match=r"line 11 has no labels\. Name its \.key"):
        read(tmp_path, file)


def test_a_log_is_sorted_by_time_and_an_unclear_date_is_refused(tmp_path):
    text = (
        "Student;Item;Correct;Date\n007;0;Yes;2024-03-10\n007;<Y>;FALSE;2024-03-02 "
        "09:00\n007;b;;2024-03-11\n"
    )
    table = read(tmp_path, write(tmp_path / "a.csv", text))
    assert [*tables.read_rows(table)] == [
        {"id": "007", "questions": ["< y>", "0"], "answers": [False, True]}
    ]
    assert table.facts()["rejected"] == {"no answer": 1}
    for old, new, cause in (
        ("2024-03-10", "10/03/2024", "its order is unclear"),
        ("Yes", "0.5", "neither right nor wrong"),
    ):
        with pytest.raises(UserError, match=cause):
            read(tmp_path, write(tmp_path / "b.csv", text.replace(old, new)))


@pytest.mark.parametrize(
    "times",
    [
        ("2024-03-02,10:00", "2024-03-02,9:05", "2024/03/01,23:00"),
        ("2024-03-03,1.5", "2024-03-02,7", "2024-03-01,30"),
    ],
)
def test_a_date_goes_before_a_time_and_takes_its_clock(tmp_path, times):
    rows = "".join(f"a,{question},1,{own}\n" for question, own in zip("zyx", times, strict=True))
    file = write(tmp_path / "a.csv", f"learner,question,correct,date,time\n{rows}")
    assert next(tables.read_rows(read(tmp_path, file)))["questions"] == ["x", "y", "z"]


def test_a_later_file_is_no_history_for_learners_held_out_of_an_earlier_one(tmp_path):
    text = "learner,question,correct\n" + "".join(f"{n},a,1\n{n},b,0\n" for n in range(4))
    keys = {f"data.{own}": write(tmp_path / f"{own}.csv", text).uri for own in ("train", "dev")}
    keys |= {"preset": "tiny", "dkt_units": 0, "train.max_steps": 1}
    metrics = lexmill.run("adaptive-questions", EXACT | keys, out=tmp_path / "out").metrics
    assert (metrics["test_own_record_auc"], metrics["dev_own_record_auc"]) == (0.5, 1)


def test_an_open_row_has_the_recent_responses_and_the_last_old_ones_to_its_question(tmp_path):
    text = "learner,question,correct\n" + "a,old,0\n" * 9 + "a,old,1\n" + "a,new,1\n" * 300
    plan = Plan(str(tmp_path / "out"))
    table = plan.add("rows", read_open_rows, [write(tmp_path / "a.csv", f"{text}a,old,\n")], 2)
    plan.run()
    (row,) = tables.read_rows(table)
    assert json.loads(row["pair"]) == [["old", False], ["old", True], *[["new", True]] * 256]


def test_a_chance_is_that_of_yes_in_the_whole_softmax_and_sees_no_answer_of_its_own(trained):
    task = Chances(find_model(f"{trained[0]}/model"), 64, 2)
    past, _ = Histories(task).responses(LEARNER)
    ids = [token for own in past for token in own]
    assert (
        task.tokenizer.decode(ids)
        == "<Q> yes <A> <N> <Q> a dog <A> <Y> <Q> yes <n> <A> <Y> <Q> yes <n> <y> <A> <Y>"
    )
    marks, plain = (
        Histories(task).marks,
        transformers.AutoModelForCausalLM.from_pretrained(task.model.location),
    )
    expected = (
        plain(torch.tensor([ids]))
        .logits[0, np.equal(ids, marks["<A>"])]
        .softmax(1)[:, marks["<Y>"]]
        .tolist()
    )
    before = {key: own[:3] for key, own in LEARNER.items()} | {"next": ["a dog", "yes"]}
    whole, coming = chances(Predictor(task), [LEARNER, before])
    assert [*whole, coming[1]] == pytest.approx([*expected, expected[3]], abs=1e-5)


@given(sizes=st.lists(st.integers(0, 30), min_size=1, max_size=40), limit=st.sampled_from([32, 64]))
def test_each_response_is_new_in_one_window_that_starts_at_a_question(trained, sizes, limit):
    own = Histories(Chances(find_model(f"{trained[0]}/model"), limit, 9))
    learner = {"questions": ["a " * n for n in sizes], "answers": [True] * len(sizes)}
    past, (coming,) = own.responses(learner, learner["questions"][:1])
    windows = list(own.windows(past))
    assert sum(len(ends) for _, ends in windows) == len(sizes)
    assert all(ids[0] == own.marks["<Q>"] and len(ids) <= limit for ids, _ in windows)
    assert len(own.state(past) + coming) <= limit


def test_only_the_question_has_a_loss_and_the_target_is_one_vector(trained):
    task = Generating(find_model(f"{trained[0]}/model/generator"), 64, 2)
    network, row = (
        task.build(torch.float32).eval(),
        LEARNER | {"next": ["a dog", "yes"], "chances": [0.25, 0.9]},
    )
    batch = task.collate(network, [*task.encode([row])])
    assert task.tokenizer.decode(batch.targets[1]) == "a dog </s> yes </s>"
    total = 0
    for prompt, text, chance in zip(
        task.prompts(row, row["chances"]), row["next"], row["chances"], strict=True
    ):
        ids = torch.tensor(prompt + (own := task.tokenizer(text)["input_ids"]))
        vectors = network.writer.get_input_embeddings()(ids.clamp(min=0))
        vectors[len(prompt) - 2] = network.control(torch.tensor([4 * chance - 2]))
        logits = network.writer(inputs_embeds=vectors[None]).logits[0, len(prompt) - 1 : -1]
        total += torch.nn.functional.cross_entropy(
            logits, torch.tensor(own), reduction="sum"
        ).item()
    assert task.loss(network, batch)["loss"].item() == pytest.approx(total, rel=1e-4)


def test_dkt_sees_only_earlier_answers(trained):
    (folder,) = trained[0].glob("steps/dkt-*/model")
    predict = Predictor(baselines.DeepTracing(find_model(str(folder))))
    first, second = predict([LEARNER, LEARNER | {"answers": [False, True, False, False]}])
    assert np.isclose(first, second).tolist() == [True, True, True, False]


def test_calibration_counts_by_tenths():
    found = scoring.calibration(np.array([1, 0, 1, 1]), np.array([0.02, 0.08, 0.95, 1.0]))
    assert found == [(0.05, 0.5, 2), (0.975, 1.0, 2)]


def test_the_generator_follows_its_target_for_simulated_learners(trained):
    out, metrics = trained
    assert metrics["test_lm_kt_auc"] > 0.7
    assert metrics["rmse_of_targets"] < 0.15
    assert metrics["perplexity"] < metrics["perplexity_shuffled_target"]
    assert "simulated learners" in (out / "report.html").read_text()


def test_predict_gives_chances_and_questions_for_the_open_rows(trained, tmp_path):
    hard = "nobody remembers which bridge collapsed"
    text = (
        f"learner,question,correct,target\nada,yes,1,\nada,yes,,\nbo,{hard},,\nada,,,0.9\nada,,,2\n"
    )
    facts = lexmill.predict(trained[0], write(tmp_path / "a.csv", text).uri, tmp_path / "b.jsonl")
    easy, other, written, _ = map(json.loads, (tmp_path / "b.jsonl").read_text().splitlines())
    assert (easy["id"], other["id"], easy["chance"] > other["chance"]) == ("ada", "bo", True)
    assert written["question"]
    assert facts["problems"] == {"a target that is not from 0 to 1": 1}
    assert lexmill.load(trained[0])([{"text": "Yes", "pair": '[["yes", true]]'}])[0][
        "chance"
    ] == pytest.approx(easy["chance"], abs=1e-5)


def test_the_papers_path_runs_on_gpt_2_and_later_files_have_earlier_history(gpt, tmp_path):
    files = {
        f"data.{side}": write(
            tmp_path / f"{side}.csv",
            "user,prompt,correct\n"
            + "".join(f"u{n % 3},{side} text {n % 4},{n % 2}\n" for n in range(12)),
        ).uri
        for side in ("train", "dev", "test")
    }
    keys = {
        "preset": "paper",
        "model": gpt,
        "max_length": 128,
        "train.max_steps": 2,
        "generator.max_steps": 2,
    }
    keys |= {
        "generate": {"states": 4, "samples": 1, "judge": gpt, "decode.max_tokens": 3},
        "dkt.epochs": 1,
    }
    metrics = lexmill.run("adaptive-questions", EXACT | keys | files, out=tmp_path / "out").metrics
    assert metrics["test_own_record_auc"] == metrics["test_own_record_unseen_auc"] == 0.5
    assert metrics["fluency_real"] > 1


@needs_data
def test_the_real_log_has_its_known_baselines(tmp_path):
    whole, plan = (
        read(tmp_path, *reading.find_files([f"{DATA}/adaptive-questions/spanish*"])),
        Plan(str(tmp_path)),
    )
    sides = [plan.add("side", logs.take_learners, whole, 4, own) for own in (False, True)]
    plan.run()
    train, test = ([*tables.read_rows(own)] for own in sides)
    answers, found = (
        np.concatenate([own["answers"] for own in test]),
        baselines.simple_chances(train, test),
    )
    assert (len(test), len(answers), whole.facts()["has_text"]) == (9, 25461, False)
    aucs = [round(roc_auc_score(answers, found[name]), 3) for name in ("item-mean", "own-record")]
    assert aucs == [0.683, 0.806]


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5), st.integers(0, 3))))
def test_the_weighted_auc_is_scikit_learns_with_ties_and_absent_learners(responses):
    answers, found, weights = map(
        np.array, zip((True, 2, 1), (False, 2, 1), *responses, strict=True)
    )
    assert scoring.weighted_auc(answers, found, weights) == pytest.approx(
        roc_auc_score(answers, found, sample_weight=weights)
    )
