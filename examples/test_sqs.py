from pytest_queuelag import Workers, checks, preload, steady


def test_a_poison_message_reaches_the_dead_letter_queue(sqs_broker, queuelag):
    def store(message):
        if message.id == 7:
            raise ValueError("there is no such customer")

    orders = sqs_broker.queue("orders", dead_letter=True, max_receive_count=3)
    run = queuelag.run(orders, steady(20, "2s"), Workers(2, handler=store))

    run.expect(checks.dead_lettered(1), checks.nothing_lost(), checks.no_duplicates())
    assert orders.dead_letter.backlog().total == 1


def test_a_handler_slower_than_the_visibility_timeout_starts_a_storm(sqs_broker, queuelag):
    orders = sqs_broker.queue("orders", visibility_timeout="1s")
    run = queuelag.run(orders, preload(3), Workers(9, work="2s"), drain="8s")

    (storm,) = run.findings
    assert storm.code == "redelivery_storm"
    assert storm.numbers["amplification"] > 3
