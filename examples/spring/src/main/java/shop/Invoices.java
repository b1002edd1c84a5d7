package shop;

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

    private final Path folder;
    private final boolean bug;

    Invoices(@Value("${invoices.folder}") String folder, @Value("${invoices.bug}") boolean bug) {
        this.folder = Path.of(folder);
        this.bug = bug;
    }

    @KafkaListener(topics = "orders")
    void invoice(String order) throws IOException {
        String[] fields = order.split(",");
        int tax = bug ? TAX_PERCENT.get(fields[1]) : TAX_PERCENT.getOrDefault(fields[1], 0);
        int total = Integer.parseInt(fields[2]) * (100 + tax) / 100;
        // Each order has a file of its own, so an order that comes twice still has one invoice.
        Files.writeString(folder.resolve(Integer.parseInt(fields[0]) + ".txt"), total + "\n");
    }

    public static void main(String[] args) {
        SpringApplication.run(Invoices.class, args);
    }
}
