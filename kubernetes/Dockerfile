# From the root of this repository: docker build -f kubernetes/Dockerfile -t shop-jobs:1 .
# It runs the example app. For your own, install your project instead, and set ROBIN_APP.
FROM python:3.13-slim

WORKDIR /app
COPY requirements/run.txt ./
RUN pip install --no-cache-dir -r run.txt
COPY pyproject.toml README.md LICENSE COPYING /src/
COPY robin /src/robin
RUN pip install --no-cache-dir --no-deps /src
COPY examples/library.py ./

ENV ROBIN_APP=library MALLOC_ARENA_MAX=2
USER 10001

# The master is PID 1: it handles TERM and reaps orphans, so it needs no init or shell.
ENTRYPOINT ["robin"]
CMD ["swarm", "-n", "1.5"]
