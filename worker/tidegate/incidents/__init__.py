"""Raids: alerts that rise well above their own baseline. Nothing here knows Kafka."""
