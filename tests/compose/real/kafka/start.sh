# Turns each KAFKA_ variable into a setting, as the official images do, and starts the broker.
env | sed -n 's/^KAFKA_//p' | awk -F= '{ key = tolower($1); gsub("_", ".", key); print key "=" $2 }' >/tmp/properties
set -- java -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp '/opt/kafka/libs/*'
"$@" kafka.tools.StorageTool format --cluster-id=queuelag-compose-kafkA --config /tmp/properties
exec "$@" kafka.Kafka /tmp/properties
