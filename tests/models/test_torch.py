import copy

import numpy as np
import pytest
import torch
from planted import people
from torch import nn

import fourfold
from fourfold.models.engine import Engine
from fourfold.models.load import load_table_model

DATA = people(100)[["income", "debt", "repaid"]].astype({"debt": float}).rename(columns={"repaid": "y"})
X = DATA[["income", "debt"]].to_numpy()


def network(outputs=2):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(2, 8), nn.BatchNorm1d(8), nn.Dropout(0.5), nn.Tanh(), nn.Linear(8, outputs))


def expected(module):
    return copy.deepcopy(module).double().eval()(torch.tensor(X)).detach().numpy()


class Counts(nn.Module):
    """Changes a buffer whatever its mode, as a quantisation observer does."""

    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        return x


class Does(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_a_module_is_asked_in_evaluation_mode_and_handed_back_as_it_came(bench, dtype):
    module = network().append(Counts()).to(dtype)
    module[1].eval()
    module[0].bias.requires_grad_(False)
    module[4].weight.grad = torch.ones_like(module[4].weight)
    before, random = copy.deepcopy(module.state_dict()), torch.get_rng_state()

    connected = bench(DATA, module)
    Engine(connected.model).gradients(connected.examples.x, connected.examples.answers.decisions)

    own = copy.deepcopy(module).eval()(torch.tensor(X, dtype=dtype)).detach().double().numpy()
    assert np.allclose(connected.examples.answers.scores, own, atol=1e-6)
    assert [part.training for part in module.modules()] == [True, True, False, True, True, True, True]
    assert [weight.requires_grad for weight in module.parameters()] == [True, False, True, True, True, True]
    assert [weight.grad is None for weight in module.parameters()] == [True] * 4 + [False, True]
    assert (module[4].weight.grad == 1).all() and torch.equal(random, torch.get_rng_state())
    assert all(torch.equal(now, before[n]) and now.dtype == before[n].dtype for n, now in module.state_dict().items())


def test_a_module_that_raises_is_handed_back_too(bench):
    module = network().append(Does(lambda x: 1 / 0))
    with pytest.raises(fourfold.InputError, match="ZeroDivisionError"):
        bench(DATA, module)
    assert all(part.training for part in module.modules())


@pytest.mark.parametrize(("outputs", "task"), [(1, None), (2, None), (3, None), (1, "regression")])
def test_gradients_equal_finite_differences(bench, outputs, task):
    connected = bench(DATA, network(outputs).double(), task=task, model_output=None if task else "logit")
    engine, x, decisions = Engine(connected.model), connected.examples.x, connected.examples.answers.decisions

    def lead(x):
        scores = np.sort(engine.ask(x).scores, axis=1)
        return scores[:, -1] - (0 if task else scores[:, -2])

    slopes = np.column_stack([(lead(x + step) - lead(x - step)) / 2e-6 for step in np.eye(2) * 1e-6])
    with torch.inference_mode():
        assert np.allclose(engine.gradients(x, decisions), slopes, atol=1e-7) and slopes.any()


@pytest.mark.parametrize(("outputs", "steepness"), [(1, 2), (2, 60), (3, 60)])
def test_the_gradient_of_logits_passes_through_a_softmax_or_sigmoid(bench, outputs, steepness):
    logits = network(outputs).append(Does(lambda z: steepness * z))
    squashed = nn.Sequential(logits, nn.Sigmoid() if outputs == 1 else nn.Softmax(dim=1))
    plain = bench(DATA, logits, model_output="logit")
    x, decisions = plain.examples.x, plain.examples.answers.decisions
    wanted = Engine(plain.model).gradients(x, decisions)
    engine = Engine(bench(DATA, squashed).model)
    assert np.allclose(engine.gradients(x, decisions, of_logits=True), wanted, rtol=1e-2, atol=1e-5)
    assert not np.allclose(engine.gradients(x, decisions), wanted, rtol=1e-2, atol=1e-5)


@pytest.mark.parametrize(
    ("function", "slope"),
    [(lambda x: (x[:, 0] > 50).long(), 0), (lambda x: {"logits": x.sub_(50)[:, :1].squeeze()}, 1)],
    ids=["labels", "in place and squeezed"],
)
def test_awkward_modules(bench, function, slope):
    connected = bench(DATA, Does(function))
    engine, x, decisions = Engine(connected.model), connected.examples.x, connected.examples.answers.decisions
    assert (decisions == (X[:, 0] > 50)).all() and engine.ask(x[:1]).decisions == decisions[0]
    assert np.abs(engine.gradients(x[:1], decisions[:1])).tolist() == [[slope, 0]]


def test_what_a_module_cannot_do(bench):
    with pytest.raises(fourfold.InputError, match=r'torch module takes only numbers.*"city".*--features'):
        bench(people().rename(columns={"repaid": "y"}), network(), features="income,city")
    with pytest.raises(fourfold.InputError, match="returned a tuple"):
        bench(DATA, Does(lambda x: (x, x)))
    with pytest.raises(fourfold.InputError, match="lazy"):
        bench(DATA, nn.LazyLinear(2))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["pickle", "script", "export"])
def test_files_need_trust(bench, tmp_path, form):
    module, path = network(), tmp_path / "m.pt2"
    if form == "export":
        example, rows = (torch.ones(4, 2),), [{0: torch.export.Dim.AUTO}]
        torch.export.save(torch.export.export(module.eval(), example, dynamic_shapes=rows), path)
    else:
        torch.save(module, path) if form == "pickle" else torch.jit.script(module).save(path)
    path = path.rename(tmp_path / "m.bin")
    with pytest.raises(fourfold.InputError, match=r"torch file.*--trust-pickle"):
        load_table_model(path)
    assert np.allclose(bench(DATA, path, trust_pickle=True).examples.answers.scores, expected(module), atol=1e-4)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(fourfold.InputError, match="damaged"):
        load_table_model(path, True)


def test_weights_are_no_model(tmp_path):
    torch.save(network().state_dict(), tmp_path / "m.pth")
    with pytest.raises(fourfold.InputError, match=r"weights, not a model.*python:MODULE"):
        load_table_model(tmp_path / "m.pth", True)
