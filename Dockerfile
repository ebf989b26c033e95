FROM python:3.12-slim AS build
RUN python -m venv /opt/dure
WORKDIR /source
COPY pyproject.toml README.md ./
COPY proto proto
COPY libs libs
COPY services services
RUN /opt/dure/bin/pip install --no-cache-dir ".[server]"

FROM python:3.12-slim
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --create-home dure \
    && install -d -o dure -g dure /home/dure/.cache /secrets/bus /secrets/store
COPY --from=build /opt/dure /opt/dure
COPY deploy/make_secrets.py /opt/dure/make_secrets.py
ENV PATH=/opt/dure/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    DURE_HOST=0.0.0.0 \
    DURE_PORT=8420
USER 10001:10001
WORKDIR /home/dure
EXPOSE 8420
CMD ["dure", "serve", "gateway"]
