import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.datasets import dump_svmlight_file, load_wine
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import subgrad as sg
from subgrad.cli import main

FIT = "fit flats.csv --use area,floor,district"
WINE = Path(__file__).parents[2] / "examples" / "wine.csv"


def reference_lasso(alpha):
    return make_pipeline(StandardScaler(), linear_model.Lasso(alpha, tol=1e-12, max_iter=10**5))


def test_the_wine_example_is_scikit_learns_lasso_in_the_original_units(subgrad):
    found = subgrad("fit --target alcohol --json --tol 1e-10", WINE).json()
    wine = load_wine()
    X, y = wine.data[:, 1:], wine.data[:, 0]
    scaler, lasso = reference_lasso(found["alpha"]).fit(X, y)
    assert list(found["coefficients"]) == wine.feature_names[1:]
    assert_allclose(list(found["coefficients"].values()), lasso.coef_ / scaler.scale_, atol=1e-5)
    assert (found["status"], found["task"], found["cross_validated"]) == (
        "optimal",
        "regression",
        True,
    )
    assert 0 <= found["gap"] <= 1e-10 * found["objective"]


@pytest.mark.parametrize("options", ["", "--alpha 20"])
def test_the_held_out_score_and_its_baseline_are_those_of_the_seeded_folds(subgrad, flats, options):
    frame, X = flats
    y = frame["rent"].to_numpy()
    found = subgrad(f"{FIT} --target rent --folds 4 --seed 7 --json {options}").json()
    for name, model in [("model", reference_lasso(found["alpha"])), ("baseline", DummyRegressor())]:
        predicted = cross_val_predict(model, X, y, cv=KFold(4, shuffle=True, random_state=7))
        assert found["held_out"][0][name] == pytest.approx(
            np.mean((y - predicted) ** 2) ** 0.5, 1e-4
        )


MODELS = [
    ("rent", "--alpha 9", "Lasso", {"alpha": 9}),
    ("rent", "--alpha 1 --l1-ratio 0.8", "ElasticNet", {"alpha": 1, "l1_ratio": 0.8}),
    ("rent", "--model Ridge --alpha 1", "ElasticNet", {"alpha": 1, "l1_ratio": 0}),
    ("rent", "--model GroupLasso --alpha 9", "GroupLasso", {"alpha": 9, "groups": [0, 1, 2, 2]}),
    ("rent", "--group area,floor --alpha 9", "GroupLasso", {"alpha": 9, "groups": [0, 0, 1, 1]}),
    (
        "rent",
        "--alpha 50 --unpenalised district",
        "Lasso",
        {"alpha": 50, "penalty_weights": [1, 1, 0, 0]},
    ),
    (
        "rent",
        "--alpha 1 --positive --no-intercept",
        "Lasso",
        {"alpha": 1, "positive": True, "fit_intercept": False},
    ),
    ("rent", "--alpha 9 --no-standardize", "Lasso", {"alpha": 9, "standardize": False}),
    ("rent", "--model huber --alpha 0", "HuberRegression", {}),
    ("rent", "--quantile 0.8 --alpha 0.01", "QuantileRegressor", {"quantile": 0.8, "alpha": 0.01}),
    ("rent", "--model svr -C 9 --epsilon 5", "LinearSVR", {"C": 9, "epsilon": 5}),
    ("dear", "--model logistic -C 2", "LogisticRegression", {"C": 2}),
    ("dear", "--alpha 0.1", "LogisticRegression", {"C": 1 / 9, "l1_ratio": 1}),
    (
        "dear",
        "--model logistic -C 2 --balanced",
        "LogisticRegression",
        {"C": 2, "class_weight": "balanced"},
    ),
    ("band", "-C 2", "LogisticRegression", {"C": 2, "l1_ratio": 1}),
    ("dear", "--model svm -C 2", "LinearSVC", {"C": 2}),
    ("band", "--model svm -C 2", "LinearSVC", {"C": 2}),
]


