"""What a regression is: its family, its priors and its columns, as the core takes them."""
