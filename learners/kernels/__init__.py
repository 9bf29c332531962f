"""What compiled code stands on: the compiler's settings, arrays, arithmetic and random draws."""
