"""The history store: the passes that `watch` records for each site."""
