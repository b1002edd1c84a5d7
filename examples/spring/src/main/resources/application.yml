spring:
  kafka:
    bootstrap-servers: localhost:9092
    consumer:
      group-id: invoices
      auto-offset-reset: earliest
    listener:
      concurrency: 3

invoices:
  folder: .
  # BUG=true plants a bug: the listener throws on an order from a country that has no tax rate.
  bug: ${BUG:false}
