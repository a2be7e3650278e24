# Three nodes with TLS. In this directory:
#
#   ./make-secrets secrets roost1 roost2 roost3
#   docker compose up --detach --wait
#   docker compose exec roost1 roostdb cli
name: roostdb

x-node: &node
  build:
    context: ../..
    dockerfile: docs/deploy/Dockerfile
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  # The default of --max-memory follows this.
  mem_limit: 2g
  secrets: [password, peer-secret, http-token, node.pem, node-key.pem, ca.pem]
  healthcheck:
    test: [CMD, roostdb, cluster, status]
    interval: 10s
    start_period: 5m

x-settings: &settings
  ROOSTDB_PEERS: roost1:7433,roost2:7433,roost3:7433
  ROOSTDB_HTTP: 0.0.0.0:7480
  ROOSTDB_PASSWORD_FILE: /run/secrets/password
  ROOSTDB_PEER_SECRET_FILE: /run/secrets/peer-secret
  ROOSTDB_HTTP_TOKEN_FILE: /run/secrets/http-token
  ROOSTDB_TLS_CERT: /run/secrets/node.pem
  ROOSTDB_TLS_KEY: /run/secrets/node-key.pem
  ROOSTDB_TLS_CA: /run/secrets/ca.pem

services:
  roost1:
    <<: *node
    environment: { <<: *settings, ROOSTDB_ADVERTISE: "roost1:7433" }
    volumes: [roost1:/data]
    ports: ["127.0.0.1:7433:7433"]
  roost2:
    <<: *node
    environment: { <<: *settings, ROOSTDB_ADVERTISE: "roost2:7433" }
    volumes: [roost2:/data]
    ports: ["127.0.0.1:7434:7433"]
  roost3:
    <<: *node
    environment: { <<: *settings, ROOSTDB_ADVERTISE: "roost3:7433" }
    volumes: [roost3:/data]
    ports: ["127.0.0.1:7435:7433"]

volumes:
  roost1:
  roost2:
  roost3:

secrets:
  password: { file: secrets/password }
  peer-secret: { file: secrets/peer-secret }
  http-token: { file: secrets/http-token }
  node.pem: { file: secrets/node.pem }
  node-key.pem: { file: secrets/node-key.pem }
  ca.pem: { file: secrets/ca.pem }
