load_from:
  - python_module:
      module_name: hdfs_assets.definitions
      location_name: hdfs-assets
