# From the repository's root: docker build --file deploy/Dockerfile --target cpu --tag tidegate:0.3.0 .
FROM python:3.11.13-slim-bookworm AS python
ENV VIRTUAL_ENV=/opt/tidegate

FROM python AS cpu-packages
WORKDIR /source
COPY pyproject.toml requirements.txt README.md LICENSE ./
COPY worker worker
COPY models models
RUN python -m venv installer \
    && installer/bin/pip install --no-cache-dir --constraint requirements.txt uv \
    && python -m venv --without-pip "$VIRTUAL_ENV" \
    && installer/bin/uv pip install --link-mode copy --compile-bytecode --constraint requirements.txt ".[parquet]"

# The two packages of ONNX Runtime overwrite each other, so one must go before the other comes.
FROM cpu-packages AS gpu-packages
COPY deploy/requirements-gpu.txt ./
RUN installer/bin/uv pip uninstall onnxruntime \
    && installer/bin/uv pip install --link-mode copy --compile-bytecode --requirement requirements-gpu.txt

FROM python AS runtime
# Numpy would start a thread for each of the node's cores. Only /tmp needs to be writable.
ENV PATH="$VIRTUAL_ENV/bin:$PATH" \
    HOME=/tmp \
    OPENBLAS_NUM_THREADS=1 \
    TIDEGATE_HOST=0.0.0.0 \
    TIDEGATE_METRICS_PORT=9100
WORKDIR /tmp
USER 65532:65532
EXPOSE 9100
ENTRYPOINT ["tidegate"]
CMD ["run"]

FROM runtime AS gpu
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY --from=gpu-packages /opt/tidegate /opt/tidegate

FROM runtime AS cpu
COPY --from=cpu-packages /opt/tidegate /opt/tidegate
