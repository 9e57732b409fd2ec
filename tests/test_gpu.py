"""What only a GPU runs: its kernels, and DeepSpeed over NCCL. They need neither Ray nor the hub."""

import pytest
import torch
import torch.distributed as dist
import transformers
from trainings import ROWS, TEXTS, assert_same_course, changed, interrupt, make_job, result

import lexmill
from lexmill.runtime.models import find_model
from lexmill.tasks import packing
from lexmill.tasks.causal import CausalLM
from lexmill.training.loop import train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module")
def plain(tmp_path_factory, gpt):
    train(job := make_job(tmp_path_factory.mktemp("plain"), gpt))
    return job


@pytest.fixture(scope="module")
def one_rank(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"RANK": 0, "LOCAL_RANK": 0, "WORLD_SIZE": 1}.items():
            patch.setenv(name, str(value))
        patch.setenv("NCCL_SOCKET_IFNAME", "lo")
        store = dist.FileStore(str(tmp_path_factory.mktemp("ranks") / "store"), 1)
        dist.init_process_group("nccl", store=store, rank=0, world_size=1)
        yield
        dist.destroy_process_group()


@pytest.mark.parametrize(
    ("kind", "options"),
    [("ctrl", {"dff": 64}), ("gpt2", {}), ("llama", {"num_key_value_heads": 1})],
)
def test_flash_attention_gives_the_padded_loss_and_gradient(make_model, monkeypatch, kind, options):
    task = CausalLM(find_model(make_model(kind, "ForCausalLM", **options)))
    network, examples = task.build(torch.float32).cuda(), list(task.encode(ROWS[:12]))
    calls, flash = [], packing._flash
    monkeypatch.setattr(packing, "_flash", lambda *args: calls.append(1) or flash(*args))

    def learnt(packs, in_bf16):
        network.packs = packs
        with torch.autocast("cuda", torch.bfloat16, enabled=in_bf16):
            loss = task.loss(network, task.collate(network, examples).to("cuda"))["loss"]
        slopes = torch.autograd.grad(loss, [*network.parameters()])
        return loss.item(), torch.cat([own.flatten() for own in slopes])

    (loss, slope), (wanted_loss, wanted) = learnt(True, True), learnt(False, False)
    assert len(calls) == 2
    assert loss == pytest.approx(wanted_loss, rel=1e-2)
    assert (slope - wanted).norm() < 0.03 * wanted.norm()


@pytest.mark.parametrize(
    "changes",
    [
        {"precision": "bf16"},
        {"precision": "fp16"},
        {"weights": "bf16"},
        {"precision": "bf16", "compile": True},
        {"precision": "bf16", "recompute": True},
    ],
    ids=str,
)
def test_16_bits_follow_fp32(plain, gpt, tmp_path, changes):
    train(job := make_job(tmp_path, gpt, **changes))
    assert_same_course(job, plain, 0.03)


def test_a_stopped_training_goes_on_with_the_same_dropout(gpt_with_dropout, tmp_path):
    whole, broken = (make_job(tmp_path / name, gpt_with_dropout) for name in "ab")
    train(whole)
    interrupt(broken, at=5)
    train(broken)
    assert result(broken)["resumed_at"] == 4
    assert_same_course(broken, whole)


@pytest.mark.parametrize("offload", [False, True])
@pytest.mark.parametrize("zero", [1, 2, 3])
def test_deepspeed_goes_on_as_plain_torch_would(one_rank, plain, gpt, tmp_path, zero, offload):
    interrupt(job := make_job(tmp_path, gpt), at=5)
    train(changed(job, zero=zero, offload=offload))
    assert (result(job)["engine"], result(job)["resumed_at"]) == ("DeepSpeedEngine", 4)
    assert_same_course(job, plain, 1e-3)


def test_predictions_are_those_of_transformers_on_the_cpu(bert):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(bert)
    encode = transformers.AutoTokenizer.from_pretrained(bert)
    shares = model(**encode(TEXTS, padding=True, return_tensors="pt")).logits.softmax(1)
    scores = [row["score"] for row in lexmill.load(bert)(TEXTS)]
    assert scores == pytest.approx(shares.amax(1).tolist(), abs=1e-4)
