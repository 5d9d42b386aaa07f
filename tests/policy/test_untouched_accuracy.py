from planted import lender, people

import fourfold
from fourfold.core.job import Result
from fourfold.policy.judge import judge
from fourfold.policy.load import load_policy
from fourfold.record.basis import Share


def test_proven_accuracy_stands_beside_the_untouched_accuracy_of_the_same_rows():
    record = fourfold.audit(people(200), model=lender, label="repaid", only="performance")._record
    attack = Result("robustness.attack")
    certify = Result("robustness.certify")
    findings = [
        attack.add("clean_accuracy", Share(hits=90, total=150), 150),
        certify.add("clean_accuracy", Share(hits=240, total=300), 300),
        certify.add("certified_accuracy", Share(hits=225, total=300), 300, params={"epsilon": 0.05}),
        certify.add("retained", Share(hits=225, total=240), 240, params={"epsilon": 0.05}),
    ]
    checks = [record.check(result.check).model_copy(update={"status": "done"}) for result in (attack, certify)]
    judged = judge(record.model_copy(update={"checks": checks, "findings": findings}), load_policy("adversarial"))
    assert "75%, against 80% untouched" in judged.pillars["robustness"].score_of
