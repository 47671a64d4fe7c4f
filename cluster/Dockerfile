# From the repository's root: docker build -f cluster/Dockerfile -t distgssl .
FROM python:3.13-slim
COPY pyproject.toml README.md /src/
COPY distgssl /src/distgssl
RUN pip install --no-cache-dir "/src[s3,ml]" && useradd --create-home --uid 1000 distgssl
USER 1000
WORKDIR /home/distgssl
CMD ["distgssl", "--help"]
