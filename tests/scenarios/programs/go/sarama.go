package main

import (
	"context"

	"github.com/IBM/sarama"
)

// sarama runs a goroutine for each partition, and commits the marked records every second.
func withSarama(ctx context.Context) {
	config := sarama.NewConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	consumers, err := sarama.NewConsumerGroup(servers, group, config)
	must(err)
	defer consumers.Close()
	for ctx.Err() == nil {
		logged(consumers.Consume(ctx, []string{queue}, claims{}))
	}
}

type claims struct{}

func (claims) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (claims) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (claims) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for {
		select {
		case record, open := <-claim.Messages():
			if !open {
				return nil
			}
			if err := handle(record.Value); err != nil {
				return err // which ends the session. The next one starts at this record again
			}
			session.MarkMessage(record, "")
		case <-session.Context().Done():
			return nil
		}
	}
}
