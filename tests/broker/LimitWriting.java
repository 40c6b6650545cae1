import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.common.quota.ClientQuotaAlteration;
import org.apache.kafka.common.quota.ClientQuotaEntity;

/** ADDRESS USER BYTES_PER_SECOND. librdkafka cannot set a quota. */
public class LimitWriting {
    public static void main(String[] arguments) throws Exception {
        try (var admin = Admin.create(Map.<String, Object>of("bootstrap.servers", arguments[0]))) {
            var user = new ClientQuotaEntity(Map.of(ClientQuotaEntity.USER, arguments[1]));
            var limit = new ClientQuotaAlteration.Op("producer_byte_rate", Double.valueOf(arguments[2]));
            admin.alterClientQuotas(List.of(new ClientQuotaAlteration(user, List.of(limit)))).all().get();
        }
    }
}
