# The test suite's Kafka, with the entry point and the tool that compose.yaml expects of apache/kafka.
ARG KAFKA_IMAGE
FROM ${KAFKA_IMAGE}
COPY kafka-entrypoint kafka-topics.sh /opt/kafka/bin/
CMD ["/opt/kafka/bin/kafka-entrypoint"]
