"""Tables, figures and pages, from the evaluation alone. No torch."""
