import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Treats the topics whose names start with "managed" as a managed service treats all. */
public class ManagedPolicy implements CreateTopicPolicy {
  @Override
  public void validate(RequestMetadata request) {
    if (!request.topic().startsWith("managed")) {
      return;
    }
    if (request.configs().containsKey("max.message.bytes")) {
      throw new PolicyViolationException("Invalid config max.message.bytes for this plan.");
    }
    if (request.numPartitions() != null && request.numPartitions() > 10) {
      throw new PolicyViolationException("This plan allows 10 partitions.");
    }
  }

  @Override
  public void configure(Map<String, ?> settings) {}

  @Override
  public void close() {}
}
