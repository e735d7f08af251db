"""Two generated endpoints, their memories and a faulty link between them."""
