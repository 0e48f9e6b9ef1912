import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URI;
import java.util.HashMap;
import java.util.Map;
import org.apache.hc.client5.http.classic.HttpClient;
import org.apache.hc.client5.http.classic.methods.HttpPost;
import org.apache.hc.client5.http.impl.classic.HttpClients;
import org.apache.hc.client5.http.impl.io.PoolingHttpClientConnectionManagerBuilder;
import org.apache.hc.core5.http.ContentType;
import org.apache.hc.core5.http.io.entity.ByteArrayEntity;
import org.apache.hc.core5.pool.PoolConcurrencyPolicy;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** What both peers share: their arguments, their consumer settings and the leanest form of Apache's HTTP client. */
final class Target {
    final String topic;
    final int partitions;
    final int perPartition;
    final Map<String, Object> consumer = new HashMap<>();
    private final URI url;
    private final HttpClient client;

    /** The arguments are: brokers, topic, group, URL, partitions, requests in flight for each partition. */
    Target(String[] arguments) {
        topic = arguments[1];
        url = URI.create(arguments[3]);
        partitions = Integer.parseInt(arguments[4]);
        perPartition = Integer.parseInt(arguments[5]);
        consumer.put("bootstrap.servers", arguments[0]);
        consumer.put("group.id", arguments[2]);
        consumer.put("auto.offset.reset", "earliest");
        consumer.put("enable.auto.commit", false);
        consumer.put("max.poll.records", 5000);
        consumer.put("max.partition.fetch.bytes", 4 << 20);
        consumer.put("receive.buffer.bytes", -1);
        consumer.put("key.deserializer", StringDeserializer.class);
        consumer.put("value.deserializer", ByteArrayDeserializer.class);
        client = HttpClients.createMinimal(PoolingHttpClientConnectionManagerBuilder.create()
                .setPoolConcurrencyPolicy(PoolConcurrencyPolicy.LAX)
                .setMaxConnTotal(partitions * perPartition)
                .setMaxConnPerRoute(partitions * perPartition)
                .build());
    }

    void post(byte[] body) {
        HttpPost request = new HttpPost(url);
        request.setEntity(new ByteArrayEntity(body, ContentType.APPLICATION_JSON));
        try {
            int status = client.execute(request, response -> response.getCode());
            if (status != 200) {
                throw new IOException("HTTP " + status);
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
