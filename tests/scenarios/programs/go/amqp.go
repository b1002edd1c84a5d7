package main

import (
	"context"
	"os"

	amqp "github.com/rabbitmq/amqp091-go"
)

// amqp091-go sets no prefetch, and buffers all that the broker sends.
func withAMQP(ctx context.Context) {
	connection, err := amqp.Dial(os.Getenv("QUEUELAG_URL"))
	must(err)
	defer connection.Close()
	channel, err := connection.Channel()
	must(err)
	autoAck := *style == "auto_ack"
	deliveries, err := channel.ConsumeWithContext(ctx, queue, "", autoAck, false, false, false, nil)
	must(err)
	for delivery := range deliveries {
		if err := handle(delivery.Body); autoAck {
			logged(err)
		} else if err != nil {
			must(delivery.Nack(false, true))
		} else {
			must(delivery.Ack(false))
		}
	}
}
