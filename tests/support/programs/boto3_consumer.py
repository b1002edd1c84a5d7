"""Passes each message's attributes on to the queue at DONE."""

import os

import boto3

sqs, url = boto3.client("sqs"), os.environ["QUEUELAG_URL"]
print("polling")
while True:
    reply = sqs.receive_message(QueueUrl=url, WaitTimeSeconds=1, MessageAttributeNames=["All"])
    for message in reply.get("Messages", ()):
        attributes = {name: message["MessageAttributes"][name] for name in ("queuelag-run", "queuelag-id")}
        sqs.send_message(QueueUrl=os.environ["DONE"], MessageBody="done", MessageAttributes=attributes)
        sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])
