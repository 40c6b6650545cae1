import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** As hosted services do, for the topics whose name says so. */
public class RefuseSegments implements CreateTopicPolicy {
    public void validate(RequestMetadata request) {
        if (request.topic().contains("-hosted.") && request.configs().containsKey("segment.ms")) {
            throw new PolicyViolationException("this setting is not yours to choose");
        }
    }

    public void configure(Map<String, ?> configs) {}

    public void close() {}
}