@pytest.mark.parametrize(("target", "options", "name", "parameters"), MODELS)
def test_a_saved_model_predicts_as_the_estimator_does(
    subgrad, flats, target, options, name, parameters
):
    frame, X = flats
    estimator = getattr(sg, name)(**{"standardize": True} | parameters).fit(
        X, frame[target].to_numpy()
    )
    found = subgrad(f"{FIT} --target {target} {options} --out m.json --json").json()
    assert found["objective"] == pytest.approx(estimator.result_.fun, rel=2e-6)
    table = subgrad("predict m.json flats.csv").csv()
    for predicted in (table["prediction"], sg.load_model("m.json").predict(frame)):
        expected = estimator.predict(X)
        if target == "rent":
            assert list(predicted) == pytest.approx(expected)
        else:  # A support vector of one class can tie exactly with a class that scores -1 always.
            scores = np.sort(estimator.decision_function(X).reshape(len(X), -1))
            clear = np.diff(scores, prepend=-np.inf)[:, -1] > 1e-3
            assert clear.mean() > 0.9
            assert list(np.array(predicted)[clear]) == list(expected[clear])
    if name == "LogisticRegression":
        shares = table[[f"probability_{label}" for label in estimator.classes_]]
        assert_allclose(shares, estimator.predict_proba(X), atol=1e-6)
        assert_allclose(sg.load_model("m.json").predict_proba("flats.csv"), shares)


@pytest.mark.parametrize(
    "options",
    [f"-t rent -m {model}" for model in ["ridge", "group-lasso", "huber", "quantile", "svr"]]
    + [f"-t dear -m {model}" for model in ["logistic", "group-logistic", "svm"]]
    + ["-t band --one-se", "-t rent --weights weight"],
)
def test_cross_validation_beats_the_baseline(subgrad, flats, options):
    found = subgrad(f"{FIT} {options} --folds 3 --json").json()
    assert found["status"] == "optimal"
    assert found["held_out"]
    for score in found["held_out"]:
        assert (score["model"] > score["baseline"]) == (score["measure"] == "accuracy")


def test_weights_count_as_repeated_rows(subgrad, flats):
    frame, _ = flats
    repeated = frame[np.repeat(np.arange(frame.height), frame["weight"])]
    options = "--target rent --use area,floor --alpha 9 --json"
    weighted = subgrad(f"fit flats.csv {options} --weights weight").json()
    piped = subgrad(f"fit - {options}", stdin=gzip.compress(repeated.write_csv().encode())).json()
    assert weighted["coefficients"] == pytest.approx(piped["coefficients"])


def test_several_quantiles_bracket_the_stated_share_of_rows(subgrad, flats):
    found = subgrad(f"{FIT} -t rent --quantile 0.9,0.1,0.5 --alpha 0 --out m.json --json").json()
    assert list(found["coefficients"]["area"]) == ["0.1", "0.5", "0.9"]
    table, rent = subgrad("predict m.json flats.csv").csv(), flats[0]["rent"]
    assert table["prediction"].equals(table["quantile_0.5"])
    for quantile in (0.1, 0.9):
        fitted = table[f"quantile_{quantile}"]
        assert (rent < fitted - 1e-2).mean() <= quantile <= (rent < fitted + 1e-2).mean()


def test_libsvm_text_needs_no_target(subgrad, flats):
    frame, X = flats
    y = np.where(frame["dear"] == "yes", 1, -1)
    dump_svmlight_file(X, y, "flats.svm", zero_based=False)
    found = subgrad("fit flats.svm --model logistic -C 1 --out m.json --json").json()
    expected = make_pipeline(StandardScaler(), linear_model.LogisticRegression(tol=1e-10)).fit(X, y)
    assert list(found["coefficients"]) == ["1", "2", "3", "4"]
    predicted = subgrad("predict m.json -", stdin=b"0 1:50 9:7\n0\n")
    rows = [[50, 0, 0, 0], [0, 0, 0, 0]]
    assert_allclose(predicted.csv()["probability_1"], expected.predict_proba(rows)[:, 1], atol=1e-4)
    assert "Ignored 1 value" in predicted.err


