"""The remedies that name Kafka's own settings."""

from ...recording.causes import Remedy

REMEDIES = {
    Remedy.SLOW_POLLS: (
        "Take fewer records in a poll, or raise max.poll.interval.ms above the time that one batch takes."
    ),
    Remedy.EVICTED: (
        "Let the client send heartbeats while a handler works: do not block its event loop, and in kafkajs call "
        "heartbeat(). Or raise session.timeout.ms above the time that one batch takes."
    ),
    Remedy.GROUP_NOT_LEFT: (
        "A consumer keeps its partitions for session.timeout.ms unless it leaves the group, which most do when they "
        "are closed on SIGTERM. Kafka Streams stays even then: from 4.2, close it with the CloseOptions LEAVE_GROUP, "
        "or else lower session.timeout.ms. With group.instance.id, give the replacement the same id."
    ),
    Remedy.OTHER_MEMBERS: (
        "A consumer that ends without leaving its group keeps its partitions until its session.timeout.ms has passed, "
        "and a running one never gives them up. Stop any other consumer of the group, close yours on SIGTERM, "
        "lower its session.timeout.ms, or give the test a group of its own."
    ),
    Remedy.OPEN_TRANSACTION: (
        "The consumer is not at fault. Have the producer commit or abort sooner, or lower its transaction.timeout.ms."
    ),
    Remedy.COMMIT_PER_MESSAGE: (
        "Commit once for each polled batch, or without waiting for the answer. In librdkafka, store each offset when "
        "its work is done, with enable.auto.offset.store=false, and leave the commits to enable.auto.commit. In "
        "kafka-go, set CommitInterval."
    ),
    Remedy.NOT_ASKING: (
        "Look for a sleep between polls, a pause(), or the client's own backoff: librdkafka waits "
        "fetch.queue.backoff.ms whenever a fetch has filled queued.max.messages.kbytes or queued.min.messages."
    ),
    Remedy.NEVER_FETCHES: (
        "Look for partitions that are paused and never resumed. kafka-python 3.0 forgets its assignment if a poll "
        "times out in a rebalance, so give its poll() a long timeout_ms."
    ),
    Remedy.NEVER_ADVANCES: (
        "Look for a seek back after each poll, or an error on every batch. In kafkajs, call resolveOffset() for each "
        "record, or leave eachBatchAutoResolve on."
    ),
    Remedy.FETCH_WAITS: (
        "Set fetch.min.bytes to 1, or lower fetch.max.wait.ms, which librdkafka calls fetch.wait.max.ms."
    ),
    Remedy.STARTED_AT_THE_END: "Set auto.offset.reset to earliest. In kafkajs, subscribe with fromBeginning.",
    Remedy.COMMIT_ON_REVOKE: (
        "Commit what is done, and wait for the answer, when partitions are revoked (on_revoke, or onPartitionsRevoked) "
        "and before closing the consumer."
    ),
    Remedy.ACK_AFTER_WORK: (
        "Commit an offset only when the results of all records before it are stored. With enable.auto.commit, finish "
        "each poll's records before the next poll, and in librdkafka set enable.auto.offset.store=false."
    ),
    Remedy.PARTITION_ADDED: (
        "It was added during the run, and most clients look for new partitions every 5 minutes. Lower "
        "metadata.max.age.ms, or in librdkafka topic.metadata.refresh.interval.ms."
    ),
}
