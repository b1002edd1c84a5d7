ARG PYTHON_IMAGE=python:3.13-slim
FROM ${PYTHON_IMAGE}

COPY pyproject.toml README.md /source/
COPY pytest_queuelag /source/pytest_queuelag
COPY compose /source/compose
COPY examples /source/examples
COPY locustfiles /source/locustfiles
RUN pip install --no-cache-dir --quiet '/source[redis,sqs]' && rm -r /source \
    && useradd --create-home locust && install -d -o locust /home/locust/.queuelag

USER locust
WORKDIR /home/locust
ENTRYPOINT ["python", "-m", "locust"]
