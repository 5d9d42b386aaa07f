"""An audit's findings told by a language model, whose text is shown only where the record bears it out."""
