import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.listener.AcknowledgingMessageListener;
import org.springframework.kafka.listener.ConcurrentMessageListenerContainer;
import org.springframework.kafka.listener.ContainerProperties;

/** Spring Kafka with a consumer for each partition, a worker for each slice of the keys, and out-of-order acks. */
public final class SpringPeer {
    public static void main(String[] arguments) {
        Target target = new Target(arguments);
        ExecutorService[][] workers = new ExecutorService[target.partitions][target.perPartition];
        for (ExecutorService[] ofPartition : workers) {
            java.util.Arrays.setAll(ofPartition, index -> Executors.newSingleThreadExecutor());
        }
        ContainerProperties properties = new ContainerProperties(target.topic);
        properties.setAckMode(ContainerProperties.AckMode.MANUAL);
        properties.setAsyncAcks(true);
        properties.setSyncCommits(false);
        // The consumer is paused until a whole poll is acknowledged, and notices only between polls.
        properties.setPollTimeoutWhilePaused(java.time.Duration.ofMillis(2));
        properties.setMessageListener((AcknowledgingMessageListener<String, byte[]>) (record, acknowledgment) -> {
            int worker = Integer.parseInt(record.key()) / target.partitions % target.perPartition;
            workers[record.partition()][worker].execute(() -> {
                target.post(record.value());
                acknowledgment.acknowledge();
            });
        });
        var container = new ConcurrentMessageListenerContainer<String, byte[]>(
                new DefaultKafkaConsumerFactory<>(target.consumer), properties);
        container.setConcurrency(target.partitions);
        container.start();
    }
}
