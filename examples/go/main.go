// An order consumer on kafka-go. BUG=slow or BUG=hang plants a bug in it.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/segmentio/kafka-go"
)

type Order struct {
	ID int `json:"order"`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers:        strings.Split(os.Getenv("KAFKA_BROKERS"), ","),
		Topic:          "orders",
		GroupID:        "shop",
		MaxWait:        500 * time.Millisecond, // Close waits for the fetch that is under way
		CommitInterval: 500 * time.Millisecond, // by default, each commit waits for the broker
	})
	defer reader.Close() // leaves the group, so that another copy takes over at once
	for ctx.Err() == nil {
		if err := consumeOne(ctx, reader); err != nil && ctx.Err() == nil {
			log.Print(err) // the reader connects again by itself
		}
	}
}

// consumeOne commits a record after its work. ReadMessage would commit it before.
func consumeOne(ctx context.Context, reader *kafka.Reader) error {
	record, err := reader.FetchMessage(ctx)
	if err != nil {
		return err
	}
	var order Order
	if err := json.Unmarshal(record.Value, &order); err != nil {
		log.Printf("skipped offset %d of partition %d: %v", record.Offset, record.Partition, err)
	} else {
		charge(order)
	}
	return reader.CommitMessages(context.WithoutCancel(ctx), record)
}

// charge stands for a call to a payment service.
func charge(order Order) {
	switch bug := os.Getenv("BUG"); {
	case bug == "slow":
		time.Sleep(80 * time.Millisecond)
	case bug == "hang" && order.ID == 50:
		time.Sleep(time.Hour)
	default:
		time.Sleep(2 * time.Millisecond)
	}
}
