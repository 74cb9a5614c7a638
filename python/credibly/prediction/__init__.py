"""What a result says of the response in some rows. The core does the work."""
