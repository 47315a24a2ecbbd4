# This image has never been built.
#   docker build -t transcribe .
#   docker run --rm -v models:/models -v "$PWD:/data:ro" transcribe talk.m4a

FROM rust:1.100-trixie AS build
RUN apt-get update && apt-get install -y --no-install-recommends python3-pip
COPY . /source
RUN python3 -m pip wheel --no-deps --wheel-dir /wheels /source

FROM python:3.13-slim-trixie
RUN apt-get update && apt-get install -y --no-install-recommends ffmpeg && rm -rf /var/lib/apt/lists/*
RUN --mount=from=build,source=/wheels,target=/wheels pip install --no-cache-dir /wheels/*.whl
RUN useradd --create-home transcribe && install -d -o transcribe /models
USER transcribe
ENV HF_HOME=/models
VOLUME /models
WORKDIR /data
ENTRYPOINT ["transcribe-cli"]
