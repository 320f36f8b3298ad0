"""From a robot to the collector: the outbox, MQTT and what they carry."""
