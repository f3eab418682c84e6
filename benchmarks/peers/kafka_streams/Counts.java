import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.io.IOException;
import java.io.PrintWriter;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.*;
import java.util.concurrent.atomic.LongAdder;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.processor.api.*;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.*;

/**
 * Kafka Streams with exactly_once_v2: decode, drop duplicates, count, and refresh the Wilson bound.
 * Arguments: broker, topic, threads, whether the topic is keyed by item, and the number of facts in it.
 *
 * It writes the facts processed so far to the file `facts`, and at the end its counts to `counts`.
 * Its stores are in memory, and its seen keys never expire: both make it faster.
 */
public class Counts {
    @JsonIgnoreProperties(ignoreUnknown = true)
    public static class Event {
        public String event, id, item, user, ranking, type;
        public long timestamp;
        public List<Event> items;
    }

    static final ObjectReader READER = new ObjectMapper().readerFor(Event.class);
    static final LongAdder FACTS = new LongAdder();

    /** By item: the kind of fact as one digit, then the key that makes it a duplicate. */
    static List<KeyValue<String, String>> decodeFacts(byte[] value) {
        Event event;
        try {
            event = READER.readValue(value);
        } catch (IOException error) {
            return List.of();
        }
        if (event.items != null) {
            List<KeyValue<String, String>> facts = new ArrayList<>();
            for (Event entry : event.items) facts.add(KeyValue.pair(entry.id, "0" + event.id + "/" + entry.id));
            return facts;
        }
        if (event.item == null) return List.of();
        int kind = event.type == null ? 0 : event.type.equals("click") ? 1 : 2;
        String scope = event.ranking != null ? event.ranking : kind == 2 ? event.user : null;
        return List.of(KeyValue.pair(event.item, kind + (scope == null ? event.id : scope + "/" + event.item)));
    }

    static class Count implements Processor<String, String, Void, Void> {
        KeyValueStore<String, byte[]> seen, counts;

        public void init(ProcessorContext<Void, Void> context) {
            seen = context.getStateStore("seen");
            counts = context.getStateStore("counts");
        }

        public void process(Record<String, String> fact) {
            FACTS.increment();
            if (seen.putIfAbsent(fact.value(), new byte[1]) != null) return;
            byte[] stored = counts.get(fact.key());
            ByteBuffer row = ByteBuffer.wrap(stored == null ? new byte[32] : stored.clone());
            int offset = 8 * (fact.value().charAt(0) - '0');
            row.putLong(offset, row.getLong(offset) + 1);
            double n = row.getLong(0), k = row.getLong(8);
            if (n > 0 && k <= n) row.putDouble(24, (k + 1.9208 - 1.96 * Math.sqrt(k * (n - k) / n + 0.9604)) / (n + 3.8416));
            counts.put(fact.key(), row.array());
        }
    }

    static StoreBuilder<KeyValueStore<String, byte[]>> buildStore(String name) {
        return Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore(name), Serdes.String(), Serdes.ByteArray());
    }

    public static void main(String[] args) throws Exception {
        StreamsBuilder builder = new StreamsBuilder();
        builder.addStateStore(buildStore("seen")).addStateStore(buildStore("counts").withCachingEnabled());
        KStream<String, String> facts = builder
            .stream(args[1], Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()))
            .flatMap((key, value) -> decodeFacts(value));
        if (!Boolean.parseBoolean(args[3])) facts = facts.repartition(Repartitioned.with(Serdes.String(), Serdes.String()));
        facts.process(Count::new, "seen", "counts");

        Properties config = new Properties();
        config.putAll(Map.of(
            "application.id", "peer-" + UUID.randomUUID(),
            "bootstrap.servers", args[0],
            "num.stream.threads", args[2],
            "processing.guarantee", "exactly_once_v2",
            "commit.interval.ms", "500",
            "statestore.cache.max.bytes", "268435456",
            "state.dir", "state",
            "producer.batch.size", "262144",
            "consumer.max.poll.records", "10000"));
        KafkaStreams streams = new KafkaStreams(builder.build(), config);
        streams.start();
        for (long done = 0; done < Long.parseLong(args[4]); Thread.sleep(10)) {
            Files.writeString(Path.of("facts"), Long.toString(done = FACTS.sum()));
        }
        ReadOnlyKeyValueStore<String, byte[]> counts =
            streams.store(StoreQueryParameters.fromNameAndType("counts", QueryableStoreTypes.keyValueStore()));
        try (PrintWriter out = new PrintWriter("counts"); KeyValueIterator<String, byte[]> rows = counts.all()) {
            rows.forEachRemaining(row -> {
                ByteBuffer sums = ByteBuffer.wrap(row.value);
                out.println(row.key + " " + sums.getLong() + " " + sums.getLong() + " " + sums.getLong());
            });
        }
        Runtime.getRuntime().halt(0);
    }
}
