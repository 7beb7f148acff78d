import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.apicurio.registry.utils.converter.AvroConverter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.json.JsonConverter;

/** Passes a capture of JSON events with schemas through Apicurio's converter, as a Connect worker would. */
public class Convert {
    /** Arguments: the events' file, and the converter's settings as JSON. Prints one record a line. */
    @SuppressWarnings("unchecked")
    public static void main(String[] args) throws Exception {
        ObjectMapper json = new ObjectMapper();
        Map<String, AvroConverter> writers = Map.of("key", new AvroConverter<>(), "value", new AvroConverter<>());
        writers.forEach((part, writer) -> {
            try {
                writer.configure(json.readValue(args[1], Map.class), part.equals("key"));
            } catch (Exception error) {
                throw new IllegalArgumentException(error);
            }
        });
        JsonConverter reader = new JsonConverter();
        reader.configure(Map.of("schemas.enable", "true"), false);
        for (String line : Files.readAllLines(Path.of(args[0]))) {
            JsonNode event = json.readTree(line);
            String topic = event.get("topic").asText();
            RecordHeaders headers = new RecordHeaders();
            ObjectNode record = json.createObjectNode().put("topic", topic);
            for (String part : new String[] {"key", "value"}) {
                byte[] text = event.get(part).isNull() ? null : event.get(part).asText().getBytes("UTF-8");
                SchemaAndValue data = reader.toConnectData(topic, text);
                record.put(part, writers.get(part).fromConnectData(topic, headers, data.schema(), data.value()));
            }
            ObjectNode written = record.putObject("headers");
            for (Header header : headers) {
                written.put(header.key(), header.value());
            }
            System.out.println(record);
        }
        System.exit(0);
    }
}
