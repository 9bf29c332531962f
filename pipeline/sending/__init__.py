"""What there is to send to the input topics: a table, our own records, or a recording."""
