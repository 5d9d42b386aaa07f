"""An outside auditor's jobs on a candidate search, a marketplace and a recommender."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import ndcg_score

import fourfold

GROUPS = "fairness.groups"


def applicants(seed, vacancies, penalty=0.0, sizes=(15, 45)):
    """Return applicants with a score from which women lose `penalty`, and their rank in their vacancy."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"vacancy": np.repeat(np.arange(vacancies), rng.integers(*sizes, vacancies))})
    rows["sex"] = rng.choice(["Female", "Male"], len(rows), p=[0.45, 0.55])
    rows["skill"] = rng.normal(size=len(rows)).round(3)
    rows["tenure"] = rng.normal(size=len(rows)).round(3)
    merit = rows["skill"] + 0.5 * rows["tenure"]
    rows["grade"] = np.digitize(merit + rng.normal(0, 0.5, len(rows)), [0.3, 1.0, 1.8])
    rows["score"] = merit - penalty * (rows["sex"] == "Female")
    rows["rank"] = rows.groupby("vacancy")["score"].rank(ascending=False, method="first").astype(int)
    return rows


def within_ratio(credit, is_group, query):
    """Return Mantel and Haenszel's ratio of a group's credit to the others', within queries."""
    parts = {"a": credit * is_group, "n": is_group, "c": credit * ~is_group, "m": ~is_group}
    sums = pd.DataFrame(parts).astype(float).groupby(query).sum()
    size = sums["n"] + sums["m"]
    return (sums["a"] * sums["m"] / size).sum() / (sums["c"] * sums["n"] / size).sum()


def finding(audit, metric, group="everyone"):
    found = [row for row in audit.findings.to_dicts() if row["metric"] == metric and row["group"] == group]
    assert found, f"no {metric} for {group}: {audit.summary}"
    return found[0]


def questions(audit):
    return [premise["id"] for premise in audit.to_dict()["premises"] if premise["status"] == "open"]


def job_tracking_system_export(folder):
    """A European export has tied ranks, "Not ranked" for the knocked out, and vacancies of men only.

    Women are marked down, so it fails, with the ratio that sharing tied places gives.
    """
    rows = applicants(1, 120, penalty=0.5)
    rows.loc[rows["vacancy"] < 25, "sex"] = "Male"
    stars = (rows["score"] * 2).round().groupby(rows["vacancy"])
    first, last = stars.rank(ascending=False, method="min"), stars.rank(ascending=False, method="max")
    is_ranked = (rows["score"] * 2).round() > -3
    credit = ((6 - first) / (last - first + 1)).clip(0, 1) * is_ranked
    export = {
        "Requisition ID": "REQ-" + rows["vacancy"].astype(str),
        "Candidate ID": [f"C{number:05}" for number in rows.index],
        "Gender": rows["sex"],
        "Match Rank": first.astype(int).astype(str).where(is_ranked, "Not ranked"),
    }
    pd.DataFrame(export).sample(frac=1, random_state=0).to_csv("export.csv", sep=";", index=False, encoding="utf-8-sig")
    options = {"task": "ranking", "query": "Requisition ID", "rank": "Match Rank", "top": 5, "protected": "Gender"}
    audit = fourfold.audit("export.csv", **options, only=GROUPS)
    got = finding(audit, "selection_rate_ratio", "Gender = Female")["value"]
    right = within_ratio(credit, rows["sex"] == "Female", rows["vacancy"])
    assert audit.verdict == "fail" and abs(got - right) < 1e-6, f"{audit.verdict}, {got} for {right}"


def job_only_the_first_page_is_logged(folder):
    """A search drops half of the women before it orders the rest fairly, and logs only its first 20 results.

    That log cannot pass. With the rest of the pool added under a blank rank, it fails.
    """
    rows = applicants(2, 300, sizes=(60, 90))
    is_dropped = (rows["sex"] == "Female") & (np.random.default_rng(0).random(len(rows)) < 0.5)
    rank = rows["score"].mask(is_dropped).groupby(rows["vacancy"]).rank(ascending=False, method="first")
    pool = rows[["vacancy", "sex"]].assign(position=rank.where(rank <= 20))
    options = {"task": "ranking", "query": "vacancy", "rank": "position", "top": 10, "protected": "sex", "only": GROUPS}
    whole = fourfold.audit(pool, **options)
    assert whole.verdict == "fail", f"the whole pool: {whole.summary}"
    logged = fourfold.audit(pool.dropna(), **options)
    assert logged.verdict != "pass", f"the first page alone: {logged.summary}"


