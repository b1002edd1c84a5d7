"""Amazon SQS through boto3, and ElasticMQ, which stands in for it."""
