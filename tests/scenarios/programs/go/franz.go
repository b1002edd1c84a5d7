package main

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
)

// franz-go hands out all that it has fetched in one poll. Every 5 s it commits the polls that are over.
func withFranz(ctx context.Context) {
	consumer, err := kgo.NewClient(kgo.SeedBrokers(servers...), kgo.ConsumerGroup(group), kgo.ConsumeTopics(queue))
	must(err)
	defer consumer.Close()
	for {
		fetches := consumer.PollFetches(ctx)
		if fetches.Err() == context.Canceled {
			return
		}
		logged(fetches.Err())
		fetches.EachRecord(func(record *kgo.Record) { logged(handle(record.Value)) })
	}
}
