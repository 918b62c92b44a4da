# Agent and verifier in a container each, so that they can be scaled and restarted apart. `models` keeps the agent.
#   docker compose -f docker-compose.yml -f deploy/compose/apart.yml up
services:
  models:
    command: [reground, serve, agent, --host, 0.0.0.0, --port, "8000"]

  verifier:
    profiles: !reset []

  worker:
    environment:
      REGROUND_VERIFIER_URL: http://verifier:8000
    depends_on:
      verifier: { condition: service_healthy }
