from hdfs_assets.cli import main

main(prog_name="hdfs-assets")