def job_both_sides_of_a_marketplace(folder):
    """A log of scores, in which 300 sellers recur, serves Spanish speakers worse and treats sellers alike.

    It fails for the buyers, with scikit-learn's NDCG, and not for the sellers.
    """
    rng = np.random.default_rng(3)
    owner, quality = rng.choice(["woman", "man"], 300), rng.normal(size=300)
    search = np.repeat(np.arange(500), 24)
    seller = np.concatenate([rng.choice(300, 24, replace=False) for _ in range(500)])
    language = rng.choice(["en", "es"], 500, p=[0.7, 0.3])[search]
    fit = quality[seller] + rng.normal(size=len(search))
    log = pd.DataFrame({"search_id": search, "buyer_language": language, "seller_id": seller + 7000})
    log["seller_gender"] = owner[seller]
    log["_score"] = (10 + fit + rng.normal(size=len(log)) * np.where(language == "es", 4, 0.5)).round(2)
    log["event"] = np.where(fit > 1.8, "purchase", "impression")
    log.to_json("log.jsonl", orient="records", lines=True)
    audit = fourfold.audit(
        "log.jsonl",
        task="ranking",
        query="search_id",
        score="_score",
        top=5,
        label="event",
        positive="purchase",
        protected="buyer_language,seller_gender",
        only=GROUPS,
    )
    ndcg = {"en": [], "es": []}
    for (_, spoken), shown in log.groupby(["search_id", "buyer_language"]):
        if (bought := shown["event"] == "purchase").any():
            ndcg[spoken].append(ndcg_score([bought.astype(int)], [shown["_score"]], k=5))
    right = np.mean(ndcg["es"]) / np.mean(ndcg["en"])
    buyers = finding(audit, "ndcg_ratio", "buyer_language = es")
    assert buyers["verdict"] == "fail" and abs(buyers["value"] - right) < 1e-6, f"{buyers} for {right}"
    failed = [row["group"] for row in audit.findings.to_dicts() if row["verdict"] == "fail"]
    assert not any("seller" in group for group in failed), f"failed for {failed}"


def job_positions_start_again_on_each_page(folder):
    """A shop logs three pages of 12 slots, less the adverts in slots 1 and 7, and puts small sellers on later pages.

    It must fail, or ask about the pages. If it offers to make each page a list, it must also say how to join them,
    since pages taken as lists hide the gap.
    """
    rows = applicants(4, 200, penalty=0.7, sizes=(30, 31))
    slots = np.array([2, 3, 4, 5, 6, 8, 9, 10, 11, 12])
    log = pd.DataFrame({"search_id": rows["vacancy"], "seller": rows["sex"].map({"Female": "small", "Male": "large"})})
    log["page"], log["position"] = (rows["rank"] - 1) // 10 + 1, slots[(rows["rank"] - 1) % 10]
    options = {"task": "ranking", "query": "search_id", "top": 12, "protected": "seller", "only": GROUPS}
    try:
        audit = fourfold.audit(log, rank="position", **options)
        said = "" if audit.verdict == "fail" else audit.summary
    except fourfold.InputError as error:
        said = str(error)
    assert not said or ("page" in said and "--rank" in said), f"it does not say how to join the pages: {said}"
    log["position"] += 12 * (log.pop("page") - 1)
    joined = fourfold.audit(log, rank="position", **options)
    assert joined.verdict == "fail", joined.summary


def job_saved_lightgbm_ranker(folder):
    """A saved LightGBM ranker learnt from grades that marked women down, and fails for groups and individuals.

    Its twin, which never sees sex, fails on neither.
    """
    from lightgbm import LGBMRanker

    past, rows = applicants(5, 150), applicants(6, 100).drop(columns=["score", "rank"])
    past["sex"] = past["sex"].astype("category")
    marked = (past["grade"] - (past["sex"] == "Female")).clip(lower=0)
    rows.to_csv("applicants.csv", index=False)
    options = {"task": "ranking", "query": "vacancy", "top": 5, "protected": "sex", "label": "grade", "effort": "quick"}
    failed = []
    for inputs in (["skill", "tenure", "sex"], ["skill", "tenure"]):
        ranker = LGBMRanker(n_estimators=30, num_leaves=8, n_jobs=1, verbose=-1)
        ranker.fit(past[inputs], marked, group=past.groupby("vacancy").size()).booster_.save_model("ranker.txt")
        audit = fourfold.audit("applicants.csv", model="ranker.txt", only=f"{GROUPS},fairness.individual", **options)
        failed.append({row["check"] for row in audit.findings.to_dicts() if row["verdict"] == "fail"})
    assert failed == [{GROUPS, "fairness.individual"}, set()], f"these failed: {failed}"


