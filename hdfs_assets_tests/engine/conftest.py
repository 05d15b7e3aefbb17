"""Spark with real separate executors. One process can have only one Spark, so these tests run in
a pytest of their own (make test-engine), once on Spark 3.5 and once on Spark 4.
"""

import os
import sys

import pytest


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    import pyspark
    from pyspark.sql import SparkSession

    assert pyspark.SparkContext._active_spark_context is None, "Run this folder by itself."
    folder = tmp_path_factory.mktemp("cluster")
    jars = os.listdir(os.path.join(pyspark.__path__[0], "jars"))
    os.environ.update(
        SPARK_HOME=pyspark.__path__[0],
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_LOCAL_HOSTNAME="127.0.0.1",
        SPARK_SCALA_VERSION="2.13" if any("_2.13-" in name for name in jars) else "2.12",
        PYSPARK_PYTHON=sys.executable,
    )
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.master.rest.enabled": "false",
        "spark.log.level": "ERROR",
        "spark.sql.session.timeZone": "Asia/Tokyo",
        "spark.sql.warehouse.dir": str(folder),
        "spark.executorEnv.PYTHONPATH": os.getcwd(),
    }
    builder = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings)
    with builder.getOrCreate() as session:
        yield session
