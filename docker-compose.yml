# Set the four secrets in .env first. docs/operations.md shows how.
name: loadlens

x-loadlens: &loadlens
  build: .
  restart: unless-stopped
  init: true
  stop_grace_period: 40s
  volumes: [kernels:/data]

x-environment: &environment
  LOADLENS_DATABASE_URL: postgresql://loadlens:${POSTGRES_PASSWORD:?set it in .env}@postgres/loadlens
  LOADLENS_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis/0
  LOADLENS_SECRET_KEY: ${LOADLENS_SECRET_KEY:?set it in .env}

services:
  api:
    <<: *loadlens
    environment:
      <<: *environment
      LOADLENS_API_KEY: ${LOADLENS_API_KEY:?set it in .env}
    ports: ["${LOADLENS_PUBLISH:-127.0.0.1:8000}:8000"]
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      start_period: 60s

  worker:
    <<: *loadlens
    command: [loadlens, worker, --concurrency, "1"]
    environment: *environment
    deploy: {replicas: 2}
    depends_on:
      api: {condition: service_healthy}  # it has applied the migrations
    healthcheck:
      test: [CMD, python, -c, "import os, redis; redis.from_url(os.environ['LOADLENS_BROKER_URL']).ping()"]
      interval: 30s

  postgres:
    image: postgres:17
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_USER: loadlens
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, loadlens]
      interval: 5s

  # Redis needs no volume: the job table is the truth, and lost messages are published again.
  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s

volumes:
  postgres:
  kernels:
