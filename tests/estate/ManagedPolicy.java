import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses a topic's settings as the service does whose name the topic's starts with. */
public class ManagedPolicy implements CreateTopicPolicy {
    static final Set<String> SERVERLESS =
        Set.of("cleanup.policy", "max.message.bytes", "retention.bytes", "retention.ms");
    static final Map<String, Long> CONFLUENT_FLOORS =
        Map.of("segment.bytes", 52_428_800L, "segment.ms", 14_400_000L);

    @Override
    public void validate(RequestMetadata topic) {
        if (topic.topic().startsWith("closed") && !topic.configs().containsKey("preallocate")) {
            throw new PolicyViolationException("Only administrators make topics");
        }
        topic.configs().forEach((key, value) -> {
            if (!allows(topic.topic(), key, value)) {
                throw new PolicyViolationException(key + " cannot be " + value);
            }
        });
    }

    static boolean allows(String topic, String key, String value) {
        if (topic.startsWith("serverless")) {
            return SERVERLESS.contains(key);
        }
        if (topic.startsWith("confluent") && CONFLUENT_FLOORS.containsKey(key)) {
            return Long.parseLong(value) >= CONFLUENT_FLOORS.get(key);
        }
        return !(topic.startsWith("confluent") && key.startsWith("unclean."));
    }

    @Override
    public void configure(Map<String, ?> settings) {}

    @Override
    public void close() {}
}
