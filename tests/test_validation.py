import pytest

from pfcmodels.fitting.linear.ridge import Ridge
from pfcmodels.fitting.pfc import isotropic as pfc
from validation import __main__ as suite
from validation.session import Live, peer


@pytest.mark.parametrize("recorded", [False, True], ids=["live", "recorded"])
@pytest.mark.parametrize("package", suite.PACKAGES)
def test_agreement_with_r(package, recorded):
    own = peer(package, recorded)
    if not recorded and not isinstance(own, Live):
        pytest.skip(f"R's {package} is not installed")
    cases = [
        case
        for case in suite.CASES
        if case.package == package and not (recorded and case.live_only)
    ]
    checks = [(case.name, check) for case in cases for check in case.run(own)]
    assert len(checks) > len(cases) > 0
    assert [pair for pair in checks if not pair[1].passed] == []


def mismatches(capsys):
    assert suite.main(["--recorded"]) == 1
    return [line for line in capsys.readouterr().out.splitlines() if line.endswith("MISMATCH")]


def test_the_suite_sees_a_wrong_divisor(monkeypatch, capsys):
    right = pfc.isotropic_variance
    monkeypatch.setattr(pfc, "isotropic_variance", lambda *arguments: right(*arguments) * 60 / 59)
    assert any("pfc isotropic" in line and "Delta" in line for line in mismatches(capsys))


def test_the_suite_sees_a_wrong_ridge_scale(monkeypatch, capsys):
    right = Ridge.path

    def wrong(self, training, scale, penalties):
        return right(self, training, scale, penalties * training.n / (training.n - 1))

    monkeypatch.setattr(Ridge, "path", wrong)
    assert {line.split()[0] for line in mismatches(capsys)} == {"ridge"}


def test_live_fails_without_r(monkeypatch):
    monkeypatch.setattr(suite, "live_versions", lambda package: None)
    assert suite.main(["--live"]) == 2


def test_a_changed_question_is_not_answered_from_a_recording():
    with pytest.raises(LookupError, match="stale"):
        peer("pls", True).ask("pls n>p #0", "pls_fit", {"x": [1.0]})
