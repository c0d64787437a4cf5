"""The benchmark: a load generator, Apache Kafka, and two peers to measure Tidegate against."""
