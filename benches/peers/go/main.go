// A consumer on franz-go that keeps each key's order, as a Go team would write it: a pool of workers for each
// partition, with each key on one of them, and a commit once a whole fetch of the partition has been delivered.
//
// The arguments are: brokers, topic, group, URL, partitions, requests in flight for each partition.
package main

import (
	"bytes"
	"context"
	"io"
	"log"
	"net/http"
	"os"
	"runtime/debug"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

type job struct {
	record *kgo.Record
	fetch  *sync.WaitGroup
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func deliver(client *http.Client, url string, jobs <-chan job) {
	for next := range jobs {
		reply := must(client.Post(url, "application/json", bytes.NewReader(next.record.Value)))
		must(io.Copy(io.Discard, reply.Body))
		if err := reply.Body.Close(); err != nil || reply.StatusCode != http.StatusOK {
			log.Fatalf("HTTP %d: %v", reply.StatusCode, err)
		}
		next.fetch.Done()
	}
}

func main() {
	brokers, topic, group, url := os.Args[1], os.Args[2], os.Args[3], os.Args[4]
	partitions, perPartition := must(strconv.Atoi(os.Args[5])), must(strconv.Atoi(os.Args[6]))
	// Fewer collections, within the heap that the JVM peers have.
	debug.SetGCPercent(400)
	debug.SetMemoryLimit(256 << 20)

	kafka := must(kgo.NewClient(
		kgo.SeedBrokers(brokers),
		kgo.ConsumerGroup(group),
		kgo.ConsumeTopics(topic),
		kgo.AutoCommitMarks(),
		kgo.FetchMaxPartitionBytes(4<<20),
	))
	client := &http.Client{Transport: &http.Transport{
		MaxIdleConnsPerHost: partitions * perPartition,
		DisableCompression:  true,
	}}

	workers, unfinished := make([]chan job, partitions*perPartition), make([]chan func(), partitions)
	for index := range workers {
		workers[index] = make(chan job, 256)
		go deliver(client, url, workers[index])
	}
	for index := range unfinished {
		unfinished[index] = make(chan func(), 2)
		go func() {
			for commit := range unfinished[index] {
				commit()
			}
		}()
	}
	for {
		fetches := kafka.PollFetches(context.Background())
		must(0, fetches.Err())
		fetches.EachPartition(func(fetched kgo.FetchTopicPartition) {
			if len(fetched.Records) == 0 {
				return
			}
			fetch, last := new(sync.WaitGroup), fetched.Records[len(fetched.Records)-1]
			fetch.Add(len(fetched.Records))
			for _, record := range fetched.Records {
				worker := must(strconv.Atoi(string(record.Key))) / partitions % perPartition
				workers[int(record.Partition)*perPartition+worker] <- job{record, fetch}
			}
			unfinished[fetched.Partition] <- func() {
				fetch.Wait()
				kafka.MarkCommitRecords(last)
			}
		})
	}
}
