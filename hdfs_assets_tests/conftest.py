pytest_plugins = ["hdfs_assets.sandbox.fixtures"]
