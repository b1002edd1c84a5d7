// Consumers on four Go clients, each with its client's defaults. They share these flags and one handler.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

const badID = 81 // of the message that the handler cannot process

var (
	client = flag.String("client", "", "sarama, franz-go, kafka-go or amqp091-go")
	work   = flag.Duration("work", 2*time.Millisecond, "the time for a message")
	bad    = flag.String("bad", "", "what the bad message does to the handler: hangs, fails or panics")
	style  = flag.String("style", "", "how the program's loop is written")

	servers = strings.Split(os.Getenv("QUEUELAG_BOOTSTRAP_SERVERS"), ",")
	queue   = os.Getenv("QUEUELAG_QUEUE")
	group   = os.Getenv("QUEUELAG_GROUP")
	done    *os.File // gets the id of each message that is done
)

func main() {
	flag.Parse()
	var err error
	done, err = os.OpenFile("done.log", os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	must(err)
	ctx := context.Background()
	if *style != "ignores_sigterm" {
		ctx, _ = signal.NotifyContext(ctx, syscall.SIGTERM)
	}
	map[string]func(context.Context){
		"sarama": withSarama, "franz-go": withFranz, "kafka-go": withKafkaGo, "amqp091-go": withAMQP,
	}[*client](ctx)
}

func handle(body []byte) error {
	var message struct{ N int }
	must(json.Unmarshal(body, &message))
	if message.N == badID {
		switch *bad {
		case "hangs":
			time.Sleep(time.Hour)
		case "fails":
			return errors.New("cannot process the order")
		case "panics":
			var prices map[int]int
			prices[message.N] = 1
		}
	}
	time.Sleep(*work)
	_, err := fmt.Fprintln(done, message.N)
	return err
}

func logged(err error) {
	if err != nil {
		log.Println("error:", err)
	}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
