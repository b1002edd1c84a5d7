package main

import (
	"context"

	"github.com/segmentio/kafka-go"
)

// kafka-go's ReadMessage commits each record before it returns it.
func withKafkaGo(ctx context.Context) {
	reader := kafka.NewReader(kafka.ReaderConfig{Brokers: servers, GroupID: group, Topic: queue, MaxBytes: 10e6})
	defer reader.Close()
	for {
		record, err := reader.ReadMessage(ctx)
		if err != nil {
			logged(err)
			return
		}
		logged(handle(record.Value))
	}
}
