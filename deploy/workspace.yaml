load_from:
  - grpc_server:
      host: 127.0.0.1
      port: {env: EGODATA_CODE_PORT}
      location_name: egodata_assets.definitions
