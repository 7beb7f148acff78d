import io.debezium.function.Predicates;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.transforms.RegexRouter;

/** For each line of a pattern, a replacement and a name, prints what Kafka's RegexRouter and Debezium's lists say. */
public class Routers {
    public static void main(String[] args) throws Exception {
        for (String line : Files.readAllLines(Path.of(args[0]))) {
            String[] parts = line.split("\t", -1);
            String routed, listed;
            try (RegexRouter<SourceRecord> router = new RegexRouter<>()) {
                router.configure(Map.of("regex", parts[0], "replacement", parts[1]));
                routed = router.apply(new SourceRecord(null, null, parts[2], null, null)).topic();
            } catch (RuntimeException error) {
                routed = "refused";
            }
            try {
                listed = String.valueOf(Predicates.includes(parts[0]).test(parts[2]));
            } catch (RuntimeException error) {
                listed = "refused";
            }
            System.out.println(routed + "\t" + listed);
        }
    }
}
