import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** ADDRESS TOPIC VALUE...: a transaction for each value, all with one key. That of "aborted" is. */
public class Transactions {
    public static void main(String[] arguments) {
        Map<String, Object> config = Map.of("bootstrap.servers", arguments[0], "transactional.id", arguments[1]);
        try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
            producer.initTransactions();
            for (int index = 2; index < arguments.length; index++) {
                producer.beginTransaction();
                producer.send(new ProducerRecord<>(arguments[1], "key", arguments[index]));
                producer.flush();
                if (arguments[index].equals("aborted")) {
                    producer.abortTransaction();
                } else {
                    producer.commitTransaction();
                }
            }
        }
    }
}
