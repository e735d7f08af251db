"""Flow files, connection matrices and flow-size distributions."""
