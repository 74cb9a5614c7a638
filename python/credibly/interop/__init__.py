"""Results in the forms that other libraries take."""
