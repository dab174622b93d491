"""Hot loops: each a plain-torch twin and its compiled forms, behind one function."""
