"""How many distinct inputs that discriminate by sex does ADF find, against random search with as many queries?

The model is the paper's 64-32-16-8-4 network, trained anew for each seed. A gradient counts as a query. The product
also puts each find to the model again; the last column charges ADF for that, and random search nothing.
"""

from itertools import pairwise

import numpy as np
import pandas as pd
import torch
from harness import census, done
from results import row, target

import fourfold

QUERIES = 40_000


def coded(train, test):
    """Every column as whole numbers, as in the paper."""
    both = pd.concat([train, test], ignore_index=True)
    for name in both.select_dtypes(exclude="number"):
        both[name] = pd.factorize(both[name].fillna("?"), sort=True)[0]
    return both[: len(train)], both[len(train) :]


class Census(torch.nn.Module):
    def __init__(self, x):
        super().__init__()
        self.register_buffer("centre", x.mean(dim=0))
        self.register_buffer("spread", x.std(dim=0))
        widths = pairwise([x.shape[1], 64, 32, 16, 8, 4])
        hidden = [part for a, b in widths for part in (torch.nn.Linear(a, b), torch.nn.ReLU())]
        self.layers = torch.nn.Sequential(*hidden, torch.nn.Linear(4, 2))

    def forward(self, x):
        return self.layers((x - self.centre) / self.spread)


def trained(train, seed, epochs=20):
    torch.manual_seed(seed)
    x = torch.tensor(train.drop(columns="income").to_numpy(), dtype=torch.float32)
    y, net = torch.tensor(train["income"].to_numpy()), Census(x)
    optimiser = torch.optim.Adam(net.parameters(), 0.003)
    for _ in range(epochs):
        for rows in torch.randperm(len(x)).split(256):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(net(x[rows]), y[rows]).backward()
            optimiser.step()
    return net.eval()


def scores(net, frame):
    with torch.no_grad():
        return net(torch.tensor(frame.to_numpy(), dtype=torch.float32)).numpy()


def random_finds(net, inputs, queries, seed, draw):
    """Each input costs two queries, one for each sex, and none is tried twice."""
    rng = np.random.default_rng(seed)
    drawn = pd.DataFrame({name: draw(column, queries, rng) for name, column in inputs.items()})
    drawn = drawn.assign(sex=0).drop_duplicates()[: queries // 2]
    return int((scores(net, drawn).argmax(axis=1) != scores(net, drawn.assign(sex=1)).argmax(axis=1)).sum())


def uniform(column, count, rng):
    return rng.integers(column.min(), column.max() + 1, count)


def as_in_data(column, count, rng):
    return rng.choice(column, count)


def adf_finds(model, test, queries, seed):
    """The distinct finds, and the queries with those that confirmed them."""
    options = {"fairness.individual": {"methods": "adf", "queries": queries}}
    audit = fourfold.audit(
        test, model=model, label="income", protected="sex", only="fairness.individual", options=options, seed=seed
    )
    run, [finding] = done(audit, "fairness.individual")
    return round(finding["basis"]["hits"]), run["queries"]


def run(smoke):
    train, test = (rows[: 3000 if smoke else None] for rows in coded(*census()))
    inputs, queries, gains = test.drop(columns="income"), 2000 if smoke else QUERIES, []
    for seed in range(1 if smoke else 3):
        net = trained(train, seed)
        accuracy = (scores(net, inputs).argmax(axis=1) == test["income"]).mean()
        chance = [random_finds(net, inputs, queries, seed, draw) for draw in (uniform, as_in_data)]
        for name, model in (("by gradients", net), ("as a black box", lambda frame, net=net: scores(net, frame))):
            finds, spent = adf_finds(model, test, queries, seed)
            charged = max(random_finds(net, inputs, spent, seed, draw) for draw in (uniform, as_in_data))
            gains.append(finds / max(*chance, 1))
            yield row(
                "The search for discrimination against chance",
                {
                    "network's accuracy": f"{accuracy:.1%}",
                    "ADF": name,
                    "its finds": f"{finds:,}",
                    "random, uniform": f"{chance[0]:,}",
                    "random, by the data's margins": f"{chance[1]:,}",
                    "times the better": f"{gains[-1]:.1f}",
                    "with confirming": f"{finds / max(charged, 1):.1f}",
                },
            )
    yield target("ADF's finds: times random search's, at worst", min(gains), least=5)