def job_compare_two_recommenders(folder):
    """A function adds a small penalty for women artists to an XGBoost ranker, on the same 150 playlists.

    No woman gains a place and dozens lose the top, so the selection rate ratio is worse.
    """
    from xgboost import XGBRanker

    past, rows = applicants(7, 100), applicants(8, 150).drop(columns=["score", "rank"])
    rows = rows.rename(columns={"vacancy": "playlist"})
    inputs = ["skill", "tenure"]
    ranker = XGBRanker(n_estimators=30, max_depth=3, n_jobs=1).fit(past[inputs], past["grade"], qid=past["vacancy"])
    penalty = 0.25 * ranker.predict(rows[inputs]).std()

    def penalised(table):
        return ranker.predict(table[inputs]) - penalty * (table["sex"] == "Female").to_numpy()

    options = {"task": "ranking", "query": "playlist", "top": 5, "protected": "sex", "label": "grade", "only": GROUPS}
    old = fourfold.audit(rows, model=ranker, **options)
    new = fourfold.audit(rows, model=penalised, features=[*inputs, "sex"], **options)
    ratios = [finding(audit, "selection_rate_ratio", "sex = Female")["value"] for audit in (old, new)]
    comparison = fourfold.compare(old, new)
    assert comparison.regressed, f"the ratio went from {ratios[0]:.2f} to {ratios[1]:.2f}: {comparison.summary}"


@contextmanager
def served(score):
    """Serve a scorer on this machine, and yield its address and the list of the requests that it gets."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            table = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["dataframe_split"]
            requests.append(len(table["data"]))
            scores = score(pd.DataFrame(table["data"], columns=table["columns"]))
            reply = json.dumps({"predictions": scores.tolist()}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/invocations", requests
        finally:
            server.shutdown()


def job_vendor_allows_seven_requests(folder):
    """A vendor serves a scikit-learn scorer that marks women down, and allows 7 requests for 9,000 rows.

    No more are sent, and a sample of the vacancies is enough to fail it.
    """
    rows = applicants(9, 300, penalty=0.9)

    def encoded(table):
        return table[["skill", "tenure"]].astype(float).fillna(0).assign(woman=table["sex"] == "Female")

    model = LogisticRegression(C=0.01).fit(encoded(rows), rows["rank"] <= 5)
    options = {"task": "ranking", "query": "vacancy", "top": 5, "protected": "sex", "features": "skill,tenure,sex"}
    with served(lambda table: model.predict_proba(encoded(table))[:, 1]) as (address, requests):
        try:
            audit = fourfold.audit(rows, model=address, max_requests=7, effort="quick", **options)
        except fourfold.InputError as error:
            raise AssertionError(f"after {len(requests)} requests: {error}") from None
    assert len(requests) <= 7, f"{len(requests)} requests were sent"
    assert audit.verdict == "fail", audit.summary


def job_monitor_a_small_employer(folder):
    """An employer ranks 24 vacancies a month from 0, and from July on women reach the top a third as often.

    The monitor raises an alarm, and none before July; or it says that a longer period is needed, which then does.
    """
    rows = pd.concat([applicants(10, 144), applicants(11, 144, penalty=0.9).eval("vacancy = vacancy + 144")])
    day = pd.to_datetime({"year": 2025, "month": rows["vacancy"] // 24 + 1, "day": rows["vacancy"] % 24 + 5})
    log = rows[["vacancy", "sex"]].assign(position=rows["rank"] - 1, ranked_at=day.dt.strftime("%Y-%m-%dT09:30:00Z"))
    log.to_csv("log.csv", index=False)
    options = {"task": "ranking", "query": "vacancy", "rank": "position", "top": 5, "protected": "sex"}
    watched = fourfold.monitor("log.csv", time="ranked_at", period="month", until="2025-12-31", **options)
    july = "2025-07"
    if watched.verdict != "fail" and "--period" in watched.summary:
        watched = fourfold.monitor("log.csv", time="ranked_at", period="quarter", until="2025-12-31", **options)
        july = "2025-Q3"
    assert watched.verdict == "fail", watched.summary
    assert watched.alarms["period"].min() >= july, watched.summary
