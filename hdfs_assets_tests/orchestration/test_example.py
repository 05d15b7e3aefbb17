from hdfs_assets.definitions import defs
from hdfs_assets.sandbox import samples
from hdfs_assets_tests.orchestration.runs import run, tick
from hdfs_assets_tests.support import files_of, query


def test_every_asset_of_the_example_materializes(kudu_masters, hdfs_folder, instance, monkeypatch):
    monkeypatch.setenv("KUDU_MASTERS", kudu_masters)
    monkeypatch.setenv("HDFS_URL", hdfs_folder)
    samples.load_kudu(kudu_masters)
    samples.load_rates(hdfs_folder)
    example = defs()

    assert len(tick(example, instance, "fx_rates_arrivals").asset_events) == 7
    assert run(example, instance, 1, 2, only=["fact_txn", "daily_revenue"]).success
    assert run(example, instance, only=["customer"]).success

    revenue = query(
        f"{hdfs_folder}/data/finance/daily_revenue", "SELECT sum(payments), count(euros) FROM t"
    )
    assert revenue == [(2 * samples.ROWS_A_DAY, 10)]
    found = files_of(f"{hdfs_folder}/staging/exports/customer")
    [text] = [data.decode() for name, data in found.items() if name.endswith(".csv")]
    assert len(text.splitlines()) == 901
