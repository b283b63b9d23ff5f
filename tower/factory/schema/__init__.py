"""The factory as it is written: its tables and values, its prompts, and the model that is built of them."""
