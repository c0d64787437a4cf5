apiVersion: v2
name: tidegate
description: Streaming hate-speech moderation for Kafka
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.25.0-0"
