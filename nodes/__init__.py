"""Variables, factors and graphs, and the message rule of each kind of node."""
