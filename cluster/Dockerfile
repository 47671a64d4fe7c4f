# From the repository's root: docker build -f cluster/Dockerfile -t distgssl .
FROM python:3.13-slim
COPY pyproject.toml README.md /src/
COPY distgssl /src/distgssl
RUN pip install --no-cache-dir "/src[s3,ml]" && useradd --create-home --uid 1000 distgssl
USER 1000
WORKDIR /home/distgssl
# The kernels serve any x86-64 processor with AVX2. On Arm, pass --build-arg CPU=generic.
ARG CPU=x86-64-v3
ENV NUMBA_CACHE_DIR=/home/distgssl/kernels NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES=""
RUN distgssl precompile
CMD ["distgssl", "--help"]
