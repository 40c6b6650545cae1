FROM python:3.13-slim AS build
RUN python -m venv /opt/stream-app
COPY pyproject.toml README.md /source/
COPY stream_app /source/stream_app
RUN /opt/stream-app/bin/pip install --no-cache-dir /source

FROM python:3.13-slim
COPY --from=build /opt/stream-app /opt/stream-app
RUN useradd --uid 10001 --home-dir /var/lib/stream-app --create-home stream-app
USER 10001
WORKDIR /var/lib/stream-app
# Loops are compiled for the machine that runs them, at the first start. A volume here keeps them.
ENV PATH=/opt/stream-app/bin:$PATH \
    NUMBA_CACHE_DIR=/var/lib/stream-app/compiled \
    PYTHONUNBUFFERED=1
EXPOSE 6066 6067
ENTRYPOINT ["stream-app"]
CMD ["--help"]
