name: Newest peers

on:
  schedule:
    - cron: '17 4 * * 1'
  workflow_dispatch:

permissions:
  contents: read

jobs:
  peer:
    runs-on: ubuntu-latest
    container:
      image: node:24-bookworm
      options: --init --shm-size=1g
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        # One at a time, so that a failure names its package. Nest's are released together.
        packages:
          - >-
            @nestjs/common @nestjs/core @nestjs/testing @nestjs/microservices @nestjs/websockets @nestjs/platform-express
            @nestjs/platform-fastify @nestjs/platform-socket.io @nestjs/platform-ws rxjs reflect-metadata
          - '@nestjs/axios axios'
          - '@electric-sql/pglite'
          - '@opentelemetry/api'
          - bullmq
          - ioredis
          - pg
          - prom-client
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
          generate-run-shell: false
      - run: .ci/newest-peers ${{ matrix.packages }}
