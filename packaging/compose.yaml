# QUEUELENS_TOKEN=$(openssl rand -hex 24) docker compose -f packaging/compose.yaml up --build
#
# Other services of the project send to http://queuelens:4318.
name: queuelens
services:
  queuelens:
    build: ..
    restart: unless-stopped
    stop_grace_period: 1m
    environment:
      QUEUELENS_TOKEN: ${QUEUELENS_TOKEN:?choose the token that opens the dashboard}
      QUEUELENS_AUTH__ADMIN__ENV: QUEUELENS_TOKEN
    ports:
      - 127.0.0.1:4317:4317
      - 127.0.0.1:4318:4318
      - 127.0.0.1:4380:4380
    volumes:
      - data:/data
      # The folder, so that a file which an editor replaces is still seen.
      - ./config:/etc/queuelens:ro
volumes:
  data:
