ARG PYTHON_IMAGE=python:3.13-slim
FROM $PYTHON_IMAGE
RUN pip install pika
COPY worker.py .
CMD ["python", "worker.py"]
