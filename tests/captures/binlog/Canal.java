import com.alibaba.otter.canal.connector.core.producer.MQDestination;
import com.alibaba.otter.canal.connector.core.util.Callback;
import com.alibaba.otter.canal.connector.kafka.producer.CanalKafkaProducer;
import com.alibaba.otter.canal.parse.inbound.mysql.MysqlEventParser;
import com.alibaba.otter.canal.parse.index.MemoryLogPositionManager;
import com.alibaba.otter.canal.parse.support.AuthenticationInfo;
import com.alibaba.otter.canal.protocol.CanalEntry;
import com.alibaba.otter.canal.protocol.Message;
import com.alibaba.otter.canal.protocol.position.EntryPosition;
import com.alibaba.otter.canal.sink.AbstractCanalEventSink;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.Properties;

/** Joins Canal's own binlog parser to its own Kafka producer, as its server does. */
public class Canal {
    /** Arguments: MySQL's port, the binlog's file and position, Kafka's address, and MySQL's password. */
    public static void main(String[] args) throws Exception {
        Properties settings = new Properties();
        settings.put("kafka.bootstrap.servers", args[3]);
        settings.put("canal.mq.flatMessage", "true");
        CanalKafkaProducer producer = new CanalKafkaProducer();
        producer.init(settings);
        MQDestination destination = new MQDestination();
        destination.setTopic("canal");

        MysqlEventParser parser = new MysqlEventParser();
        parser.setDestination("capture");
        parser.setSlaveId(77);
        parser.setParallel(false);
        parser.setMasterInfo(new AuthenticationInfo(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0])), "root", args[4]));
        parser.setMasterPosition(new EntryPosition(args[1], Long.parseLong(args[2])));
        MemoryLogPositionManager positions = new MemoryLogPositionManager();
        positions.start();
        parser.setLogPositionManager(positions);
        parser.setEventSink(new AbstractCanalEventSink<List<CanalEntry.Entry>>() {
            public boolean sink(List<CanalEntry.Entry> entries, InetSocketAddress from, String name) {
                producer.send(destination, new Message(1, false, entries), new Callback() {
                    public void commit() {}

                    public void rollback() {
                        System.exit(1);
                    }
                });
                return true;
            }
        });
        parser.start();
        Thread.currentThread().join();
    }
}
