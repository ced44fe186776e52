"""Ever better answers to a model that is too wide to solve exactly, for as long as time allows."""
