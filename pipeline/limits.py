"""Fixed limits on input. Within them, every record that we write fits Kafka's default 1 MB."""

MAX_RECORD_BYTES = 1024 * 1024
MAX_BATCH_BYTES = 64 * 1024 * 1024  # of a compressed batch, once it is unpacked
MAX_FEATURES = 16_384
MAX_ID_BYTES = 1024
MAX_NAME_BYTES = 200  # of a stream, or of a class
MAX_FIELDS_BYTES = 32 * 1024
MAX_NAMED_VALUES = 4096  # in an event, where each tag counts
MAX_EVENT_BYTES = (
    96 * 1024
)  # of its features, fields and named values; JSON may take six times that
MAX_DEAD_LETTER_BYTES = 512 * 1024
