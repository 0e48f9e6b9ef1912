import io.confluent.parallelconsumer.ParallelConsumerOptions;
import io.confluent.parallelconsumer.ParallelStreamProcessor;
import java.util.List;
import org.apache.kafka.clients.consumer.KafkaConsumer;

/** Confluent Parallel Consumer with order kept by key. */
public final class ParallelPeer {
    public static void main(String[] arguments) {
        Target target = new Target(arguments);
        var options = ParallelConsumerOptions.<String, byte[]>builder()
                .consumer(new KafkaConsumer<>(target.consumer))
                .ordering(ParallelConsumerOptions.ProcessingOrder.KEY)
                .commitMode(ParallelConsumerOptions.CommitMode.PERIODIC_CONSUMER_ASYNCHRONOUS)
                .maxConcurrency(target.partitions * target.perPartition)
                // Its buffer otherwise starts small and grows for longer than a run lasts.
                .messageBufferSize(10_000)
                .build();
        ParallelStreamProcessor<String, byte[]> processor = ParallelStreamProcessor.createEosStreamProcessor(options);
        processor.subscribe(List.of(target.topic));
        processor.poll(context -> target.post(context.value()));
    }
}
