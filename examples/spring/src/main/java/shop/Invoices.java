package shop;

import static java.nio.file.StandardOpenOption.APPEND;
import static java.nio.file.StandardOpenOption.CREATE;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.kafka.annotation.KafkaListener;

/** Writes an invoice for each order. An order is a line such as "17,DE,2500": its id, its country and its cents. */
@SpringBootApplication
public class Invoices {
    private static final Map<String, Integer> TAX_PERCENT = Map.of("DE", 19, "FR", 20);

    private final Path file;
    private final boolean bug;

    Invoices(@Value("${invoices.file}") String file, @Value("${invoices.bug}") boolean bug) {
        this.file = Path.of(file);
        this.bug = bug;
    }

    @KafkaListener(topics = "orders")
    void invoice(String order) throws IOException {
        String[] fields = order.split(",");
        int tax = bug ? TAX_PERCENT.get(fields[1]) : TAX_PERCENT.getOrDefault(fields[1], 0);
        int total = Integer.parseInt(fields[2]) * (100 + tax) / 100;
        Files.writeString(file, fields[0] + "," + total + "\n", CREATE, APPEND);
    }

    public static void main(String[] args) {
        SpringApplication.run(Invoices.class, args);
    }
}