def test_the_summary_says_what_was_done(subgrad, flats):
    flats[0].with_row_index("id").write_csv("flats.csv")
    outcome = subgrad("fit flats.csv --target DEAR --drop rent,band,weight")
    expected = ["90 rows", "Left out 'id'", "classification", "cross-validation", "district=hill"]
    for words in [*expected, "Held-out accuracy", "most common class", "optimal", "proved gap"]:
        assert words in outcome.out


def test_a_fit_that_falls_short_exits_with_3(subgrad, flats):
    outcome = subgrad(f"{FIT} --target dear -C 100 --max-iter 1 --tol 1e-12 --folds 0")
    assert outcome.code == 3
    assert "Status max_iter" in outcome.out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit flats.csv --target rnet", "Did you mean 'rent'?"),
        ("fit flats.csv --target rent --drop flor", "Did you mean 'floor'?"),
        ("fit flats.csv --target rent --model laso", "Did you mean 'lasso'?"),
        ("fit flats.csv", "--target"),
        ("fit nowhere.csv --target rent", "nowhere.csv: No such file"),
        ("fit flats.csv --target dear --model lasso", "row 2"),
        ("fit flats.csv --target rent --model svm", "is no class"),
        ("fit flats.csv --target rent --alpha nan", "--alpha must be finite"),
        ("fit flats.csv --target rent --alpha 1 -C 1", "not both"),
        ("fit flats.csv --target rent --quantile 90", "between 0 and 1"),
        ("fit flats.csv --target rent --model lasso --quantile 0.9", "--model quantile"),
        ("fit flats.csv --target rent --folds 1", "--folds"),
        ("fit flats.csv --target rent --encoding klingon", "--encoding"),
        ("fit flats.csv --target rent --out flats.csv", "overwrite"),
        ("fit flats.csv --target rent --out no/m.json", "no folder"),
        ("predict flats.csv flats.csv", "not a complete model file"),
    ],
)
def test_a_mistake_gets_one_line_and_exit_code_2(subgrad, flats, line, message):
    before = Path("flats.csv").read_bytes()
    outcome = subgrad(line)
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert message in outcome.err
    assert Path("flats.csv").read_bytes() == before


def test_a_class_with_one_row_is_named(subgrad, flats):
    frame, _ = flats
    frame[10, "dear"] = "yse"
    frame.write_csv("flats.csv")
    assert "row 12, column 'dear': 'yse'" in subgrad(f"{FIT} --target dear").err
    assert subgrad(f"{FIT} --target dear -C 1 --json").json()["held_out"] == []


def test_help_imports_nothing_heavy():
    script = "from subgrad.cli import main; main(['fit', '--help'])"
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-c", script],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "polars", "sklearn", "numba", "matplotlib", "rich"}
    assert "--target" in run.stdout


def test_an_input_is_not_overwritten_under_another_name(subgrad, flats, monkeypatch):
    Path("parts").mkdir()
    flats[0].write_parquet("parts/a.parquet")
    for source in ["parts", "parts/*.parquet"]:
        assert "overwrite" in subgrad(f"fit {source} -t rent --out parts/a.parquet").err
    before = Path("flats.csv").read_bytes()
    with Path("flats.csv").open() as redirected:
        monkeypatch.setattr(sys, "stdin", redirected)
        with pytest.raises(SystemExit, match="2"):
            main(["fit", "-", "-t", "rent", "--out", "flats.csv"])
    assert Path("flats.csv").read_bytes() == before


def test_use_names_the_only_columns(subgrad, flats):
    found = subgrad("fit flats.csv -t rent --use area --categorical floor --alpha 1 --json").json()
    assert list(found["coefficients"]) == ["area"]


def test_merged_spellings_are_named(subgrad, flats):
    frame, _ = flats
    frame[3, "district"] = "HILL"
    frame.write_csv("flats.csv")
    assert "read 'HILL' as other spellings" in subgrad(f"{FIT} -t rent --alpha 1").out
