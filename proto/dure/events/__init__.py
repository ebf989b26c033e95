"""Every message Dure sends, and the table of subjects. Nothing here does I/O."""
