"""The commands about tasks: `tower tasks` and its verbs, `tower tell` and `tower summary`."""
