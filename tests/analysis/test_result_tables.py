import pytest

from gcm.analysis import benchmark_results, published_results
from gcm.analysis import result_tables as tables
from gcm.utils.files import write_json


@pytest.fixture
def write_result(tmp_path, monkeypatch):
    """Replaces the stored results by an empty directory, and returns a function that adds one."""
    monkeypatch.setattr(benchmark_results, "get_results_directory", lambda: tmp_path)

    def write(name, **values_by_gate):
        gates = {
            gate: {"paper_f1": value, "macro_f1": value - 0.1, "auroc": 0.5, "harmonic_mean": value}
            for gate, value in values_by_gate.items()
        }
        write_json(tmp_path / f"{name}.json", {"gates": gates})

    return write


def test_f1_table_pairs_paper_f1_with_published_rows(write_result):
    for split, value in enumerate((0.8, 0.8, 0.9, 1.0, 1.0), 1):
        write_result(f"mnist-{split}", counterfactual=value)
    write_result("cifar10-1", counterfactual=0.7, cgdl=0.6)
    write_result("svhn-subset-1", counterfactual=0.5)
    rows = {(row["Method"], row["Source"]): row for row in tables.build_f1_table()}
    measured = rows["Counterfactual", tables.MEASURED]
    assert (measured["MNIST"], measured["CIFAR-10"], measured["SVHN"]) == ("90.0 ± 10.0", "70.0 (1 of 5)", "not run")
    assert rows["GCM-CF, Table 6", tables.PUBLISHED]["MNIST"] == "91.37"
    assert rows["GCM-CF, mean of Table A4", tables.PUBLISHED]["MNIST"] == "92.74"
    assert rows["CGDL", tables.MEASURED]["CIFAR-10"] == "60.0 (1 of 5)"
    assert ("Softmax", tables.MEASURED) not in rows
    cells = {row["Metric"]: row["MNIST"] for row in tables.build_default_gate_table()}
    assert cells["Paper's F1, splits 2-5"] == "92.5 ± 9.6"
    assert cells["Macro-F1, all splits"] == "80.0 ± 10.0"


def test_baseline_table_compares_gates_on_shared_runs(write_result):
    write_result("mnist-1", counterfactual=0.6, softmax=0.5, cgdl=0.7)
    write_result("mnist-2", counterfactual=1.0, softmax=0.9)
    write_result("flo-full-0", counterfactual=0.8, stacking=0.78)
    write_result("equal-time-mnist", max_logit=0.55)
    assert [
        (row["Data"], row["Its score"], row["Our gate"], row["Its lead"]) for row in tables.build_baseline_table()
    ] == [
        ("MNIST", "70.0", "60.0", "+10.0"),
        ("FLO", "78.0", "80.0", "-2.0"),
        ("MNIST, split 1", "55.0", "60.0", "-5.0"),
    ]


def test_tables_show_only_existing_results(write_result):
    assert {row["Source"] for row in tables.build_ablation_table()} == {tables.PUBLISHED}
    assert tables.build_gate_table("arpl", ("auroc",)) == tables.build_baseline_table() == []
    write_result("ablation-no-nu-0", paper=0.8, counterfactual=0.1)
    write_result("ablation-no-nu-2", paper=0.9, counterfactual=0.1)
    write_result("arpl-3", softmax=0.1)
    (row,) = [row for row in tables.build_ablation_table() if row["Source"] == tables.MEASURED]
    assert (row["Loss"], row["Paper's F1"], row["Seeds"]) == ("ν = 0", "85.0 ± 7.1", "2")
    assert [(row["Method"], row["AUROC"]) for row in tables.build_gate_table("arpl", ("auroc",))] == [
        ("Softmax", "50.0")
    ]


@pytest.mark.parametrize("table", ["ZERO_SHOT_ACCURACY", "ENTANGLED_ZERO_SHOT_ACCURACY", "GUNE_FLO_ACCURACY"])
def test_published_h_is_the_harmonic_mean_of_u_and_s(table):
    for unseen, seen, harmonic_mean in getattr(published_results, table).values():
        assert 2 / (1 / unseen + 1 / seen) == pytest.approx(harmonic_mean, abs=0.1)
