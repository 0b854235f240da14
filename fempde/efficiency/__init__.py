"""How well D can be known: the information, its operators, and studies."""
