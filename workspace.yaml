load_from:
  - python_module: egodata_assets.definitions
