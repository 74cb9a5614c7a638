"""From the prior that the user gives to one that leaves nothing unset."""
